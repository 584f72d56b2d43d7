-- The headline figures for Prometheus, of the 30 busiest pairs of an agent and a release.

SELECT left(coalesce(agent, ''), $longest_name) AS agent, left(coalesce(release, ''), $longest_name) AS release,
    count(*) AS tasks,
    avg(CAST(success AS DOUBLE)) AS success_rate,
    sum(cost_usd) AS cost_usd,
    cost_per_success(cost_usd, success) AS cost_per_success_usd,
    CAST(sum(reasoning_tokens) AS DOUBLE) / nullif(sum(reasoning_output_tokens), 0) AS reasoning_ratio,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY duration_ms) / 1000 AS p95_seconds
FROM tasks
WHERE state <> 'running'
GROUP BY 1, 2
ORDER BY tasks DESC, 1, 2
LIMIT 30
