-- What tracelake's own judges spent in the period. It is no part of the agents' spend.

SELECT name, model,
    count(*) AS tasks,
    count(*) FILTER (WHERE result = 'scored') AS scored,
    sum(cost_usd) AS usd,
    count(*) FILTER (WHERE cost_usd IS NULL AND capped_usd > 0) AS unpriced
FROM judgements
WHERE model IS NOT NULL AND time >= $since AND time < $until
GROUP BY name, model
ORDER BY usd DESC NULLS LAST, name, model
