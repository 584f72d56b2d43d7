-- Tasks and their spend, by the minute in which they started and by all that outcome() goes by.
-- `received` counts tasks as they came, and `tasks` by their weights. The `priced_` ones count only those that have a cost.

SELECT date_trunc('minute', start_time) AS start_time,
    agent, environment, state, ending, success, success_source, reported_success, verdict, verdict_share, review,
    max(start_time) AS last_start,
    count(*) AS received,
    sum(weight) AS tasks,
    sum(weight * weight) AS squared_weights,
    count(cost_usd) AS priced_received,
    sum(weight_of(cost_usd, weight)) AS priced_tasks,
    sum(cost_usd * weight) AS usd
FROM tasks
GROUP BY ALL
