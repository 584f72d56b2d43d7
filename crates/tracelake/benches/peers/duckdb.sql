-- What a skilled user of DuckDB would write for this traffic, knowing its quirks: agents repeat their calls' usage, and one
-- client reports each call twice. It keeps only the columns that the traffic fills, and does not sync its files. For plain traffic,
-- the lines that are marked as quirks are left out.

-- step prepare
SET preserve_insertion_order = false;
CREATE MACRO price(model, input, cached, written, output) AS
    CASE model
        WHEN 'gpt-5-2025-08-07' THEN (input - cached) * 1.25e0 + cached * 0.125e0 + output * 10
        WHEN 'gpt-5-mini-2025-08-07' THEN (input - cached) * 0.25e0 + cached * 0.025e0 + output * 2
        ELSE (input - cached - written) * 3 + cached * 0.3e0 + written * 3.75e0 + output * 15
    END / 1e6;
CREATE MACRO is_call(kind, name) AS kind = 'llm'
    AND name <> 'anthropic.messages.create' -- quirk
;
CREATE MACRO attribute(list, name) AS list_filter(list, lambda pair: pair.key = name)[1].value;
CREATE MACRO rolled_up(file) AS TABLE
    SELECT trace_id, any_value(release) AS release, any_value(task_type) AS task_type, any_value(session_id) AS session_id,
        any_value(user_id) AS user_id, min(start_time) AS start_time, max(end_time) AS end_time,
        coalesce(
            any_value(value) FILTER (judge = 'human') >= 0.5, any_value(value) >= 0.5, -- quirk
            any_value(success), false
        ) AS success,
        count(*) FILTER (is_call(kind, name)) AS llm_calls, count(*) FILTER (kind = 'tool') AS tool_calls,
        sum(input_tokens) FILTER (is_call(kind, name))::BIGINT AS input_tokens,
        sum(reasoning_tokens) FILTER (is_call(kind, name))::BIGINT AS reasoning_tokens,
        sum(output_tokens) FILTER (is_call(kind, name) AND reasoning_tokens IS NOT NULL)::BIGINT AS reasoning_output_tokens,
        sum(price(model, input_tokens, cache_read_tokens, coalesce(cache_write_tokens, 0), output_tokens)) FILTER (is_call(kind, name)) AS cost_usd
    FROM read_parquet(file)
    GROUP BY trace_id;

-- step flat
COPY (
    FROM read_ndjson('{input}', columns = {
        trace_id: 'TEXT', span_id: 'TEXT', parent_span_id: 'TEXT', name: 'TEXT', kind: 'TEXT', start_time: 'TIMESTAMP',
        end_time: 'TIMESTAMP', status: 'TEXT', error_type: 'TEXT', agent: 'TEXT', release: 'TEXT', task_type: 'TEXT',
        task_key: 'TEXT', environment: 'TEXT', session_id: 'TEXT', user_id: 'TEXT', provider: 'TEXT', model: 'TEXT', tool: 'TEXT',
        value: 'DOUBLE', judge: 'TEXT', -- quirk
        input_tokens: 'BIGINT', cache_read_tokens: 'BIGINT', cache_write_tokens: 'BIGINT', output_tokens: 'BIGINT',
        reasoning_tokens: 'BIGINT', success: 'BOOLEAN', input: 'TEXT', output: 'TEXT'
    })
) TO 'spans.parquet' (COMPRESSION zstd);

-- step otlp-json
CREATE OR REPLACE TYPE pairs AS STRUCT(key TEXT, value STRUCT(stringValue TEXT, intValue BIGINT, doubleValue DOUBLE, boolValue BOOLEAN))[];
COPY (
    WITH groups AS (
        SELECT unnest(coalesce(resourceSpans
            , [{resource: NULL, scopeSpans: [{spans: resourceLogs[1].scopeLogs[1].logRecords}]}] -- quirk
        )) AS g
        FROM read_ndjson('{input}', columns = {
            resourceSpans: 'STRUCT(resource STRUCT(attributes pairs), scopeSpans STRUCT(spans STRUCT(traceId TEXT, spanId TEXT, parentSpanId TEXT, name TEXT, startTimeUnixNano BIGINT, endTimeUnixNano BIGINT, attributes pairs, status STRUCT(code INT))[])[])[]'
            , resourceLogs: 'STRUCT(scopeLogs STRUCT(logRecords STRUCT(traceId TEXT, spanId TEXT, parentSpanId TEXT, name TEXT, startTimeUnixNano BIGINT, endTimeUnixNano BIGINT, attributes pairs, status STRUCT(code INT))[])[])[]' -- quirk
        })
    ),
    items AS (
        SELECT attribute(g.resource.attributes, 'service.version').stringValue AS release,
            attribute(g.resource.attributes, 'deployment.environment.name').stringValue AS environment,
            unnest(g.scopeSpans[1].spans) AS s
        FROM groups
    )
    SELECT s.traceId AS trace_id, s.spanId AS span_id, nullif(s.parentSpanId, '') AS parent_span_id, s.name, release, environment,
        CASE attribute(s.attributes, 'gen_ai.operation.name').stringValue
            WHEN 'chat' THEN 'llm' WHEN 'execute_tool' THEN 'tool' WHEN 'invoke_agent' THEN 'agent' ELSE 'score'
        END AS kind,
        make_timestamp(s.startTimeUnixNano // 1000) AS start_time, make_timestamp(s.endTimeUnixNano // 1000) AS end_time,
        CASE WHEN s.status.code = 2 THEN 'error' END AS status,
        attribute(s.attributes, 'gen_ai.agent.name').stringValue AS agent,
        attribute(s.attributes, 'gen_ai.conversation.id').stringValue AS session_id,
        attribute(s.attributes, 'gen_ai.provider.name').stringValue AS provider,
        attribute(s.attributes, 'gen_ai.response.model').stringValue AS model,
        attribute(s.attributes, 'gen_ai.tool.name').stringValue AS tool,
        attribute(s.attributes, 'error.type').stringValue AS error_type,
        attribute(s.attributes, 'user.id').stringValue AS user_id,
        attribute(s.attributes, 'tracelake.task_type').stringValue AS task_type,
        attribute(s.attributes, 'tracelake.task_key').stringValue AS task_key,
        attribute(s.attributes, 'gen_ai.input.messages').stringValue AS input,
        attribute(s.attributes, 'gen_ai.output.messages').stringValue AS output,
        attribute(s.attributes, 'gen_ai.usage.input_tokens').intValue AS input_tokens,
        attribute(s.attributes, 'gen_ai.usage.cache_read.input_tokens').intValue AS cache_read_tokens,
        attribute(s.attributes, 'gen_ai.usage.cache_write.input_tokens').intValue AS cache_write_tokens,
        attribute(s.attributes, 'gen_ai.usage.output_tokens').intValue AS output_tokens,
        attribute(s.attributes, 'gen_ai.usage.reasoning.output_tokens').intValue AS reasoning_tokens,
        attribute(s.attributes, 'gen_ai.evaluation.score.value').doubleValue AS value, -- quirk
        attribute(s.attributes, 'tracelake.judge').stringValue AS judge, -- quirk
        attribute(s.attributes, 'tracelake.success').boolValue AS success
    FROM items
) TO 'spans.parquet' (COMPRESSION zstd);

-- step roll-up
COPY (FROM rolled_up('spans.parquet')) TO 'tasks.parquet' (COMPRESSION zstd);

-- step over-spans
SELECT release, count(*), count(*) FILTER (success) FROM rolled_up('spans.parquet') GROUP BY ALL ORDER BY 1;
SELECT release, sum(cost_usd), quantile_cont(cost_usd, [0.5, 0.9, 0.99]), sum(cost_usd) / count(*) FILTER (success) FROM rolled_up('spans.parquet') GROUP BY ALL ORDER BY 1;
SELECT release, sum(reasoning_tokens) / sum(output_tokens) FROM 'spans.parquet' WHERE is_call(kind, name) AND reasoning_tokens IS NOT NULL GROUP BY ALL ORDER BY 1;

-- step over-tasks
SELECT release, count(*), count(*) FILTER (success) FROM 'tasks.parquet' GROUP BY ALL ORDER BY 1;
SELECT release, sum(cost_usd), quantile_cont(cost_usd, [0.5, 0.9, 0.99]), sum(cost_usd) / count(*) FILTER (success) FROM 'tasks.parquet' GROUP BY ALL ORDER BY 1;
SELECT release, sum(reasoning_tokens) / sum(reasoning_output_tokens) FROM 'tasks.parquet' GROUP BY ALL ORDER BY 1;
