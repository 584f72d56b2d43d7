-- The share of each arm's tasks that succeeded within a budget. The budgets are percentiles of the baseline's cost.

WITH priced AS (
    SELECT is_candidate, success, cost_usd
    FROM arms
    WHERE is_compared AND success IS NOT NULL AND unpriced_calls = 0 AND cost_usd IS NOT NULL AND coalesce(start_time >= $start, true)
),

budgets AS (
    SELECT DISTINCT unnest([p25, p50, p75, p90, p99]) AS budget_usd
    FROM (
        SELECT
            percentile_cont(0.25) WITHIN GROUP (ORDER BY cost_usd) AS p25,
            percentile_cont(0.5) WITHIN GROUP (ORDER BY cost_usd) AS p50,
            percentile_cont(0.75) WITHIN GROUP (ORDER BY cost_usd) AS p75,
            percentile_cont(0.9) WITHIN GROUP (ORDER BY cost_usd) AS p90,
            percentile_cont(0.99) WITHIN GROUP (ORDER BY cost_usd) AS p99
        FROM priced
        WHERE NOT is_candidate
    )
)

SELECT budget_usd,
    avg(CAST(success AND cost_usd <= budget_usd AS DOUBLE)) FILTER (WHERE NOT is_candidate) AS baseline_succeeded_within,
    avg(CAST(success AND cost_usd <= budget_usd AS DOUBLE)) FILTER (WHERE is_candidate) AS candidate_succeeded_within
FROM budgets CROSS JOIN priced
WHERE budget_usd IS NOT NULL
GROUP BY budget_usd
ORDER BY budget_usd
