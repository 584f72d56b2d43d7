-- The share of each arm's tasks that succeeded within a budget. The budgets are percentiles of the baseline's cost.

WITH priced AS (
    SELECT is_candidate, estimate, cost_usd, weight
    FROM estimates
    WHERE estimate IS NOT NULL AND unpriced_calls = 0 AND cost_usd IS NOT NULL
),

budgets AS (
    SELECT DISTINCT unnest([p25, p50, p75, p90, p99]) AS budget_usd
    FROM (
        SELECT
            weighted_percentiles(cost_usd, weight, [0.25, 0.5, 0.75, 0.9, 0.99])[1] AS p25,
            weighted_percentiles(cost_usd, weight, [0.25, 0.5, 0.75, 0.9, 0.99])[2] AS p50,
            weighted_percentiles(cost_usd, weight, [0.25, 0.5, 0.75, 0.9, 0.99])[3] AS p75,
            weighted_percentiles(cost_usd, weight, [0.25, 0.5, 0.75, 0.9, 0.99])[4] AS p90,
            weighted_percentiles(cost_usd, weight, [0.25, 0.5, 0.75, 0.9, 0.99])[5] AS p99
        FROM priced
        WHERE NOT is_candidate
    )
)

SELECT budget_usd,
    as_rate(weighted_avg(CASE WHEN NOT is_candidate THEN estimate * CAST(cost_usd <= budget_usd AS DOUBLE) END, weight)) AS baseline_succeeded_within,
    as_rate(weighted_avg(CASE WHEN is_candidate THEN estimate * CAST(cost_usd <= budget_usd AS DOUBLE) END, weight)) AS candidate_succeeded_within
FROM budgets CROSS JOIN priced
WHERE budget_usd IS NOT NULL
GROUP BY budget_usd
ORDER BY budget_usd
