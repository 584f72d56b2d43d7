-- The headline figures, for the 50 largest groups. Running tasks are only counted.

SELECT {name} AS name,
    whole(sum(weight)) AS tasks,
    weighted_count(state = 'running', weight) AS running,
    success()['rate'] AS success_rate,
    success()['low'] AS low,
    success()['high'] AS high,
    success()['basis'] AS basis,
    whole(success()['tasks']) AS rated_tasks,
    sum(cost_usd * weight) FILTER (WHERE state <> 'running') AS total_usd,
    cost_per_success() AS cost_per_success_usd,
    success()['usd_low'] AS per_success_low,
    success()['usd_high'] AS per_success_high,
    weighted_count(state <> 'running' AND (cost_usd IS NULL OR unpriced_calls > 0), weight) AS unpriced_tasks,
    sum(reasoning_tokens * weight) FILTER (WHERE state <> 'running')
        / nullif(sum(reasoning_output_tokens * weight) FILTER (WHERE state <> 'running'), 0) AS reasoning_ratio,
    weighted_percentile(duration_ms, weight, 0.95) AS p95_ms,
    count(*) OVER () AS groups
FROM tasks
GROUP BY 1
ORDER BY tasks DESC, name
LIMIT 50
