-- Steps, latency and successes per dollar.
--
-- It covers the tasks whose outcome is known. A step is a model call or a tool call. Failures' steps and dollars count
-- toward the figures per success. `successes_per_usd` leaves out the `unpriced_tasks`, whose cost is not fully known.

WITH measured AS (
    SELECT {by} duration_ms, weight,
        CAST(success AS DOUBLE) AS succeeded,
        CAST(llm_calls + tool_calls AS DOUBLE) AS steps,
        known_usd(cost_usd, unpriced_calls) AS usd
    FROM tasks
    WHERE success IS NOT NULL
)

SELECT {by}
    whole(sum(weight)) AS tasks,
    weighted_avg(succeeded, weight) AS success_rate,
    rate_low(succeeded * weight, weight) AS low,
    rate_high(succeeded * weight, weight) AS high,
    weighted_avg(steps, weight) AS mean_steps,
    weighted_percentile(steps, weight, 0.9) AS p90_steps,
    sum(steps * weight) / nullif(sum(succeeded * weight) FILTER (WHERE steps IS NOT NULL), 0) AS steps_per_success,
    weighted_percentile(duration_ms, weight, 0.5) AS p50_ms,
    weighted_percentile(duration_ms, weight, 0.9) AS p90_ms,
    sum(succeeded * weight) FILTER (WHERE usd IS NOT NULL) / nullif(sum(usd * weight), 0) AS successes_per_usd,
    CASE WHEN ratio_low(succeeded * weight, usd * weight) < 0 THEN 0 ELSE ratio_low(succeeded * weight, usd * weight) END AS per_usd_low,
    ratio_high(succeeded * weight, usd * weight) AS per_usd_high,
    weighted_count(usd IS NULL, weight) AS unpriced_tasks
FROM measured
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
