-- Each task whose spans are kept, with its conversation as one struct. The views `messages` and `transcripts` take it apart.

SELECT trace_id, conversation_of_spans() AS conversation
FROM task_spans
WHERE trace_id IN (SELECT trace_id FROM tasks)
GROUP BY trace_id
