-- What the agents' own users say: how often they rate a task, and how often they complain.
--
-- Users choose what to rate, and mostly complain, so none of this is a success rate. `complaint_rate` is complaints over
-- all closed tasks, and `positive_share` is praise over what was rated. Feedback on a session counts for its last task.
-- Intervals allow for the tasks of one session resembling each other.
--
-- param name text: only this score
-- param threshold number = 0.5: the least value that is no complaint

WITH said AS (
    SELECT trace_id, name, CAST(min(value) < $threshold AS DOUBLE) AS complains
    FROM latest_scores
    WHERE judge = 'user' AND value IS NOT NULL AND ($name IS NULL OR name = $name)
    GROUP BY ALL
),

units AS (
    SELECT {by} names.name, coalesce(session_id, tasks.trace_id) AS unit,
        sum(weight) AS tasks,
        coalesce(sum(weight_of(complains, weight)), 0) AS rated,
        coalesce(sum(complains * weight), 0) AS complaints
    FROM (SELECT DISTINCT name FROM said) AS names CROSS JOIN tasks
        LEFT JOIN said ON said.trace_id = tasks.trace_id AND said.name = names.name
    WHERE state <> 'running'
    GROUP BY ALL
)

SELECT {by} name,
    whole(sum(tasks)) AS tasks,
    whole(sum(rated)) AS rated,
    whole(sum(complaints)) AS complaints,
    sum(complaints) / sum(tasks) AS complaint_rate,
    rate_low(complaints, tasks) AS low,
    rate_high(complaints, tasks) AS high,
    1 - sum(complaints) / nullif(sum(rated), 0) AS positive_share
FROM units
GROUP BY ALL
ORDER BY {by} name
