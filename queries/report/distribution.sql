-- The cost of a task, among those whose cost is known. `tasks` holds only this period here.

SELECT weighted_avg(cost_usd, weight) AS mean_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[1] AS p50_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[2] AS p90_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[3] AS p99_usd,
    max(cost_usd) AS max_usd
FROM tasks
WHERE state <> 'running'
