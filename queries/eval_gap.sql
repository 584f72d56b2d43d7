-- Offline evaluation beside production, for each task type.
--
-- `gap` is production's success rate less the evaluation's, with Newcombe's interval. Tasks that share a task key count
-- as one unit in the intervals. The shares show whether the evaluation has production's mix of work. Tasks that lost
-- their type, as a crashed one does, form a row of their own, so the other rows' production rates leave them out.
--
-- param offline text = eval: the environment of evaluation runs
-- param production text = production: the environment of real traffic

WITH units AS (
    SELECT {by} task_type, environment = $offline AS is_offline, coalesce(task_key, trace_id) AS unit,
        sum(weight) AS tries, sum(CAST(success AS DOUBLE) * weight) AS passes
    FROM tasks
    WHERE success IS NOT NULL AND environment IN ($offline, $production)
    GROUP BY ALL
),

rates AS (
    SELECT {by} task_type,
        weighted_count(is_offline, tries) AS offline_tasks,
        sum(passes) FILTER (WHERE is_offline) / sum(tries) FILTER (WHERE is_offline) AS offline_rate,
        rate_low(passes, tries) FILTER (WHERE is_offline) AS offline_low,
        rate_high(passes, tries) FILTER (WHERE is_offline) AS offline_high,
        weighted_count(NOT is_offline, tries) AS production_tasks,
        sum(passes) FILTER (WHERE NOT is_offline) / sum(tries) FILTER (WHERE NOT is_offline) AS production_rate,
        rate_low(passes, tries) FILTER (WHERE NOT is_offline) AS production_low,
        rate_high(passes, tries) FILTER (WHERE NOT is_offline) AS production_high
    FROM units
    GROUP BY ALL
),

gaps AS (
    SELECT *,
        production_rate - offline_rate AS gap,
        production_rate - offline_rate - sqrt(power(production_rate - production_low, 2) + power(offline_high - offline_rate, 2)) AS gap_low,
        production_rate - offline_rate + sqrt(power(production_high - production_rate, 2) + power(offline_rate - offline_low, 2)) AS gap_high,
        CAST(offline_tasks AS DOUBLE) / nullif(sum(offline_tasks) OVER (PARTITION BY {by} true), 0) AS offline_share,
        CAST(production_tasks AS DOUBLE) / nullif(sum(production_tasks) OVER (PARTITION BY {by} true), 0) AS production_share
    FROM rates
)

SELECT *,
    CASE
        WHEN offline_tasks = 0 THEN 'not evaluated'
        WHEN production_tasks = 0 THEN 'not in production'
        WHEN gap_high < 0 THEN 'worse in production'
        WHEN gap_low > 0 THEN 'better in production'
        WHEN gap_high - gap_low > 0.5 THEN 'too few tasks'
        ELSE 'no real difference'
    END AS verdict
FROM gaps
ORDER BY {by} production_tasks DESC, task_type
