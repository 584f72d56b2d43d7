-- The headline figures for Prometheus, of the 30 busiest pairs of an agent and a release.

SELECT left(coalesce(agent, ''), $longest_name) AS agent, left(coalesce(release, ''), $longest_name) AS release,
    whole(sum(weight)) AS tasks,
    success()['rate'] AS success_rate,
    success()['low'] AS success_low,
    success()['high'] AS success_high,
    success()['basis'] AS basis,
    sum(cost_usd * weight) AS cost_usd,
    cost_per_success() AS cost_per_success_usd,
    sum(reasoning_tokens * weight) / nullif(sum(reasoning_output_tokens * weight), 0) AS reasoning_ratio,
    weighted_percentile(duration_ms, weight, 0.95) / 1000 AS p95_seconds
FROM tasks
WHERE state <> 'running'
GROUP BY 1, 2
ORDER BY tasks DESC, 1, 2
LIMIT 30
