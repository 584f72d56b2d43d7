-- Tasks by the minute in which they started, and that in which they were last heard from.

SELECT date_trunc('minute', start_time) AS start_time,
    date_trunc('minute', coalesce(end_time, last_active_time, start_time)) AS heard_time,
    count(*) AS received
FROM tasks
GROUP BY ALL
