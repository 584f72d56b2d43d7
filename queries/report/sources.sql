-- What the period's figures rest on: where outcomes and prices came from, and the models that have no price.

SELECT * FROM (
    SELECT 'success' AS subject, coalesce(success_source, 'unknown') AS source, round(sum(tasks)) AS amount
    FROM daily WHERE is_current AND state <> 'running' GROUP BY 2
    UNION ALL
    SELECT 'price', price_source, sum(usd) FROM billed WHERE is_current AND usd IS NOT NULL GROUP BY 2
    UNION ALL
    SELECT 'unpriced', coalesce(model, '(unknown)'), round(sum(calls)) FROM billed WHERE is_current AND usd IS NULL GROUP BY 2
)
ORDER BY amount DESC, source
