-- The ten users who cost the most.

SELECT user_id AS name,
    weighted_count(start_time >= $since, weight) AS tasks,
    sum(cost_usd * weight) FILTER (WHERE start_time >= $since) AS usd,
    CASE WHEN min(start_time) >= $since THEN 0 ELSE sum(cost_usd * weight) FILTER (WHERE start_time < $since) END AS previous_usd
FROM tasks
WHERE (start_time >= $since OR start_time >= $previous_since AND start_time < $previous_until) AND state <> 'running' AND user_id IS NOT NULL
GROUP BY user_id
HAVING max(start_time) >= $since
ORDER BY usd DESC NULLS LAST, name
LIMIT 10
