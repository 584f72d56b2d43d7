-- Each message of each task, once and in order. `kind` is text, reasoning, tool_call, tool_result or error.

SELECT trace_id,
    message['span_id'] AS span_id,
    message['position'] AS position,
    message['role'] AS role,
    message['text'] AS text,
    message['kind'] AS kind,
    message['in_subagent'] AS in_subagent
FROM (SELECT trace_id, unnest(conversation['messages']) AS message FROM conversations)
