-- Closed tasks by cost, in bins that run 1, 2, 5, 10. A bin is [from_usd, to_usd).

WITH scaled AS (
    SELECT {by} cost_usd, weight, power(10.0, floor(log10(greatest(cost_usd, 1e-6)))) AS decade
    FROM tasks
    WHERE state <> 'running' AND cost_usd IS NOT NULL
),

bins AS (
    SELECT {by} decade,
        CASE WHEN cost_usd < 1e-6 THEN 0 WHEN cost_usd < 2 * decade THEN 1 WHEN cost_usd < 5 * decade THEN 2 ELSE 5 END AS digit,
        whole(sum(weight)) AS tasks,
        sum(cost_usd * weight) AS total_usd
    FROM scaled
    GROUP BY ALL
)

SELECT {by}
    round(decade * digit, 9) AS from_usd,
    round(decade * CASE digit WHEN 0 THEN 1 WHEN 1 THEN 2 WHEN 2 THEN 5 ELSE 10 END, 9) AS to_usd,
    tasks,
    total_usd
FROM bins
ORDER BY {by} from_usd
