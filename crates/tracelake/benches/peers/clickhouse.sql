-- What a skilled user of ClickHouse would write for this traffic, knowing its quirks: agents repeat their calls' usage, and one
-- client reports each call twice. It keeps only the columns that the traffic fills, and does not sync its files. For plain traffic,
-- the lines that are marked as quirks are left out.

-- step prepare
SET engine_file_truncate_on_insert = 1, output_format_parquet_compression_method = 'zstd', date_time_input_format = 'best_effort',
    output_format_json_quote_64bit_integers = 0;
CREATE FUNCTION price AS (model, input, cached, written, output) ->
    CASE model
        WHEN 'gpt-5-2025-08-07' THEN (input - cached) * 1.25 + cached * 0.125 + output * 10
        WHEN 'gpt-5-mini-2025-08-07' THEN (input - cached) * 0.25 + cached * 0.025 + output * 2
        ELSE (input - cached - written) * 3 + cached * 0.3 + written * 3.75 + output * 15
    END / 1e6;
CREATE FUNCTION is_call AS (kind, name) -> kind = 'llm'
    AND name <> 'anthropic.messages.create' -- quirk
;
CREATE FUNCTION attribute AS (pairs, name) -> tupleElement(pairs, 'value')[indexOf(tupleElement(pairs, 'key'), name)];
CREATE FUNCTION pairs_type AS () ->
    'Array(Tuple(key String, value Tuple(stringValue String, intValue Nullable(Int64), doubleValue Nullable(Float64), boolValue Nullable(Bool))))';
CREATE FUNCTION items_type AS () -> concat(
    'Array(Tuple(traceId String, spanId String, parentSpanId String, name String, startTimeUnixNano Nullable(Int64), ',
    'endTimeUnixNano Nullable(Int64), status Tuple(code Int8), attributes ', pairs_type(), '))');
CREATE FUNCTION groups_type AS () -> concat(
    'Array(Tuple(resource Tuple(attributes ', pairs_type(), '), scopeSpans Array(Tuple(spans ', items_type(), ')), ',
    'scopeLogs Array(Tuple(logRecords ', items_type(), '))))');

-- step flat
INSERT INTO FUNCTION file('spans.parquet')
SELECT * FROM file('{input}', JSONEachRow, '
    trace_id String, span_id String, parent_span_id String, name String, kind String, start_time Nullable(DateTime64(6)),
    end_time Nullable(DateTime64(6)), status String, error_type String, agent String, release Nullable(String),
    task_type Nullable(String), task_key String, environment String, session_id Nullable(String), user_id Nullable(String),
    provider String, model String, tool String, input_tokens Nullable(Int64), cache_read_tokens Nullable(Int64),
    cache_write_tokens Nullable(Int64), output_tokens Nullable(Int64), reasoning_tokens Nullable(Int64), success Nullable(Bool),
    value Nullable(Float64), judge String, -- quirk
    input String, output String');

-- step otlp-json
INSERT INTO FUNCTION file('spans.parquet')
WITH s.attributes AS a
SELECT s.traceId AS trace_id, s.spanId AS span_id, s.parentSpanId AS parent_span_id, s.name AS name,
    nullIf(version, '') AS release, environment,
    transform(attribute(a, 'gen_ai.operation.name').stringValue, ['chat', 'execute_tool', 'invoke_agent'], ['llm', 'tool', 'agent'], 'score') AS kind,
    fromUnixTimestamp64Micro(intDiv(s.startTimeUnixNano, 1000)) AS start_time,
    fromUnixTimestamp64Micro(intDiv(s.endTimeUnixNano, 1000)) AS end_time,
    if(s.status.code = 2, 'error', '') AS status,
    attribute(a, 'gen_ai.agent.name').stringValue AS agent,
    nullIf(attribute(a, 'gen_ai.conversation.id').stringValue, '') AS session_id,
    attribute(a, 'gen_ai.provider.name').stringValue AS provider,
    attribute(a, 'gen_ai.response.model').stringValue AS model,
    attribute(a, 'gen_ai.tool.name').stringValue AS tool,
    attribute(a, 'error.type').stringValue AS error_type,
    nullIf(attribute(a, 'user.id').stringValue, '') AS user_id,
    nullIf(attribute(a, 'tracelake.task_type').stringValue, '') AS task_type,
    attribute(a, 'tracelake.task_key').stringValue AS task_key,
    attribute(a, 'gen_ai.input.messages').stringValue AS input,
    attribute(a, 'gen_ai.output.messages').stringValue AS output,
    attribute(a, 'gen_ai.usage.input_tokens').intValue AS input_tokens,
    attribute(a, 'gen_ai.usage.cache_read.input_tokens').intValue AS cache_read_tokens,
    attribute(a, 'gen_ai.usage.cache_write.input_tokens').intValue AS cache_write_tokens,
    attribute(a, 'gen_ai.usage.output_tokens').intValue AS output_tokens,
    attribute(a, 'gen_ai.usage.reasoning.output_tokens').intValue AS reasoning_tokens,
    attribute(a, 'gen_ai.evaluation.score.value').doubleValue AS value, -- quirk
    attribute(a, 'tracelake.judge').stringValue AS judge, -- quirk
    attribute(a, 'tracelake.success').boolValue AS success
FROM (
    SELECT attribute(g.resource.attributes, 'service.version').stringValue AS version,
        attribute(g.resource.attributes, 'deployment.environment.name').stringValue AS environment,
        arrayJoin(arrayConcat(g.scopeSpans[1].spans
            , g.scopeLogs[1].logRecords -- quirk
        )) AS s
    FROM file('{input}', JSONEachRow, concat('resourceSpans ', groups_type()
        , ', resourceLogs ', groups_type() -- quirk
    ))
    ARRAY JOIN arrayConcat(resourceSpans
        , resourceLogs -- quirk
    ) AS g
);

-- step roll-up
CREATE OR REPLACE VIEW rolled_up AS
    SELECT trace_id, any(release) AS task_release, any(task_type) AS type, any(session_id) AS session, any(user_id) AS user,
        min(start_time) AS started, max(end_time) AS ended,
        coalesce(
            anyIf(value, judge = 'human') >= 0.5, any(value) >= 0.5, -- quirk
            any(success), 0
        ) AS succeeded,
        countIf(is_call(kind, name)) AS llm_calls, countIf(kind = 'tool') AS tool_calls,
        sumIf(input_tokens, is_call(kind, name)) AS inputs, sumIf(reasoning_tokens, is_call(kind, name)) AS reasoning,
        sumIf(output_tokens, is_call(kind, name) AND reasoning_tokens IS NOT NULL) AS reasoning_outputs,
        sumIf(price(model, input_tokens, cache_read_tokens, ifNull(cache_write_tokens, 0), output_tokens), is_call(kind, name)) AS cost_usd
    FROM file('spans.parquet')
    GROUP BY trace_id;
INSERT INTO FUNCTION file('tasks.parquet') SELECT * FROM rolled_up;

-- step over-spans
SELECT task_release, count(), countIf(succeeded) FROM rolled_up GROUP BY 1 ORDER BY 1;
SELECT task_release, sum(cost_usd), quantilesExactInclusive(0.5, 0.9, 0.99)(cost_usd), sum(cost_usd) / countIf(succeeded) FROM rolled_up GROUP BY 1 ORDER BY 1;
SELECT release, sum(reasoning_tokens) / sum(output_tokens) FROM file('spans.parquet') WHERE is_call(kind, name) AND reasoning_tokens IS NOT NULL GROUP BY 1 ORDER BY 1;

-- step over-tasks
SELECT task_release, count(), countIf(succeeded) FROM file('tasks.parquet') GROUP BY 1 ORDER BY 1;
SELECT task_release, sum(cost_usd), quantilesExactInclusive(0.5, 0.9, 0.99)(cost_usd), sum(cost_usd) / countIf(succeeded) FROM file('tasks.parquet') GROUP BY 1 ORDER BY 1;
SELECT task_release, sum(reasoning) / sum(reasoning_outputs) FROM file('tasks.parquet') GROUP BY 1 ORDER BY 1;
