-- The tasks of the agent in question, and which arm each is in. The other canary queries read it as `arms`.
--
-- `arm` and `unit_key` are the columns of `tasks` that the user chose.

SELECT *, arm = $candidate AS is_candidate, arm IN ($baseline, $candidate) AS is_compared
FROM tasks
WHERE ($agent IS NULL OR agent = $agent)
    -- A task from a wrong clock would stretch the rollout over years.
    AND coalesce(start_time < $cutoff, true)
