-- All that `observations.sql` and `costs.sql` read of each task. An hour whose rows here are unchanged is not added up again.
--
-- `spans` and `traits` stand for the task's calls, which change only with those.

SELECT to_unixtime(start_time) / 3600 AS hour,
    trace_id, start_time, agent, dimension, state, error_type, duration_ms, reasoning_tokens, reasoning_output_tokens, weight,
    cost_usd, unpriced_calls, session_id, outcome() AS outcome, spans, traits
FROM tasks
WHERE state <> 'running'
