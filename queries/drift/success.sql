-- The success rate of each series, with any correction by reviews, in its reference period and since.
--
-- `rated` has a row for each series and each task type in it: the series' id, its agent, that type, and its periods.

WITH watched AS (
    SELECT agent, task_type, weight, session_id, start_time, outcome() AS outcome,
        to_unixtime(start_time) / $window_seconds AS window_index
    FROM tasks
    WHERE is_current(outcome())
),

figures AS (
    SELECT id,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time)
            FILTER (WHERE window_index >= reference_start AND window_index < reference_end)) AS before,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE window_index >= onset)) AS after
    FROM rated JOIN watched
        ON (rated.agent IS NOT DISTINCT FROM watched.agent) AND (rated.task_type IS NOT DISTINCT FROM watched.task_type)
    GROUP BY id
)

SELECT id,
    CASE WHEN are_alike(before, after) THEN before['rate'] END AS reference,
    after['rate'] AS current, after['low'] AS low, after['high'] AS high, after['basis'] AS basis
FROM figures
