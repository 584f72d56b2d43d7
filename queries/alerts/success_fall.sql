-- An agent's success rate over the last half hour, against the day before that.
--
-- `z` is the fall in standard errors, on the arcsine scale.

WITH rates AS (
    SELECT agent,
        count(*) FILTER (WHERE is_recent) AS tasks,
        avg(CAST(success AS DOUBLE)) FILTER (WHERE is_recent) AS success_rate,
        count(*) FILTER (WHERE NOT is_recent) AS usual_tasks,
        avg(CAST(success AS DOUBLE)) FILTER (WHERE NOT is_recent) AS usual_success_rate
    FROM (SELECT agent, success, start_time, start_time >= $now - INTERVAL '30 minutes' AS is_recent FROM tasks)
    WHERE success IS NOT NULL AND start_time >= $now - INTERVAL '1470 minutes' AND start_time <= $now
    GROUP BY agent
)

SELECT *, 2 * (asin(sqrt(usual_success_rate)) - asin(sqrt(success_rate))) / sqrt(1.0 / tasks + 1.0 / usual_tasks) AS z
FROM rates
WHERE tasks > 0 AND usual_tasks > 0
