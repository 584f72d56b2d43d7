-- Each task whose spans are kept, with its conversation as one struct. The views `messages` and `transcripts` take it apart.

SELECT trace_id, conversation(spans) AS conversation
FROM (
    SELECT trace_id,
        array_agg(named_struct(
            'span_id', span_id, 'parent_span_id', parent_span_id, 'name', name, 'kind', kind,
            'start_time', start_time, 'status', status, 'status_message', status_message, 'error_type', error_type,
            'tool', tool, 'response_id', response_id, 'input', input, 'output', output,
            'content', content, 'events', events
        )) AS spans
    FROM task_spans
    WHERE trace_id IN (SELECT trace_id FROM tasks)
    GROUP BY trace_id
)
