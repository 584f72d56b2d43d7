-- Repeated identical calls and redundant sub-agents, with what they cost.
--
-- A call is a repeat if the same task had already called that tool or model with the same input. A sub-agent's run is
-- redundant if the task had already run that sub-agent on the same input. The first of each is never counted.
-- `after_error` counts the repeats that followed a failure, which may be deliberate retries. `cost_usd` is what the
-- repeats cost; for a tool it includes its share of the model call that asked for it. Rows overlap, since a redundant
-- sub-agent may also repeat calls. Calls whose input was not kept cannot be compared, and are in a row of their own.

WITH turns AS (
    SELECT trace_id, span_id, kind, step, cost_usd, status, called_by, subagent_span_id,
        CASE WHEN kind = 'tool' THEN tool ELSE model END AS name,
        sum(CAST(kind = 'llm' AS BIGINT)) OVER (PARTITION BY trace_id, subagent_span_id ORDER BY step) AS turn
    FROM calls
    WHERE kind <> 'agent'
),

costed AS (
    SELECT turns.*, digest,
        max(CASE WHEN turns.kind = 'llm' THEN cost_usd END) OVER turn_calls
            / nullif(sum(CAST(turns.kind = 'tool' AS BIGINT)) OVER turn_calls, 0) AS asking_usd
    FROM turns LEFT JOIN call_inputs AS inputs
        ON inputs.trace_id = turns.trace_id AND inputs.span_id = turns.span_id AND inputs.kind = turns.kind
    WINDOW turn_calls AS (PARTITION BY turns.trace_id, subagent_span_id, turn)
),

-- A run's input is that of its own span, or else that of its first call.
runs AS (
    SELECT costed.trace_id, subagent_span_id,
        first_value(called_by ORDER BY step) AS name,
        min(step) AS step,
        sum(cost_usd) AS cost_usd,
        last_value(status ORDER BY step) AS status,
        coalesce(max(inputs.digest), first_value(costed.digest ORDER BY step)) AS digest
    FROM costed LEFT JOIN call_inputs AS inputs
        ON inputs.trace_id = costed.trace_id AND inputs.span_id = subagent_span_id AND inputs.kind = 'agent'
    WHERE subagent_span_id IS NOT NULL
    GROUP BY costed.trace_id, subagent_span_id
),

attempts AS (
    SELECT trace_id, kind, name, digest, step, status,
        CASE WHEN kind = 'tool' THEN coalesce(cost_usd + asking_usd, cost_usd, asking_usd) ELSE cost_usd END AS usd
    FROM costed
    UNION ALL
    SELECT trace_id, 'subagent', name, digest, step, status, cost_usd FROM runs
),

numbered AS (
    SELECT *, row_number() OVER same_input AS nth, lag(status) OVER same_input = 'error' AS follows_error
    FROM attempts
    WINDOW same_input AS (PARTITION BY trace_id, kind, name, digest ORDER BY step)
),

findings AS (
    SELECT trace_id, kind AS finding, name, nth, follows_error, usd FROM numbered WHERE digest IS NOT NULL AND nth > 1
    UNION ALL
    SELECT trace_id, 'not checked', 'calls without input', NULL, NULL, NULL FROM costed WHERE digest IS NULL
)

SELECT {by} finding, name,
    weighted_count(is_first_of_task, weight) AS tasks,
    whole(sum(weight)) AS count,
    whole(sum(CAST(follows_error AS DOUBLE) * weight)) AS after_error,
    max(nth) AS most_in_a_task,
    sum(usd * weight) AS cost_usd,
    weighted_count(nth IS NOT NULL AND usd IS NULL, weight) AS without_cost,
    first_value(trace_id ORDER BY nth DESC NULLS LAST, trace_id) AS worst_trace_id
FROM (SELECT *, row_number() OVER (PARTITION BY trace_id, finding, name) = 1 AS is_first_of_task FROM findings) AS findings
    JOIN tasks USING (trace_id)
GROUP BY ALL
ORDER BY {by} cost_usd DESC NULLS LAST, finding, name
