-- Spend by {column} in both periods. Past the 20 costliest, the rest share one row.
--
-- The rest of the month is projected to cost `rest_of_month` times what this period did.

WITH counted AS (
    SELECT * FROM daily WHERE (is_current IS NOT NULL OR is_in_month) AND state <> 'running'
),

ranked AS (
    SELECT {column} AS value, row_number() OVER (ORDER BY sum(usd) FILTER (WHERE is_current) DESC NULLS LAST, sum(usd) DESC NULLS LAST, {column}) AS rank
    FROM counted
    GROUP BY {column}
)

SELECT CASE WHEN rank <= 20 THEN value ELSE '(others)' END AS name,
    weighted_count(is_current, tasks) AS tasks,
    CASE WHEN bool_or(is_current) THEN sum(usd) FILTER (WHERE is_current) ELSE 0 END AS usd,
    CASE WHEN bool_or(NOT is_current) THEN sum(usd) FILTER (WHERE NOT is_current) ELSE 0 END AS previous_usd,
    success_of(merged(tally) FILTER (WHERE is_current))['usd_per_success'] AS cost_per_success_usd,
    success_of(merged(tally) FILTER (WHERE is_current))['basis'] AS basis,
    sum(usd * (CAST(is_in_month AS DOUBLE) + CAST(is_current IS TRUE AS DOUBLE) * $rest_of_month)) AS month_end_usd
FROM counted JOIN ranked ON {column} IS NOT DISTINCT FROM value
GROUP BY 1
ORDER BY min(rank)
