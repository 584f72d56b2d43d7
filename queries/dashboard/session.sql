-- A page of a session's tasks, in order.

SELECT * FROM tasks WHERE session_id = $id ORDER BY start_time, trace_id LIMIT $limit OFFSET $offset
