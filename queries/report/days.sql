-- Closed tasks and their cost on each local day.

SELECT days.date, days.is_current, days.is_in_month,
    whole(coalesce(sum(tasks), 0)) AS tasks,
    CASE WHEN count(tasks) = 0 THEN 0 ELSE sum(usd) END AS usd
FROM days LEFT JOIN (SELECT day, tasks, usd FROM daily WHERE state <> 'running') AS closed ON closed.day = days.day
GROUP BY days.day, days.date, days.is_current, days.is_in_month
ORDER BY days.day
