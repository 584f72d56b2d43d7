-- What a task costs: total, mean, percentiles, and cost per success.
--
-- Running tasks are left out, since their cost is still growing. A task whose cost is unknown is
-- in `tasks` and `unpriced_tasks` and in no dollar figure. One with some unpriced calls counts
-- with the cost that is known, and is in `unpriced_tasks` too. Percentiles are exact, and
-- interpolate between neighbouring tasks. Cost per success has a 95% interval, and the basis of its
-- success rate.

SELECT {by}
    whole(sum(weight)) AS tasks,
    sum(cost_usd * weight) AS total_usd,
    weighted_avg(cost_usd, weight) AS mean_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[1] AS p50_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[2] AS p90_usd,
    weighted_percentiles(cost_usd, weight, [0.5, 0.9, 0.99])[3] AS p99_usd,
    max(cost_usd) AS max_usd,
    cost_per_success() AS cost_per_success_usd,
    weighted_count(cost_usd IS NULL OR unpriced_calls > 0, weight) AS unpriced_tasks,
    success()['usd_low'] AS per_success_low,
    success()['usd_high'] AS per_success_high,
    success()['basis'] AS basis
FROM tasks
WHERE state <> 'running'
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
