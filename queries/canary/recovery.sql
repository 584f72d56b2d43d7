-- How often each arm's tasks succeeded although a tool call failed.

SELECT arm,
    whole(sum(weight)) AS tasks_with_tool_errors,
    whole(as_rate(weighted_avg(estimate, weight)) * sum(weight)) AS recovered,
    as_rate(weighted_avg(estimate, weight)) AS recovery_rate
FROM estimates
WHERE tool_errors > 0 AND estimate IS NOT NULL
GROUP BY arm, is_candidate
ORDER BY is_candidate
