-- The success rate of each series, with any correction by reviews, in its reference period and since.
--
-- `rated` has a row for each series: its id, its agent and task type, and its periods.

WITH watched AS (
    SELECT agent, task_type, weight, session_id, start_time, outcome() AS outcome,
        to_unixtime(start_time) / $window_seconds AS window_index
    FROM tasks
    WHERE is_current(outcome())
),

types AS (
    SELECT agent AS type_agent, task_type AS own_type,
        unnest(CASE WHEN count < $least_tasks THEN [task_type, '(rare types)'] ELSE [task_type] END) AS series_type
    FROM (SELECT agent, task_type, count(*) AS count FROM tasks WHERE state <> 'running' AND start_time IS NOT NULL GROUP BY ALL)
),

members AS (
    SELECT id, type_agent, own_type, onset, reference_start, reference_end
    FROM rated JOIN types ON (agent IS NOT DISTINCT FROM type_agent) AND (task_type IS NOT DISTINCT FROM series_type)
),

figures AS (
    SELECT id,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time)
            FILTER (WHERE window_index >= reference_start AND window_index < reference_end)) AS before,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE window_index >= onset)) AS after
    FROM members JOIN watched ON (agent IS NOT DISTINCT FROM type_agent) AND (task_type IS NOT DISTINCT FROM own_type)
    GROUP BY id
)

SELECT id,
    CASE WHEN are_alike(before, after) THEN before['rate'] END AS reference,
    after['rate'] AS current, after['low'] AS low, after['high'] AS high, after['basis'] AS basis
FROM figures
