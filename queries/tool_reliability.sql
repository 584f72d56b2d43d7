-- Errors, latency and recovery for each tool, and where failed tasks first went wrong.
--
-- `retried_ok` counts errors after which the same tool worked in the same task. `recovery_rate` is the success rate
-- of tasks in which the tool failed. `first_failures` counts the tasks that are known to have failed and whose first
-- failing step was the tool; two more rows hold those where it was a model call, or where no call failed.
-- Intervals allow for the calls of one task resembling each other.

WITH steps AS (
    SELECT trace_id, step, duration_ms, status = 'error' AS is_error,
        CASE WHEN kind = 'tool' THEN coalesce(tool, '(unnamed tool)') ELSE '(model call)' END AS tool
    FROM calls
    WHERE kind <> 'agent'
),

marked AS (
    SELECT {by} trace_id, success, outcome() AS outcome, session_id, start_time, weight, step, steps.duration_ms, is_error, tool,
        min(CASE WHEN is_error THEN step END) OVER (PARTITION BY trace_id) AS first_error,
        max(CASE WHEN NOT is_error THEN step END) OVER (PARTITION BY trace_id, tool) AS last_ok
    FROM steps JOIN tasks USING (trace_id)
),

per_task AS (
    SELECT {by} tool, trace_id, success, outcome, session_id, start_time, weight,
        count(*) AS calls,
        count(*) FILTER (WHERE is_error) AS errors,
        count(*) FILTER (WHERE is_error AND last_ok > step) AS retried_ok,
        max(step) FILTER (WHERE step = first_error AND NOT success) AS first_failing_step
    FROM marked
    GROUP BY ALL
),

-- Three kinds of row, each with its own columns, that are added up together below.
combined AS (
    SELECT {by} tool, weight, CASE WHEN errors > 0 THEN outcome END AS outcome, session_id, start_time, calls, errors, retried_ok, first_failing_step,
        first_failing_step IS NOT NULL AS is_first_failure, CAST(NULL AS DOUBLE) AS duration_ms
    FROM per_task
    UNION ALL
    SELECT {by} tool, weight, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, duration_ms FROM marked
    UNION ALL
    SELECT {by} '(no call failed)', weight, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL
    FROM tasks
    WHERE NOT success AND llm_errors + tool_errors = 0
)

SELECT {by} tool,
    whole(sum(calls * weight)) AS calls,
    whole(sum(errors * weight)) AS errors,
    sum(errors * weight) / sum(calls * weight) AS error_rate,
    rate_low(errors * weight, calls * weight) AS error_low,
    rate_high(errors * weight, calls * weight) AS error_high,
    weighted_percentile(duration_ms, weight, 0.5) AS p50_ms,
    weighted_percentile(duration_ms, weight, 0.95) AS p95_ms,
    whole(sum(retried_ok * weight)) AS retried_ok,
    weighted_count(outcome IS NOT NULL, weight) AS tasks_with_errors,
    success_of(tally_of(outcome, weight, session_id, NULL, start_time))['rate'] AS recovery_rate,
    success_of(tally_of(outcome, weight, session_id, NULL, start_time))['low'] AS recovery_low,
    success_of(tally_of(outcome, weight, session_id, NULL, start_time))['high'] AS recovery_high,
    weighted_count(is_first_failure, weight) AS first_failures,
    weighted_percentile(first_failing_step, weight, 0.5) AS first_failing_step,
    success_of(tally_of(outcome, weight, session_id, NULL, start_time))['basis'] AS basis
FROM combined
GROUP BY ALL
ORDER BY {by} errors DESC NULLS LAST, tool
