-- Attempts and total cost for each task key, the costliest first.
--
-- Attempts are closed tasks, in the order that they started. `first_success` is the number of the first that
-- succeeded, and `retry_usd` is the cost of all attempts after the first. They are the attempts that were received: a
-- sampled task stands for tasks of other keys too, so its weight is not applied.
--
-- param min_attempts integer = 1: leave out keys with fewer attempts

WITH attempts AS (
    SELECT {by} task_key, success, cost_usd, unpriced_calls, start_time,
        row_number() OVER (PARTITION BY {by} task_key ORDER BY start_time, trace_id) AS attempt
    FROM tasks
    WHERE task_key IS NOT NULL AND state <> 'running'
)

SELECT {by} task_key,
    count(*) AS attempts,
    count(*) FILTER (WHERE success) AS successes,
    min(attempt) FILTER (WHERE success) AS first_success,
    sum(cost_usd) AS total_usd,
    CASE WHEN count(*) = 1 THEN 0 * sum(cost_usd) ELSE sum(cost_usd) FILTER (WHERE attempt > 1) END AS retry_usd,
    count(*) FILTER (WHERE cost_usd IS NULL OR unpriced_calls > 0) AS unpriced_tasks,
    max(start_time) AS last_attempt
FROM attempts
GROUP BY ALL
HAVING count(*) >= $min_attempts
ORDER BY {by} total_usd DESC NULLS LAST, task_key
