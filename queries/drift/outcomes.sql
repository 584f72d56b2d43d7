-- The rows of `observations.sql` that a label can change. It stands in for that where nothing else has changed.

SELECT agent, task_type, window_index, unit, CAST(NULL AS DOUBLE) AS unit_tasks, weight, 'success_rate' AS metric, success AS value
FROM sampled
WHERE success IS NOT NULL
