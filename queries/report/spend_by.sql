-- Spend by {column} in both periods. Past the 20 costliest, the rest share one row.

WITH ranked AS (
    SELECT {column} AS value, row_number() OVER (ORDER BY sum(usd) FILTER (WHERE is_current) DESC NULLS LAST, sum(usd) DESC NULLS LAST, {column}) AS rank
    FROM daily
    WHERE is_current IS NOT NULL AND state <> 'running'
    GROUP BY {column}
)

SELECT CASE WHEN rank <= 20 THEN value ELSE '(others)' END AS name,
    weighted_count(is_current, tasks) AS tasks,
    CASE WHEN bool_or(is_current) THEN sum(usd) FILTER (WHERE is_current) ELSE 0 END AS usd,
    CASE WHEN bool_and(is_current) THEN 0 ELSE sum(usd) FILTER (WHERE NOT is_current) END AS previous_usd,
    success_of(merged(tally) FILTER (WHERE is_current))['usd_per_success'] AS cost_per_success_usd,
    success_of(merged(tally) FILTER (WHERE is_current))['basis'] AS basis
FROM daily JOIN ranked ON {column} IS NOT DISTINCT FROM value
WHERE is_current IS NOT NULL AND state <> 'running'
GROUP BY 1
ORDER BY min(rank)
