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

-- Few tasks have an error, and only their steps need to be put in order.
marked AS (
    SELECT trace_id, tool, step, is_error, first_error,
        max(CASE WHEN NOT is_error THEN step END) OVER (PARTITION BY trace_id, tool) AS last_ok
    FROM (SELECT trace_id, min(step) AS first_error FROM steps WHERE is_error GROUP BY trace_id) AS erring
        JOIN steps USING (trace_id)
),

troubles AS (
    SELECT trace_id, tool, count(*) FILTER (WHERE last_ok > step) AS retried_ok, max(step) FILTER (WHERE step = first_error) AS first_step
    FROM marked
    WHERE is_error
    GROUP BY ALL
),

uses AS (
    SELECT trace_id, tool, count(*) AS calls, sum(CAST(is_error AS BIGINT)) AS errors FROM steps GROUP BY ALL
),

-- Four kinds of row, each with its own columns, that are added up together below.
combined AS (
    SELECT {by} tool, weight, outcome() AS outcome, session_id, start_time, CAST(NULL AS BIGINT) AS calls, CAST(NULL AS BIGINT) AS errors,
        retried_ok, CASE WHEN NOT success THEN first_step END AS first_failing_step,
        first_step IS NOT NULL AND NOT success AS is_first_failure, CAST(NULL AS DOUBLE) AS duration_ms
    FROM troubles JOIN tasks USING (trace_id)
    UNION ALL
    SELECT {by} tool, weight, NULL, NULL, NULL, calls, errors, 0, NULL, false, NULL FROM tasks JOIN uses USING (trace_id)
    UNION ALL
    SELECT {by} tool, weight, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, steps.duration_ms FROM tasks JOIN steps USING (trace_id)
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
    weighted_percentiles(duration_ms, weight, [0.5, 0.95])[1] AS p50_ms,
    weighted_percentiles(duration_ms, weight, [0.5, 0.95])[2] AS p95_ms,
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
