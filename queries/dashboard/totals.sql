-- The headline figures. Running tasks are only counted.

SELECT {name} AS name,
    count(*) AS tasks,
    sum(CAST(state = 'running' AS BIGINT)) AS running,
    avg(CAST(success AS DOUBLE)) AS success_rate,
    wilson_low(sum(CAST(success AS DOUBLE)), count(success)) AS low,
    wilson_high(sum(CAST(success AS DOUBLE)), count(success)) AS high,
    sum(cost_usd) FILTER (WHERE state <> 'running') AS total_usd,
    cost_per_success(cost_usd, success) AS cost_per_success_usd,
    sum(CAST(state <> 'running' AND (cost_usd IS NULL OR unpriced_calls > 0) AS BIGINT)) AS unpriced_tasks,
    CAST(sum(reasoning_tokens) FILTER (WHERE state <> 'running') AS DOUBLE)
        / nullif(sum(reasoning_output_tokens) FILTER (WHERE state <> 'running'), 0) AS reasoning_ratio,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95_ms
FROM tasks
GROUP BY 1
ORDER BY tasks DESC, name
LIMIT 50
