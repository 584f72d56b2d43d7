-- When each arm ran. The rollout starts with the candidate's first task.

SELECT arm, count(*) AS tasks, min(start_time) AS first_start, max(start_time) AS last_start
FROM arms
WHERE coalesce(start_time >= $since, $since IS NULL)
GROUP BY arm
ORDER BY tasks DESC, arm
