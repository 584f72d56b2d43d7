-- Task types that have also run on a cheaper model, with level success. `tasks` holds only this period here.
--
-- Success is level if it is measured by more than errors, and if its 95% interval rules out a fall of five points. The
-- saving is what the same successes would have cost on the cheaper model.

WITH models AS (
    SELECT agent, task_type, model, sum(weight) AS tasks, sum(cost_usd * weight) AS usd, success() AS figure
    FROM tasks
    WHERE state <> 'running' AND model IS NOT NULL
    GROUP BY ALL
),

pairs AS (
    SELECT dear.agent, dear.task_type AS subject, dear.model AS from_model, cheap.model AS to_model, whole(dear.tasks) AS tasks,
        dear.usd * (1 - cheap.figure['usd_per_success'] / nullif(dear.figure['usd_per_success'], 0)) AS usd,
        dear.figure['rate'] AS share, cheap.figure['rate'] AS to_share
    FROM models AS dear JOIN models AS cheap
        ON (dear.agent IS NOT DISTINCT FROM cheap.agent) AND (dear.task_type IS NOT DISTINCT FROM cheap.task_type)
    WHERE cheap.figure['usd_high'] < dear.figure['usd_low']
        AND are_alike(dear.figure, cheap.figure) AND dear.figure['basis'] <> 'status'
        AND dear.figure['rate'] - cheap.figure['rate']
            + sqrt(power(dear.figure['high'] - dear.figure['rate'], 2) + power(cheap.figure['rate'] - cheap.figure['low'], 2)) < 0.05
)

SELECT 'cheaper_model' AS kind, * EXCEPT (place)
FROM (SELECT *, row_number() OVER (PARTITION BY agent, subject, from_model ORDER BY usd DESC, to_model) AS place FROM pairs)
WHERE place = 1
