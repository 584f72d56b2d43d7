-- Of a dimension that stands in for the task type, each agent's 50 commonest values. It is read as `commonest`.

SELECT agent AS its_agent, task_type AS value
FROM tasks
GROUP BY agent, task_type
QUALIFY row_number() OVER (PARTITION BY agent ORDER BY count(*) DESC, task_type) <= 50
