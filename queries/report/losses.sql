-- Money that bought no success. `tasks` holds only this period here.
--
-- A task was retried if it did not succeed, and a later one in the period has its agent, environment and task key. It may
-- also have failed or been abandoned, so the total counts each task once.

WITH repeated AS (
    SELECT task_key AS repeated_key, agent AS repeated_agent, environment AS repeated_environment, max(start_time) AS last_start
    FROM tasks
    WHERE task_key IS NOT NULL
    GROUP BY ALL
    HAVING count(*) > 1
),

marked AS (
    SELECT success IS FALSE AND state <> 'abandoned' AS has_failed,
        success IS FALSE AND state = 'abandoned' AS is_abandoned,
        (start_time < last_start) IS TRUE AND success IS NOT TRUE AND state <> 'paused' AS was_retried,
        sum(weight) AS tasks,
        sum(cost_usd * weight) AS usd
    FROM repeated RIGHT JOIN tasks
        ON task_key = repeated_key AND (agent IS NOT DISTINCT FROM repeated_agent) AND (environment IS NOT DISTINCT FROM repeated_environment)
    WHERE state <> 'running'
    GROUP BY ALL
),

kinds AS (
    SELECT tasks, usd,
        unnest([1, 2, 3, 4]) AS position,
        unnest(['failed', 'abandoned', 'retried', 'total']) AS name,
        unnest([has_failed, is_abandoned, was_retried, has_failed OR is_abandoned OR was_retried]) AS applies
    FROM marked
)

SELECT name,
    weighted_count(applies, tasks) AS tasks,
    CASE WHEN bool_or(applies) THEN sum(usd) FILTER (WHERE applies) ELSE 0 END AS usd
FROM kinds
GROUP BY position, name
ORDER BY position
