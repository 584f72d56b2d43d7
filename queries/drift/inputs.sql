-- All that the other drift queries read of each task, as `inputs`. An hour whose rows here are unchanged is not added up again.
--
-- `spans` and `traits` stand for the task's calls, which change only with those.

SELECT to_unixtime(start_time) / 3600 AS hour,
    to_unixtime(start_time) / $window_seconds AS window_index,
    trace_id, agent, task_type, state, error_type, duration_ms, reasoning_tokens, reasoning_output_tokens, weight,
    known_usd(cost_usd, unpriced_calls) AS cost_usd,
    coalesce(session_id, trace_id) AS unit,
    outcome() AS outcome,
    spans, traits
FROM tasks
WHERE state <> 'running' AND start_time IS NOT NULL
