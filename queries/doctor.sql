-- How far the numbers can be trusted, and what would mend each weakness.
--
-- `share` is `count` over the tasks, model calls, spans or rejects that were looked at.

WITH model_calls AS (
    SELECT *, input_tokens IS NOT NULL OR output_tokens IS NOT NULL AS has_usage, count(*) OVER () AS total
    FROM calls
    WHERE kind <> 'tool'
),

recent_spans AS (
    SELECT *, count(*) OVER () AS total
    FROM (SELECT dialect, kind, warnings, start_time FROM spans)
    WHERE coalesce(start_time >= $since, $since IS NULL) AND coalesce(start_time < $until, $until IS NULL)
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
        count(*) FILTER (WHERE success IS NULL AND state <> 'running') AS no_outcome
    FROM tasks
),

findings (position, level, finding, subject, count, total, fix) AS (
    SELECT 1, 'warning', 'rejects', cause, count(*), sum(count(*)) OVER (),
        'For example: ' || min(reason) || '. See the `rejects` table; if a flag mends them, run `tracelake ingest --rejects` with it.'
    FROM rejects
    WHERE coalesce(received_at >= $since, true) AND coalesce(received_at < $until, true)
    GROUP BY cause

    UNION ALL
    SELECT 2, 'warning', 'unpriced_model', coalesce(model, '(no model named)'), count(*), max(total),
        'These calls are missing from every cost. Add a [[price]] for the model, or name a known one under [aliases], and run `tracelake rebuild`.'
    FROM model_calls
    WHERE price_source = 'unpriced' AND has_usage
    GROUP BY model

    UNION ALL
    SELECT 3, 'warning', 'calls_without_usage', coalesce(model, '(no model named)'), count(*), max(total),
        'These calls succeeded but report no tokens, so tokens and cost are too low. Streams often need usage turned on, as with stream_options.include_usage.'
    FROM model_calls
    WHERE price_source = 'unpriced' AND NOT has_usage
    GROUP BY model

    UNION ALL
    SELECT 4, 'warning', 'tasks_without_cost', NULL, no_cost, total,
        'These tasks show no model call, tokens or cost. Instrument the model client, or load logs with --map cost_usd=COLUMN.'
    FROM task_counts

    UNION ALL
    SELECT 5, 'warning', 'success_by_status_alone', NULL, by_status, successes,
        'These successes only mean that nothing raised an error. Set tracelake.success on the root span, or send a score named success; list such agents in tasks.scored_agents.'
    FROM task_counts

    UNION ALL
    SELECT 6, 'note', 'tasks_without_outcome', NULL, no_outcome, total,
        'These tasks are in no success rate until a score named success arrives. Choose the tasks to score at random, or the rate is biased.'
    FROM task_counts

    UNION ALL
    SELECT 7, 'warning', 'abandoned_tasks', NULL, abandoned, total,
        'Their root span never came, so they count as failed. If they did not crash, flush the exporter before exit, sample whole traces, or raise tasks.timeout.'
    FROM task_counts

    UNION ALL
    SELECT 8, 'warning', 'tasks_without_release', NULL, no_release, total,
        'Releases cannot be compared. Set the resource attribute service.version, or load logs with --set release=NAME.'
    FROM task_counts

    UNION ALL
    SELECT 9, 'warning', 'tasks_without_type', NULL, no_type, total,
        'A change in the mix of work will look like drift. Set tracelake.task_type on the root span, or load logs with --map task_type=COLUMN.'
    FROM task_counts

    UNION ALL
    SELECT 10, 'warning', 'tasks_without_time', NULL, no_time, total,
        'They are left out whenever --since or --until is given. Load logs with --map start_time=COLUMN or --set start_time=DATE.'
    FROM task_counts

    UNION ALL
    SELECT 11, 'warning', 'wrong_clock', NULL, wrong_clock, total,
        'Some spans are dated more than a day ahead, or long before their root. Set the producer''s clock, and check the unit of its timestamps.'
    FROM task_counts

    UNION ALL
    SELECT 12, 'warning', 'unreadable_values', NULL, count(*), max(total),
        'A token count, cost or outcome had a value that cannot be one, and was left in `attributes`. See the spans whose `warnings` say unreadable_value.'
    FROM recent_spans
    WHERE warnings LIKE '%unreadable_value%'

    UNION ALL
    SELECT 13, 'note', 'dialect', coalesce(dialect, '(none)'), count(*), max(total),
        CASE WHEN dialect IS NULL THEN 'Plain spans, such as HTTP requests. If model calls are among them, name their attributes under [ingest.attributes].' END
    FROM recent_spans
    GROUP BY dialect
)

SELECT level, finding, subject, count, CAST(count AS DOUBLE) / total AS share, fix
FROM findings
WHERE count > 0
ORDER BY position, count DESC, subject
