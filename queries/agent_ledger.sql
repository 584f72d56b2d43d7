-- Cost, steps and failures for each agent within multi-agent tasks.
--
-- A task is multi-agent if it ran a sub-agent, or its calls name more than one agent, as after a hand-off. Each call
-- counts for the innermost agent that made it, so `cost_usd` adds up to those tasks' cost. `failed_runs` counts the
-- sub-agent's spans that ended in an error. `task_success_rate` is that of the tasks in which the agent took part.

WITH failed_runs AS (
    SELECT DISTINCT trace_id, span_id FROM spans WHERE kind = 'agent' AND status = 'error'
),

work AS (
    SELECT calls.trace_id, called_by, in_subagent,
        CASE WHEN in_subagent THEN count(DISTINCT subagent_span_id) ELSE 1 END AS runs,
        CASE WHEN in_subagent THEN count(DISTINCT failed_runs.span_id) END AS failed_runs,
        count(*) FILTER (WHERE kind = 'llm') AS model_steps,
        count(*) FILTER (WHERE kind = 'tool') AS tool_steps,
        count(*) FILTER (WHERE kind <> 'agent' AND status = 'error') AS errors,
        count(*) FILTER (WHERE price_source = 'unpriced') AS unpriced,
        sum(cost_usd) AS usd
    FROM calls LEFT JOIN failed_runs ON failed_runs.trace_id = calls.trace_id AND failed_runs.span_id = subagent_span_id
    GROUP BY calls.trace_id, called_by, in_subagent
),

teams AS (
    SELECT *, count(*) OVER (PARTITION BY trace_id) AS members FROM work
),

ledger AS (
    SELECT {by} called_by,
        CASE WHEN in_subagent THEN 'subagent' ELSE 'main' END AS role,
        count(*) AS tasks,
        sum(runs) AS runs,
        sum(failed_runs) AS failed_runs,
        sum(model_steps) AS llm_calls,
        sum(tool_steps) AS tool_calls,
        sum(errors) AS failed_calls,
        CAST(sum(errors) AS DOUBLE) / nullif(sum(model_steps + tool_steps), 0) AS error_rate,
        rate_low(errors, model_steps + tool_steps) AS error_low,
        rate_high(errors, model_steps + tool_steps) AS error_high,
        avg(CAST(success AS DOUBLE)) AS task_success_rate,
        rate_low(CAST(success AS DOUBLE), 1) AS success_low,
        rate_high(CAST(success AS DOUBLE), 1) AS success_high,
        sum(unpriced) AS unpriced_calls,
        sum(usd) AS cost_usd
    FROM teams JOIN tasks USING (trace_id)
    WHERE members > 1 OR subagents > 0
    GROUP BY ALL
)

SELECT *, cost_usd / nullif(sum(cost_usd) OVER (PARTITION BY {by} true), 0) AS cost_share
FROM ledger
ORDER BY {by} cost_usd DESC NULLS LAST, called_by
