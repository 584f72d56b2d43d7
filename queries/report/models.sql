-- Spend by the model of each call, so a task that uses two is divided between them. A tool's fees go under its name.

WITH named AS (
    SELECT *, coalesce(model, 'tool: ' || tool) AS value FROM billed
),

ranked AS (
    SELECT value AS ranked_value, row_number() OVER (ORDER BY sum(usd) FILTER (WHERE is_current) DESC NULLS LAST, sum(usd) DESC NULLS LAST, value) AS rank
    FROM named
    GROUP BY value
)

SELECT CASE WHEN rank <= 20 THEN value ELSE '(others)' END AS name,
    weighted_count(is_current, calls) AS calls,
    CASE WHEN bool_or(is_current) THEN sum(usd) FILTER (WHERE is_current) ELSE 0 END AS usd,
    CASE WHEN bool_and(is_current) THEN 0 ELSE sum(usd) FILTER (WHERE NOT is_current) END AS previous_usd,
    whole(sum(coalesce(input + output, input, output)) FILTER (WHERE is_current)) AS tokens
FROM named JOIN ranked ON value IS NOT DISTINCT FROM ranked_value
GROUP BY 1
ORDER BY min(rank)
