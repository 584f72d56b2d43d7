-- Offline evaluation beside production, for each task type.
--
-- `gap` is production's success rate less the evaluation's, with Newcombe's interval, if both rest on the same basis.
-- Tasks that share a task key count as one unit in the intervals.
-- The shares show whether the evaluation has production's mix of work. Tasks that lost
-- their type, as a crashed one does, form a row of their own, so the other rows' production rates leave them out.
--
-- param offline text = eval: the environment of evaluation runs
-- param production text = production: the environment of real traffic

WITH sides AS (
    SELECT {by} task_type,
        success_of(tally_of(outcome(), weight, task_key, NULL, start_time) FILTER (WHERE environment = $offline)) AS offline,
        success_of(tally_of(outcome(), weight, coalesce(task_key, session_id), NULL, start_time) FILTER (WHERE environment <> $offline)) AS live
    FROM tasks
    WHERE outcome() IS NOT NULL AND environment IN ($offline, $production)
    GROUP BY ALL
),

rates AS (
    SELECT {by} task_type,
        whole(offline['tasks']) AS offline_tasks,
        offline['rate'] AS offline_rate,
        offline['low'] AS offline_low,
        offline['high'] AS offline_high,
        whole(live['tasks']) AS production_tasks,
        live['rate'] AS production_rate,
        live['low'] AS production_low,
        live['high'] AS production_high,
        offline['basis'] AS offline_basis,
        live['basis'] AS production_basis,
        CASE WHEN are_alike(offline, live) THEN live['rate'] - offline['rate'] END AS gap
    FROM sides
),

gaps AS (
    SELECT *,
        gap - sqrt(power(production_rate - production_low, 2) + power(offline_high - offline_rate, 2)) AS gap_low,
        gap + sqrt(power(production_high - production_rate, 2) + power(offline_rate - offline_low, 2)) AS gap_high,
        CAST(offline_tasks AS DOUBLE) / nullif(sum(offline_tasks) OVER (PARTITION BY {by} true), 0) AS offline_share,
        CAST(production_tasks AS DOUBLE) / nullif(sum(production_tasks) OVER (PARTITION BY {by} true), 0) AS production_share
    FROM rates
)

SELECT * EXCEPT (offline_basis, production_basis),
    CASE
        WHEN offline_tasks = 0 THEN 'not evaluated'
        WHEN production_tasks = 0 THEN 'not in production'
        WHEN offline_rate + production_rate IS NULL THEN 'not labelled'
        WHEN gap IS NULL THEN 'on different bases'
        WHEN gap_high < 0 THEN 'worse in production'
        WHEN gap_low > 0 THEN 'better in production'
        WHEN gap_high - gap_low > 0.5 THEN 'too few tasks'
        ELSE 'no real difference'
    END AS verdict,
    offline_basis, production_basis
FROM gaps
ORDER BY {by} production_tasks DESC, task_type
