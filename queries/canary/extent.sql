-- When each arm of each agent ran, in every five minutes of a stretch of time.

SELECT arm, agent, to_unixtime(start_time) / 300 AS slot,
    count(*) AS tasks, min(start_time) AS first_start, max(start_time) AS last_start
FROM arms
WHERE start_time >= $from AND start_time < $to OR start_time IS NULL AND $takes_untimed
GROUP BY ALL
