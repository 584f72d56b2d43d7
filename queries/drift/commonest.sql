-- Of a dimension that stands in for the task type, the inputs that have one of their agent's 50 commonest values.

WITH commonest AS (
    SELECT agent AS its_agent, task_type AS value, row_number() OVER (PARTITION BY agent ORDER BY count(*) DESC, task_type) AS place
    FROM inputs
    WHERE task_type IS NOT NULL
    GROUP BY agent, task_type
)

SELECT inputs.*
FROM commonest JOIN inputs ON (its_agent IS NOT DISTINCT FROM agent) AND value = task_type
WHERE place <= 50
