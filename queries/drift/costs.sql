-- Each window's costs in bins about 10% wide, from which the runaway rate can be added up above any cap.
--
-- Within a unit the dearest task comes first. So over the bins above a cap, `unit_yy` adds up to the square of the
-- weight of the unit's tasks in them.

WITH priced AS (
    SELECT agent, task_type, weight, window_index, unit, CAST(ceil(10 * ln(cost_usd + 1e-6)) AS BIGINT) AS bin
    FROM inputs
    WHERE cost_usd IS NOT NULL
),

in_units AS (
    SELECT *,
        sum(weight) OVER (unit_order ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS unit_weight,
        sum(weight) OVER (unit_order ROWS UNBOUNDED PRECEDING) AS weight_so_far
    FROM priced
    WINDOW unit_order AS (PARTITION BY agent, task_type, window_index, unit ORDER BY bin DESC)
)

SELECT agent, task_type, window_index, bin,
    sum(weight) AS tasks,
    sum(unit_weight * weight) AS unit_ny,
    sum(weight * (2 * weight_so_far - weight)) AS unit_yy
FROM in_units
GROUP BY ALL
