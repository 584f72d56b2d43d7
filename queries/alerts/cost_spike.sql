-- An agent's spend over the last half hour, running tasks included, against the half hours of the day before that.

WITH halves AS (
    SELECT agent, (to_unixtime($now) - to_unixtime(start_time)) / 1800 AS age, sum(priced_received) AS received,
        sum(priced_tasks) AS tasks, sum(usd) AS usd
    FROM task_minutes
    WHERE priced_received > 0 AND start_time > $now - INTERVAL '1470 minutes' AND start_time <= $now
    GROUP BY ALL
)

SELECT agent,
    sum(received) FILTER (WHERE age = 0) AS tasks,
    sum(usd) FILTER (WHERE age = 0) AS usd,
    sum(usd) FILTER (WHERE age = 0) / sum(tasks) FILTER (WHERE age = 0) AS usd_per_task,
    sum(received) FILTER (WHERE age > 0) AS usual_tasks,
    sum(usd) FILTER (WHERE age > 0) / sum(tasks) FILTER (WHERE age > 0) AS usual_usd_per_task,
    max(usd) FILTER (WHERE age > 0) AS usual_peak_usd,
    max(age) / 2.0 AS hours_of_history
FROM halves
GROUP BY agent
