-- The 50 commonest values of each column that tasks are usually filtered by.

WITH combinations AS (
    SELECT agent, task_type, release, model, environment, sum(weight) AS tasks, min(start_time) AS first_start
    FROM tasks
    GROUP BY ALL
),

counted AS (
    SELECT name, value, whole(sum(tasks)) AS tasks, min(first_start) AS first_start
    FROM (
        SELECT tasks, first_start,
            unnest(['agent', 'task_type', 'release', 'model', 'environment']) AS name,
            unnest([agent, task_type, release, model, environment]) AS value
        FROM combinations
    )
    WHERE value IS NOT NULL
    GROUP BY ALL
)

SELECT name, value, tasks, first_start, all_values
FROM (
    SELECT *, row_number() OVER (PARTITION BY name ORDER BY tasks DESC, value) AS place, count(*) OVER (PARTITION BY name) AS all_values
    FROM counted
)
WHERE place <= 50
ORDER BY name, place
