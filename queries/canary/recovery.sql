-- How often each arm's tasks succeeded although a tool call failed.

SELECT arm,
    whole(sum(weight)) AS tasks_with_tool_errors,
    weighted_count(success, weight) AS recovered,
    weighted_avg(success, weight) AS recovery_rate
FROM arms
WHERE is_compared AND tool_errors > 0 AND success IS NOT NULL AND coalesce(start_time >= $start, true)
GROUP BY arm, is_candidate
ORDER BY is_candidate
