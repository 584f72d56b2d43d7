-- The sums that the drift test needs, for each series and window.
--
-- A unit is one session's tasks within a window: they resemble each other, so they are not independent evidence.

WITH units AS (
    SELECT agent, task_type, metric, window_index,
        coalesce(max(unit_tasks), sum(weight)) AS n,
        sum(weight - 1) AS unseen,
        sum(value * weight) AS y,
        sum(value * value * weight) AS squares
    FROM observations
    -- Runaways are added up from `costs.sql`, since their cap is fitted to all the windows.
    WHERE metric <> 'runaway_rate'
    GROUP BY agent, task_type, metric, window_index, unit
)

SELECT agent, task_type, metric, window_index,
    sum(n) AS tasks,
    sum(unseen) AS unseen,
    sum(y) AS sum,
    sum(squares) AS sum_of_squares,
    sum(n * n) AS unit_nn,
    sum(n * y) AS unit_ny,
    sum(y * y) AS unit_yy
FROM units
GROUP BY agent, task_type, metric, window_index
