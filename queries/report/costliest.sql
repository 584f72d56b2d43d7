-- The ten costliest tasks. `tasks` holds only this period here.

SELECT trace_id, agent, task_type, llm_calls, cost_usd AS usd,
    CASE WHEN success AND success_source = 'status' THEN 'finished' WHEN success THEN 'succeeded' WHEN state = 'abandoned' THEN 'abandoned' WHEN NOT success THEN 'failed' END AS outcome
FROM tasks
WHERE state <> 'running' AND cost_usd > 0
ORDER BY cost_usd DESC, trace_id
LIMIT 10
