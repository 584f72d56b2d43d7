-- `tasks` with a dimension's value in the place of the task type, so that the other drift queries make its series.
--
-- Only each agent's 50 commonest values are kept.

WITH commonest AS (
    SELECT agent AS its_agent, dimension AS value, row_number() OVER (PARTITION BY agent ORDER BY count(*) DESC, dimension) AS place
    FROM tasks
    WHERE dimension IS NOT NULL
    GROUP BY agent, dimension
)

SELECT tasks.* REPLACE (dimension AS task_type)
FROM commonest JOIN tasks ON (its_agent IS NOT DISTINCT FROM agent) AND value = dimension
WHERE place <= 50
