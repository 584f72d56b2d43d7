-- One row for each task that the metric counts, which is the weighted sum of `y` over that of `x`, with all that it may be
-- sliced by. `marked` is `compared` with each task's outcome or score as `mark`.
--
-- A side with too many tasks is sampled by its units, at its share.

WITH measured AS (
    SELECT *, coalesce(unit_key, trace_id) AS unit,
        CASE WHEN is_after THEN $share_after ELSE $share_before END AS share,
        CASE
            WHEN $metric IN ('success_rate', 'score') THEN mark
            WHEN $metric IN ('cost_per_task', 'cost_per_success') THEN known_cost
            WHEN $metric = 'spend' THEN cost_usd
            WHEN $metric = 'latency' AND state = 'finished' THEN duration_ms
            WHEN $metric = 'reasoning_ratio' THEN CAST(reasoning_tokens AS DOUBLE)
            WHEN $metric = 'runaway_rate' THEN CAST(known_cost > $cost_cap AS DOUBLE)
            WHEN $metric = 'abandoned_rate' THEN CAST(state = 'abandoned' AS DOUBLE)
            WHEN $metric = 'column' THEN chosen_amount
        END AS y,
        CASE
            WHEN $metric = 'cost_per_success' THEN mark
            WHEN $metric = 'reasoning_ratio' THEN CAST(reasoning_output_tokens AS DOUBLE)
            ELSE 1.0
        END AS x
    FROM marked
)

SELECT is_after, trace_id, unit, weight * stands_for / share AS weight, x, y,
    release, model, task_type, agent, environment, user_id, service,
    looped_tools, category, nullif(state, 'finished') AS state, traits, attributes
FROM measured
WHERE x + y + stands_for IS NOT NULL AND ($share_before + $share_after = 2 OR hash_share(unit || ' explained') < share)
