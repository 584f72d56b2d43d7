-- How far the numbers can be trusted, and what would mend each weakness.
--
-- `share` is `count` over the tasks, model calls, spans or rejects that were looked at. Counts are of what was received,
-- without weights.

WITH unpriced AS (
    SELECT model, input_tokens IS NOT NULL OR output_tokens IS NOT NULL AS has_usage, count(*) AS calls
    FROM calls
    WHERE kind <> 'tool' AND price_source = 'unpriced'
    GROUP BY ALL
),

recent_spans AS (
    SELECT *, sum(spans) OVER () AS total
    FROM (
        SELECT dialect, count(*) AS spans, count(*) FILTER (WHERE warnings LIKE '%unreadable_value%') AS unreadable
        FROM spans
        GROUP BY dialect
    )
),

task_counts AS (
    SELECT
        count(*) AS total,
        count(*) FILTER (WHERE release IS NULL) AS no_release,
        count(*) FILTER (WHERE task_type IS NULL AND state = 'finished') AS no_type,
        count(*) FILTER (WHERE start_time IS NULL) AS no_time,
        count(*) FILTER (WHERE cost_usd IS NULL AND unpriced_calls = 0 AND state <> 'running') AS no_cost,
        count(*) FILTER (WHERE state = 'abandoned') AS abandoned,
        count(*) FILTER (WHERE clock_suspect) AS wrong_clock,
        count(*) FILTER (WHERE success AND success_source = 'status') AS by_status,
        count(*) FILTER (WHERE success) AS successes,
        count(*) FILTER (WHERE success IS NULL AND state NOT IN ('running', 'paused')) AS no_outcome,
        count(*) FILTER (WHERE weight > 1) AS sampled
    FROM tasks
),

-- Short ids recur by chance.
responses AS (
    SELECT count(*) AS total, count(*) FILTER (WHERE is_repeated) AS repeated, min(response_id) FILTER (WHERE is_repeated) AS example
    FROM (SELECT response_id, min(trace_id) <> max(trace_id) AS is_repeated FROM spans WHERE kind = 'llm' AND length(response_id) >= 16 GROUP BY 1)
),

findings (finding, subject, count, total, remark) AS (
    SELECT 'rejects', cause, count(*), sum(count(*)) OVER (), 'For example: ' || min(reason) || '. '
    FROM rejects
    GROUP BY cause

    UNION ALL
    SELECT CASE WHEN has_usage THEN 'unpriced_model' ELSE 'calls_without_usage' END, coalesce(model, '(no model named)'), calls, total,
        CASE WHEN has_usage THEN 'The catalogue is ' || price_catalogue() || '; `tracelake prices update` fetches the newest. ' END
    FROM unpriced CROSS JOIN (SELECT count(*) AS total FROM calls WHERE kind <> 'tool')

    UNION ALL
    SELECT
        unnest([
            'tasks_without_cost', 'success_by_status_alone', 'tasks_without_outcome', 'abandoned_tasks',
            'tasks_without_release', 'tasks_without_type', 'tasks_without_time', 'wrong_clock', 'sampled_tasks'
        ]),
        NULL,
        unnest([no_cost, by_status, no_outcome, abandoned, no_release, no_type, no_time, wrong_clock, sampled]),
        unnest([total, successes, total, total, total, total, total, total, total]),
        NULL
    FROM task_counts

    UNION ALL
    SELECT unnest(['unreadable_values', 'dialect']), unnest([NULL, coalesce(dialect, '(none)')]), unnest([unreadable, spans]), total,
        unnest([NULL, CASE WHEN dialect IS NULL THEN 'Plain spans, such as HTTP requests. If model calls are among them, name their attributes under [ingest.attributes].' END])
    FROM recent_spans

    UNION ALL
    SELECT 'response_ids_in_several_traces', example, repeated, total, NULL FROM responses

    UNION ALL
    SELECT 'price_catalogue', price_catalogue(), count(*) FILTER (WHERE price_source = 'catalogue'), count(*), NULL FROM calls WHERE kind <> 'tool'
),

advice (position, level, finding, fix) AS (VALUES
    (1, 'warning', 'rejects',
        'See the `rejects` table; if a flag mends them, run `tracelake ingest --rejects` with it.'),
    (2, 'warning', 'unpriced_model',
        'These calls are missing from every cost. Add a [[price]] for the model, or name a known one under [aliases], and run `tracelake rebuild`.'),
    (3, 'warning', 'calls_without_usage',
        'These calls succeeded but report no tokens, so tokens and cost are too low. Streams often need usage turned on, as with stream_options.include_usage.'),
    (4, 'warning', 'tasks_without_cost',
        'These tasks show no model call, tokens or cost. Instrument the model client, or load logs with --map cost_usd=COLUMN.'),
    (5, 'warning', 'success_by_status_alone',
        'These successes only mean that nothing raised an error. Set tracelake.success on the root span, or send a score named success; list such agents in tasks.scored_agents.'),
    (6, 'note', 'tasks_without_outcome',
        'These tasks are in no success rate until a score named success arrives. Choose the tasks to score at random, or the rate is biased.'),
    (7, 'warning', 'abandoned_tasks',
        'Their root span never came, so they count as failed. If they did not crash, flush the exporter before exit, sample whole traces, or raise tasks.timeout.'),
    (8, 'warning', 'tasks_without_release',
        'Releases cannot be compared. Set the resource attribute service.version, or load logs with --set release=NAME.'),
    (9, 'warning', 'tasks_without_type',
        'A change in the mix of work will look like drift. Set tracelake.task_type on the root span, or load logs with --map task_type=COLUMN.'),
    (10, 'warning', 'tasks_without_time',
        'They are left out whenever --since or --until is given. Load logs with --map start_time=COLUMN or --set start_time=DATE.'),
    (11, 'warning', 'wrong_clock',
        'Some spans are dated more than a day ahead, before 2000, or long before their root. Set the producer''s clock, and check the unit of its timestamps.'),
    (12, 'warning', 'unreadable_values',
        'A token count, cost or outcome had a value that cannot be one, and was left in `attributes`. See the spans whose `warnings` say unreadable_value.'),
    (13, 'warning', 'response_ids_in_several_traces',
        'One reply is counted in each of these traces. If a resumed session logs its history again, or a cache replays replies with their usage, leave those spans out.'),
    (14, 'note', 'sampled_tasks',
        'Each stands for as many tasks as its `weight` says, so counts and totals are estimates. In your own SQL, multiply by it.'),
    (15, 'note', 'price_catalogue',
        'Prices that have changed since then are not in it. `tracelake prices update` fetches the newest.'),
    (16, 'note', 'dialect',
        NULL)
)

SELECT level, finding, subject, sum(count) AS count, CAST(sum(count) AS DOUBLE) / max(total) AS share,
    nullif(concat(max(remark), fix), '') AS fix
FROM findings JOIN advice USING (finding)
WHERE count > 0
GROUP BY position, level, finding, subject, advice.fix
ORDER BY position, 4 DESC, subject
