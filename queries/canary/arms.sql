-- The tasks of the agent in question, and which arm each is in. The other canary queries read it as `arms`.
--
-- `arm` and `unit_key` are the columns of `tasks` that the user chose.

SELECT arm, arm = $candidate AS is_candidate, arm IN ($baseline, $candidate) AS is_compared,
    unit_key, trace_id, agent, task_type, start_time, duration_ms, state, error_type, tool_errors, session_id,
    outcome() AS outcome,
    coalesce(verdict_by, CASE WHEN verdict IS NULL AND reported_success IS NOT NULL THEN 'field' END, '') AS labelled_by,
    -- A judge that draws by a share is as quick with failures as with successes, so nothing need wait for it.
    CASE WHEN verdict_share IS NULL THEN CAST(labelled_time AS BIGINT) - CAST(start_time AS BIGINT) END / 1000.0 AS label_delay_ms,
    cost_usd, unpriced_calls, reasoning_tokens, reasoning_output_tokens, weight
FROM tasks
WHERE ($agent IS NULL OR agent = $agent)
    -- A task from a wrong clock would stretch the rollout over years.
    AND (start_time < $cutoff OR start_time IS NULL)
