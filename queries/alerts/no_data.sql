-- How long it is since a task was last heard from, against the longest lull in the day before that.

WITH minutes AS (
    SELECT to_unixtime(heard_time) / 60 AS minute, sum(received) AS tasks
    FROM activity_minutes
    WHERE start_time <= $now + INTERVAL '1 hour'
    GROUP BY ALL
),

lulls AS (
    SELECT minute, tasks, minute - lag(minute) OVER (ORDER BY minute) AS lull, max(minute) OVER () AS newest
    FROM minutes
)

SELECT to_unixtime($now) / 60 - newest AS silent_minutes, max(lull) AS longest_lull_minutes, sum(tasks) AS usual_tasks
FROM lulls
WHERE minute - lull >= newest - 1440
GROUP BY newest
