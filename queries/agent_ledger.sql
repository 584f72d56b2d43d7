-- Cost, steps and failures for each agent within multi-agent tasks.
--
-- A task is multi-agent if it ran a sub-agent, or its calls name more than one agent, as after a hand-off. Each call
-- counts for the innermost agent that made it, so `cost_usd` adds up to those tasks' cost. `failed_runs` counts the
-- sub-agent's spans that ended in an error. `task_success_rate` is that of the tasks in which the agent took part.

WITH failed_runs AS (
    SELECT DISTINCT trace_id, span_id FROM all_spans WHERE kind = 'agent' AND status = 'error'
),

-- A sub-agent that failed before its first call has no row in `calls`, so each failed run adds one.
steps AS (
    SELECT trace_id, called_by, in_subagent, subagent_span_id, kind, status, price_source, cost_usd FROM calls
    UNION ALL
    SELECT own.trace_id, own.agent, true, own.span_id, 'agent', 'error', NULL, NULL
    FROM all_spans AS own JOIN tasks ON tasks.trace_id = own.trace_id
    WHERE own.kind = 'agent' AND own.status = 'error' AND own.parent_span_id IS NOT NULL
        AND tasks.subagents > 0 AND tasks.state <> 'running' AND own.agent <> tasks.agent
),

work AS (
    SELECT steps.trace_id, called_by, in_subagent,
        CASE WHEN in_subagent THEN count(DISTINCT subagent_span_id) ELSE 1 END AS runs,
        CASE WHEN in_subagent THEN count(DISTINCT failed_runs.span_id) END AS failed_runs,
        count(*) FILTER (WHERE kind IN ('llm', 'embedding')) AS model_steps,
        count(*) FILTER (WHERE kind = 'tool') AS tool_steps,
        count(*) FILTER (WHERE kind <> 'agent' AND status = 'error') AS errors,
        count(*) FILTER (WHERE price_source = 'unpriced') AS unpriced,
        sum(cost_usd) AS usd
    FROM steps LEFT JOIN failed_runs ON failed_runs.trace_id = steps.trace_id AND failed_runs.span_id = subagent_span_id
    GROUP BY steps.trace_id, called_by, in_subagent
),

teams AS (
    SELECT *, count(*) OVER (PARTITION BY trace_id) AS members FROM work
),

ledger AS (
    SELECT {by} called_by,
        CASE WHEN in_subagent THEN 'subagent' ELSE 'main' END AS role,
        whole(sum(weight)) AS tasks,
        whole(sum(runs * weight)) AS runs,
        whole(sum(failed_runs * weight)) AS failed_runs,
        whole(sum(model_steps * weight)) AS llm_calls,
        whole(sum(tool_steps * weight)) AS tool_calls,
        whole(sum(errors * weight)) AS failed_calls,
        sum(errors * weight) / nullif(sum((model_steps + tool_steps) * weight), 0) AS error_rate,
        rate_low(errors * weight, (model_steps + tool_steps) * weight) AS error_low,
        rate_high(errors * weight, (model_steps + tool_steps) * weight) AS error_high,
        success()['rate'] AS task_success_rate,
        success()['low'] AS success_low,
        success()['high'] AS success_high,
        whole(sum(unpriced * weight)) AS unpriced_calls,
        sum(usd * weight) AS cost_usd,
        success()['basis'] AS basis
    FROM teams JOIN tasks USING (trace_id)
    WHERE members > 1 OR subagents > 0
    GROUP BY ALL
)

SELECT * EXCEPT (basis), cost_usd / nullif(sum(cost_usd) OVER (PARTITION BY {by} true), 0) AS cost_share, basis
FROM ledger
ORDER BY {by} cost_usd DESC NULLS LAST, called_by
