-- Attempts and total cost for each task key, the costliest first.
--
-- Attempts are closed tasks, in the order that they started. `first_success` is the number of the first that
-- succeeded, and `retry_usd` is the cost of all attempts after the first.
--
-- param min_attempts integer = 1: leave out keys with fewer attempts

WITH attempts AS (
    SELECT {by} task_key, success, cost_usd, unpriced_calls, start_time, weight,
        row_number() OVER (PARTITION BY {by} task_key ORDER BY start_time, trace_id) AS attempt
    FROM tasks
    WHERE task_key IS NOT NULL AND state <> 'running'
)

SELECT {by} task_key,
    whole(sum(weight)) AS attempts,
    weighted_count(success, weight) AS successes,
    min(attempt) FILTER (WHERE success) AS first_success,
    sum(cost_usd * weight) AS total_usd,
    CASE WHEN count(*) = 1 THEN 0 * sum(cost_usd) ELSE sum(cost_usd * weight) FILTER (WHERE attempt > 1) END AS retry_usd,
    weighted_count(cost_usd IS NULL OR unpriced_calls > 0, weight) AS unpriced_tasks,
    max(start_time) AS last_attempt
FROM attempts
GROUP BY ALL
HAVING whole(sum(weight)) >= $min_attempts
ORDER BY {by} total_usd DESC NULLS LAST, task_key
