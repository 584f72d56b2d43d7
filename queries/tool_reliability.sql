-- Errors, latency and recovery for each tool, and where failed tasks first went wrong.
--
-- `retried_ok` counts errors after which the same tool worked in the same task. `recovery_rate` is the success rate
-- of tasks in which the tool failed. `first_failures` counts failed tasks whose first failing step was the tool; two
-- more rows hold those where it was a model call, or where no call failed, so the column adds up to all failed tasks.
-- Intervals allow for the calls of one task resembling each other.

WITH steps AS (
    SELECT trace_id, step, duration_ms, status = 'error' AS is_error,
        CASE WHEN kind = 'tool' THEN coalesce(tool, '(unnamed tool)') ELSE '(model call)' END AS tool
    FROM calls
    WHERE kind <> 'agent'
),

marked AS (
    SELECT {by} trace_id, success, step, steps.duration_ms, is_error, tool,
        min(CASE WHEN is_error THEN step END) OVER (PARTITION BY trace_id) AS first_error,
        max(CASE WHEN NOT is_error THEN step END) OVER (PARTITION BY trace_id, tool) AS last_ok
    FROM steps JOIN tasks USING (trace_id)
),

per_task AS (
    SELECT {by} tool, trace_id, success,
        count(*) AS calls,
        count(*) FILTER (WHERE is_error) AS errors,
        count(*) FILTER (WHERE is_error AND last_ok > step) AS retried_ok,
        max(step) FILTER (WHERE step = first_error AND NOT success) AS first_failing_step
    FROM marked
    GROUP BY ALL
),

-- Three kinds of row, each with its own columns, that are added up together below.
combined AS (
    SELECT {by} tool, success, calls, errors, retried_ok, first_failing_step,
        first_failing_step IS NOT NULL AS is_first_failure, CAST(NULL AS DOUBLE) AS duration_ms
    FROM per_task
    UNION ALL
    SELECT {by} tool, NULL, NULL, NULL, NULL, NULL, false, duration_ms FROM marked
    UNION ALL
    SELECT {by} '(no call failed)', NULL, NULL, NULL, NULL, NULL, true, NULL
    FROM tasks
    WHERE NOT success AND llm_errors + tool_errors = 0
),

judged AS (
    SELECT *, CASE WHEN errors > 0 THEN CAST(success AS DOUBLE) END AS recovered FROM combined
)

SELECT {by} tool,
    sum(calls) AS calls,
    sum(errors) AS errors,
    CAST(sum(errors) AS DOUBLE) / sum(calls) AS error_rate,
    rate_low(errors, calls) AS error_low,
    rate_high(errors, calls) AS error_high,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY duration_ms) AS p50_ms,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95_ms,
    sum(retried_ok) AS retried_ok,
    count(recovered) AS tasks_with_errors,
    avg(recovered) AS recovery_rate,
    rate_low(recovered, 1) AS recovery_low,
    rate_high(recovered, 1) AS recovery_high,
    count(*) FILTER (WHERE is_first_failure) AS first_failures,
    median(CAST(first_failing_step AS DOUBLE)) AS first_failing_step
FROM judged
GROUP BY ALL
ORDER BY {by} errors DESC NULLS LAST, tool
