-- The latest scheduled runs.

SELECT schedule, analysis, due_at, ran_at, since, until, error, json_get_str(result, 'summary', 0) AS summary,
    count(*) OVER () AS runs
FROM results
ORDER BY due_at DESC, schedule
LIMIT 50
