-- When each arm ran, on each day of a stretch of time.

SELECT arm, to_unixtime(start_time) / 86400 AS day, count(*) AS tasks, min(start_time) AS first_start, max(start_time) AS last_start
FROM arms
WHERE start_time >= $from AND start_time < $to OR start_time IS NULL AND $takes_untimed
GROUP BY ALL
