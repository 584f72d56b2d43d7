-- `tasks` with a dimension's value in the place of the task type, so that the other drift queries make its series.

SELECT * REPLACE (dimension AS task_type) FROM tasks
WHERE dimension IS NOT NULL
