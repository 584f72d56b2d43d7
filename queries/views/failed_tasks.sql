-- Each task that is known to have failed, with its signature: what it has in common with tasks that failed the same way.
--
-- `failing_step` is the tool, model or span whose error ended first. `error_template` is that error's message, with its
-- numbers, ids and quotations taken out. `failure_group` is the same for the same agent, step, error, loop and category.
-- Where only some tasks have a label, one that a label failed `stands_for` others too. If its own `success` field or its user
-- failed it too, it stands only for itself, since the unlabelled tasks like it have rows of their own.

WITH lines AS (
    SELECT era_of(outcome()) AS line_era, line_of(tally()) AS line FROM tasks GROUP BY 1
),

first_errors AS (
    SELECT trace_id AS erring_trace,
        first_value(
            named_struct('step', coalesce(tool, CASE WHEN kind = 'llm' THEN model END, name), 'type', error_type, 'message', left(status_message, 300))
            ORDER BY end_time, start_time DESC, span_id
        ) AS error
    FROM task_spans
    WHERE status = 'error' AND trace_id IN (SELECT trace_id FROM tasks WHERE NOT success)
    GROUP BY trace_id
),

described AS (
    SELECT tasks.*,
        CASE
            WHEN NOT feedback THEN 1.0
            WHEN NOT reported_success AND stands_for(field_outcome(), line) IS NULL THEN 1.0
            ELSE coalesce(stands_for(outcome(), line), 1.0)
        END AS stands_for,
        error['step'] AS failing_step,
        coalesce(error['type'], error_type, CASE WHEN state = 'abandoned' THEN '(abandoned)' END) AS step_error_type,
        -- An HTTP status is kept, since it says what went wrong.
        left(regexp_replace(regexp_replace(regexp_replace(split_part(error['message'], chr(10), 1),
            '"[^"]*"|\B''[^'']*''|`[^`]*`|\S+(://|@)\S+', '…', 'g'),
            '((?i:http|status|code|error)[ :=]*[45]\d\d\b)|[\w.-]*\d([\w.-]*\w)?', '${1}#', 'g'),
            '(\d)#', '${1}', 'g'), 120) AS error_template
    FROM lines RIGHT JOIN tasks ON line_era = era_of(outcome()) LEFT JOIN first_errors ON erring_trace = trace_id
    WHERE NOT success
)

SELECT *,
    lpad(to_hex(whole(floor(4294967296 * hash_share(
        concat(agent, '|', failing_step, '|', step_error_type, '|', error_template, '|', looped_tools, '|', category)
    )))), 8, '0') AS failure_group
FROM described
