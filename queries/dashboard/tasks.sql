-- A page of 50 tasks, and one more if there is another page.

SELECT trace_id, start_time, agent, task_type, release, user_id, state, success, error_type, llm_calls, tool_calls,
    duration_ms, cost_usd, unpriced_calls
FROM tasks
ORDER BY {order} NULLS LAST, trace_id
LIMIT 51 OFFSET {offset}
