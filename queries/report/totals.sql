-- The totals of one period. Where there were no tasks nothing was spent; where none has a price, the spend is unknown.

WITH closed AS (
    SELECT
        whole(coalesce(sum(tasks), 0)) AS tasks,
        CASE WHEN count(*) = 0 THEN 0 ELSE sum(usd) END AS total_usd,
        success_of(merged(tally)) AS figure,
        sum(subagent_usd) AS subagent_usd,
        whole(coalesce(sum(unpriced_tasks), 0)) AS unpriced_tasks,
        whole(coalesce(sum(unpriced_calls), 0)) AS unpriced_calls
    FROM daily
    WHERE is_current = $is_current AND state <> 'running'
),

running AS (
    SELECT whole(coalesce(sum(tasks), 0)) AS running_tasks, sum(usd) AS running_usd FROM daily WHERE is_current = $is_current AND state = 'running'
),

parts AS (
    SELECT
        sum(usd) AS calls_usd,
        sum(reasoning_usd) AS reasoning_usd,
        sum(fee_usd) AS tool_fee_usd,
        sum(cache_savings_usd) AS cache_savings_usd,
        sum(cache_read) / nullif(sum(input), 0) AS cache_hit_rate,
        sum(usd) FILTER (WHERE NOT has_parts) AS unitemised_usd
    FROM billed
    WHERE is_current = $is_current
)

SELECT * EXCEPT (figure),
    CASE WHEN tasks = 0 THEN 0 ELSE whole(figure['tasks'] * figure['rate']) END AS successes,
    whole(figure['tasks']) AS rated_tasks,
    figure['rate'] AS success_rate,
    figure['low'] AS success_low,
    figure['high'] AS success_high,
    figure['basis'] AS basis,
    figure['judged_by'] AS judged_by,
    figure['usd_per_success'] AS cost_per_success_usd,
    figure['usd_low'] AS per_success_low,
    figure['usd_high'] AS per_success_high
FROM closed CROSS JOIN running CROSS JOIN parts
