-- What caching could have saved each agent on each model, at most. `calls` holds only this period here.
--
-- Providers cache a prompt's start, from about 1,024 tokens on. Each call of a task is taken to repeat the prompt before
-- it, and the tasks of a type to begin alike, as far as their shortest prompts go. All the rest is written to the cache.

WITH in_tasks AS (
    SELECT agent, task_type, model, max(weight) AS weight, count(*) AS calls,
        sum(input_tokens) AS input, max(input_tokens) AS longest, min(input_tokens) AS shortest,
        sum(cache_read_tokens) AS cache_read, sum(cache_write_tokens) AS cache_write,
        sum(uncached_cost_usd + coalesce(cache_read_cost_usd, 0) + coalesce(cache_write_cost_usd, 0)) AS usd
    FROM calls
    WHERE kind IN ('llm', 'agent') AND input_tokens >= 1024 * coalesce(stands_for, 1) AND uncached_cost_usd IS NOT NULL
    GROUP BY trace_id, subagent_span_id, agent, task_type, model
),

in_types AS (
    SELECT agent, model, sum(weight) AS tasks, sum(calls * weight) AS calls, sum(input * weight) AS input, sum(usd * weight) AS usd,
        sum(cache_read * weight) AS cache_read, sum(cache_write * weight) AS cache_write,
        sum((input - longest) * weight) + (sum(weight) - 1) * min(shortest) AS repeated
    FROM in_tasks
    GROUP BY agent, task_type, model
),

sums AS (
    SELECT agent, model, sum(tasks) AS tasks, whole(sum(calls)) AS calls, whole(sum(input)) AS input, sum(usd) AS usd,
        whole(sum(cache_read)) AS cache_read, whole(sum(cache_write)) AS cache_write, whole(sum(repeated)) AS repeated
    FROM in_types
    GROUP BY agent, model
)

SELECT 'cache' AS kind, agent, model AS subject, whole(tasks) AS tasks,
    usd * (1 - known_cost_on(model, $until, calls, input, repeated, input - repeated, 0, 0, 0, 0, 0, 0, 0, 0, 0)
        / nullif(known_cost_on(model, $until, calls, input, cache_read, cache_write, 0, 0, 0, 0, 0, 0, 0, 0, 0), 0)) AS usd,
    CAST(cache_read AS DOUBLE) / input AS share
FROM sums
-- One that already reads half of what it could has its caching switched on.
WHERE coalesce(cache_read, 0) < repeated / 2
