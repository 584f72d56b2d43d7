-- The aggregate that reads a task's conversation from its rows of `spans`, as one struct.
CREATE MACRO conversation_of_spans() AS conversation(array_agg(named_struct(
    'span_id', span_id, 'parent_span_id', parent_span_id, 'name', name, 'kind', kind,
    'start_time', start_time, 'end_time', end_time,
    'status', status, 'status_message', status_message, 'error_type', error_type,
    'tool', tool, 'response_id', response_id, 'input', input, 'output', output,
    'content', content, 'events', events
)));
