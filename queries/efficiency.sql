-- Steps, latency and successes per dollar.
--
-- It covers the tasks whose outcome is known. A step is a model call or a tool call. Failures' steps and dollars count
-- toward the figures per success. `successes_per_usd` leaves out the `unpriced_tasks`, whose cost is not fully known.

WITH measured AS (
    SELECT {by} duration_ms,
        CAST(success AS DOUBLE) AS succeeded,
        CAST(llm_calls + tool_calls AS DOUBLE) AS steps,
        CASE WHEN unpriced_calls = 0 THEN cost_usd END AS usd
    FROM tasks
    WHERE success IS NOT NULL
)

SELECT {by}
    count(*) AS tasks,
    avg(succeeded) AS success_rate,
    rate_low(succeeded, 1) AS low,
    rate_high(succeeded, 1) AS high,
    avg(steps) AS mean_steps,
    percentile_cont(0.9) WITHIN GROUP (ORDER BY steps) AS p90_steps,
    sum(steps) / nullif(sum(succeeded) FILTER (WHERE steps IS NOT NULL), 0) AS steps_per_success,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY duration_ms) AS p50_ms,
    percentile_cont(0.9) WITHIN GROUP (ORDER BY duration_ms) AS p90_ms,
    sum(succeeded) FILTER (WHERE usd IS NOT NULL) / nullif(sum(usd), 0) AS successes_per_usd,
    CASE WHEN ratio_low(succeeded, usd) < 0 THEN 0 ELSE ratio_low(succeeded, usd) END AS per_usd_low,
    ratio_high(succeeded, usd) AS per_usd_high,
    count(*) - count(usd) AS unpriced_tasks
FROM measured
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
