-- How each arm uses each tool, over the rollout's closed tasks. The greatest differences come first.

WITH closed AS (
    SELECT trace_id, is_candidate, estimate,
        weight / sum(weight) OVER (PARTITION BY is_candidate) AS share
    FROM estimates
    WHERE state <> 'running'
),

used AS (
    SELECT trace_id, tool, count(*) AS calls, count(*) FILTER (WHERE status = 'error') AS errors
    FROM calls
    WHERE kind = 'tool' AND coalesce(task_start_time >= $start, true)
    GROUP BY ALL
),

by_arm AS (
    SELECT tool, is_candidate,
        sum(calls * share) AS calls_per_task,
        sum(errors * share) / sum(calls * share) AS error_rate,
        sum(CASE WHEN errors > 0 THEN coalesce(1 - estimate, 0) * share ELSE 0 END) AS failed_after_error
    FROM closed JOIN used USING (trace_id)
    GROUP BY ALL
)

SELECT * FROM (
    SELECT tool,
        coalesce(max(calls_per_task) FILTER (WHERE NOT is_candidate), 0) AS baseline_calls_per_task,
        coalesce(max(calls_per_task) FILTER (WHERE is_candidate), 0) AS candidate_calls_per_task,
        max(error_rate) FILTER (WHERE NOT is_candidate) AS baseline_error_rate,
        max(error_rate) FILTER (WHERE is_candidate) AS candidate_error_rate,
        -- The candidate's further share of tasks that met an error in this tool and failed.
        sum(CASE WHEN is_candidate THEN failed_after_error ELSE -failed_after_error END) AS extra_failures
    FROM by_arm
    GROUP BY tool
)
ORDER BY greatest(extra_failures, 0) + 0.1 * abs(candidate_calls_per_task - baseline_calls_per_task) DESC, tool
LIMIT 10
