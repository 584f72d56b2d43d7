-- How often each arm's tasks succeeded although a tool call failed.

SELECT arm,
    count(*) AS tasks_with_tool_errors,
    count(*) FILTER (WHERE success) AS recovered,
    avg(CAST(success AS DOUBLE)) AS recovery_rate
FROM arms
WHERE is_compared AND tool_errors > 0 AND success IS NOT NULL AND coalesce(start_time >= $start, true)
GROUP BY arm, is_candidate
ORDER BY is_candidate
