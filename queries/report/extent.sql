-- When the lake's tasks began and ended, and those that belong to no period because they have no time.

SELECT
    CAST(min(start_time) AS BIGINT) AS first,
    CAST(max(start_time) FILTER (WHERE start_time <= $now) AS BIGINT) AS last,
    count(*) - count(start_time) AS untimed_tasks
FROM tasks
