-- Steps, latency and successes per dollar.
--
-- It covers the closed tasks, where they have a success rate. A step is a model call or a tool call. Failures' steps and
-- dollars count toward the figures per success. `successes_per_usd` leaves out the `unpriced_tasks`, whose cost is not
-- fully known.

WITH measured AS (
    SELECT {by} duration_ms, weight, session_id, start_time,
        outcome() AS outcome,
        CAST(llm_calls + tool_calls AS DOUBLE) AS steps,
        known_usd(cost_usd, unpriced_calls) AS usd
    FROM tasks
),

sums AS (
    SELECT {by}
        whole(sum(weight)) AS tasks,
        success_of(tally_of(outcome, weight, session_id, usd, start_time)) AS in_dollars,
        success_of(tally_of(outcome, weight, session_id, steps, start_time)) AS in_steps,
        weighted_avg(steps, weight) AS mean_steps,
        weighted_percentile(steps, weight, 0.9) AS p90_steps,
        weighted_percentile(duration_ms, weight, 0.5) AS p50_ms,
        weighted_percentile(duration_ms, weight, 0.9) AS p90_ms,
        weighted_count(usd IS NULL, weight) AS unpriced_tasks
    FROM measured
    WHERE outcome IS NOT NULL
    GROUP BY ALL
)

SELECT {by} tasks,
    in_dollars['rate'] AS success_rate,
    in_dollars['low'] AS low,
    in_dollars['high'] AS high,
    mean_steps,
    p90_steps,
    in_steps['usd_per_success'] AS steps_per_success,
    p50_ms,
    p90_ms,
    in_dollars['per_usd'] AS successes_per_usd,
    in_dollars['per_usd_low'] AS per_usd_low,
    in_dollars['per_usd_high'] AS per_usd_high,
    unpriced_tasks,
    in_dollars['basis'] AS basis
FROM sums
WHERE in_dollars['rate'] IS NOT NULL
ORDER BY {by} tasks
