-- What each agent spent on tasks that failed, estimated as the success rate is. `tasks` holds only this period here.

SELECT 'failed_work' AS kind, agent, CAST(NULL AS VARCHAR) AS subject, whole(greatest(sum(failure * weight), 0)) AS tasks,
    sum(failure * cost_usd * weight) AS usd, CAST(NULL AS DOUBLE) AS share
FROM (SELECT *, coalesce(1 - estimate, CAST(success IS FALSE AS DOUBLE)) AS failure FROM outcomes)
WHERE state <> 'running'
GROUP BY agent
