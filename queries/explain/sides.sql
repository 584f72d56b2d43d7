-- How many tasks each side has, and the cost above which a task is a runaway.

SELECT is_after, count(*) AS received, sum(weight) AS tasks,
    weighted_percentile(CASE WHEN $metric = 'runaway_rate' THEN known_cost END, weight, 0.99) AS cost_cap
FROM compared
GROUP BY is_after
