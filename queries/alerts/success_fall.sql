-- An agent's success rate over the last half hour, against the day before that.
--
-- `z` is the fall in standard errors, on the arcsine scale.

WITH rates AS (
    SELECT agent,
        count(*) FILTER (WHERE is_recent) AS tasks,
        weighted_avg(CASE WHEN is_recent THEN success END, weight) AS success_rate,
        count(*) FILTER (WHERE NOT is_recent) AS usual_tasks,
        weighted_avg(CASE WHEN NOT is_recent THEN success END, weight) AS usual_success_rate,
        -- Without sampling, this is 1 / tasks + 1 / usual_tasks. The day before shows how tasks are sampled, even if the
        -- half hour holds only failures, which are all kept.
        sum(weight * weight) / sum(weight)
            * (1 / sum(weight) FILTER (WHERE is_recent) + 1 / sum(weight) FILTER (WHERE NOT is_recent)) AS variance
    FROM (SELECT agent, success, weight, start_time, start_time >= $now - INTERVAL '30 minutes' AS is_recent FROM tasks)
    WHERE success IS NOT NULL AND start_time >= $now - INTERVAL '1470 minutes' AND start_time <= $now
    GROUP BY agent
)

SELECT * EXCEPT (variance), 2 * (asin(sqrt(usual_success_rate)) - asin(sqrt(success_rate))) / sqrt(variance) AS z
FROM rates
WHERE tasks > 0 AND usual_tasks > 0
