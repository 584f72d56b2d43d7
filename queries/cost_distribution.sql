-- What a task costs: total, mean, percentiles, and cost per success.
--
-- Running tasks are left out, since their cost is still growing. A task whose cost is unknown is
-- in `tasks` and `unpriced_tasks` and in no dollar figure. One with some unpriced calls counts
-- with the cost that is known, and is in `unpriced_tasks` too. Percentiles are exact, and
-- interpolate between neighbouring tasks.

SELECT {by}
    count(*) AS tasks,
    sum(cost_usd) AS total_usd,
    avg(cost_usd) AS mean_usd,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY cost_usd) AS p50_usd,
    percentile_cont(0.9) WITHIN GROUP (ORDER BY cost_usd) AS p90_usd,
    percentile_cont(0.99) WITHIN GROUP (ORDER BY cost_usd) AS p99_usd,
    max(cost_usd) AS max_usd,
    -- The spend of the tasks whose outcome is known, failures included, over their successes.
    cost_per_success(cost_usd, success) AS cost_per_success_usd,
    count(*) FILTER (WHERE cost_usd IS NULL OR unpriced_calls > 0) AS unpriced_tasks
FROM tasks
WHERE state <> 'running'
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
