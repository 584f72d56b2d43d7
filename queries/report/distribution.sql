-- The cost of a task, among those whose cost is known. `tasks` holds only this period here.

SELECT avg(cost_usd) AS mean_usd,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY cost_usd) AS p50_usd,
    percentile_cont(0.9) WITHIN GROUP (ORDER BY cost_usd) AS p90_usd,
    percentile_cont(0.99) WITHIN GROUP (ORDER BY cost_usd) AS p99_usd,
    max(cost_usd) AS max_usd
FROM tasks
WHERE state <> 'running'
