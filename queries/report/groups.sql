-- Each agent's task types in both periods: the groups whose shares make the task mix.

SELECT agent, task_type, is_current, sum(tasks) AS tasks, sum(usd) AS usd
FROM daily
WHERE is_current IS NOT NULL AND state <> 'running'
GROUP BY ALL
