-- What tasks that looped cost beyond the other tasks of their type. `tasks` holds only this period here.

WITH sums AS (
    SELECT agent, task_type, looped_tools, sum(weight) AS tasks, sum(cost_usd * weight) AS usd
    FROM tasks
    WHERE state <> 'running' AND known_usd(cost_usd, unpriced_calls) IS NOT NULL
    GROUP BY ALL
),

compared AS (
    SELECT *, max(CASE WHEN looped_tools IS NULL THEN usd / tasks END) OVER (PARTITION BY agent, task_type) AS usual_usd FROM sums
)

SELECT 'loops' AS kind, agent, looped_tools AS subject, whole(sum(tasks)) AS tasks, sum(usd - tasks * usual_usd) AS usd,
    CAST(NULL AS DOUBLE) AS share
FROM compared
WHERE looped_tools IS NOT NULL AND usual_usd IS NOT NULL
GROUP BY agent, looped_tools
