-- Money that bought no success. `tasks` holds only this period here.
--
-- A task was retried if it did not succeed, and a later one in the period has its agent, environment and task key. It may
-- also have failed or been abandoned, so the total counts each task once. Failures are estimated, as the
-- success rate is.

WITH repeated AS (
    SELECT task_key AS repeated_key, agent AS repeated_agent, environment AS repeated_environment, max(start_time) AS last_start
    FROM tasks
    WHERE task_key IS NOT NULL
    GROUP BY ALL
    HAVING count(*) > 1
),

marked AS (
    SELECT state = 'abandoned' AS has_crashed,
        (start_time < last_start) IS TRUE AND success IS NOT TRUE AND state <> 'paused' AS was_retried,
        sum(weight) AS tasks,
        sum(cost_usd * weight) AS usd,
        sum(failure * weight) AS failed_tasks,
        sum(failure * cost_usd * weight) FILTER (WHERE failure <> 0) AS failed_usd
    FROM repeated RIGHT JOIN (SELECT *, coalesce(1 - estimate, CAST(success IS FALSE AS DOUBLE)) AS failure FROM outcomes)
        ON task_key = repeated_key AND (agent IS NOT DISTINCT FROM repeated_agent) AND (environment IS NOT DISTINCT FROM repeated_environment)
    WHERE state <> 'running'
    GROUP BY ALL
),

kinds AS (
    SELECT
        unnest([1, 2, 3, 4]) AS position,
        unnest(['failed', 'abandoned', 'retried', 'total']) AS name,
        unnest([NOT has_crashed, has_crashed, was_retried, true]) AS applies,
        unnest([failed_tasks, failed_tasks, tasks, CASE WHEN was_retried THEN tasks ELSE failed_tasks END]) AS tasks,
        unnest([failed_usd, failed_usd, usd, CASE WHEN was_retried THEN usd ELSE failed_usd END]) AS usd
    FROM marked
),

sums AS (
    SELECT position, name, coalesce(sum(tasks) FILTER (WHERE applies), 0) AS tasks, sum(usd) FILTER (WHERE applies) AS usd
    FROM kinds
    GROUP BY position, name
)

SELECT name, whole(greatest(tasks, 0)) AS tasks, CASE WHEN tasks <= 0 OR usd < 0 THEN 0 ELSE usd END AS usd
FROM sums
ORDER BY position
