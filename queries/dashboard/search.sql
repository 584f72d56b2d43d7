-- The tasks whose page shows some words. A span that starts after $spans_until is taken to be of a later task.

SELECT trace_id
FROM task_spans
WHERE (start_time < $spans_until OR start_time IS NULL)
    AND (mentions(input, $words) OR mentions(output, $words) OR mentions(content, $words) OR mentions(events, $words)
        OR mentions(attributes, $words) OR mentions(resource, $words) OR mentions(status_message, $words)
        OR mentions(concat_ws(' ', trace_id, span_id, name, error_type, agent, release, task_type, task_key, environment,
            session_id, user_id, model, tool), $words))

UNION ALL
SELECT trace_id FROM all_scores WHERE mentions(comment, $words) OR mentions(concat_ws(' ', name, label), $words)
