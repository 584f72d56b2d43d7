-- Failed tasks in groups that failed the same way, with their cost, their trend and examples.
--
-- A group's tasks share an agent, the step that failed first, its error, any loop and the judge's category. `tasks` counts
-- the known failures. `estimated_tasks` and `cost_usd` also allow for the tasks that no judge saw. `earlier_rate` and
-- `later_rate` are the group's share of its agent's tasks in each half of the time covered, and `trend` is rising or
-- falling if they differ beyond chance. `tracelake job failure_cases --param group=GROUP` exports a group's tasks.
--
-- param limit integer = 50: the most groups to list

WITH extent AS (
    SELECT min(to_unixtime(start_time)) / 2.0 + max(to_unixtime(start_time)) / 2.0 AS middle FROM tasks WHERE start_time <= now()
),

traffic AS (
    SELECT agent AS its_agent,
        sum(weight) FILTER (WHERE to_unixtime(start_time) < middle) AS earlier_tasks,
        sum(weight) FILTER (WHERE to_unixtime(start_time) >= middle) AS later_tasks
    FROM extent CROSS JOIN tasks
    WHERE state <> 'running'
    GROUP BY agent
),

groups AS (
    SELECT {by} failure_group, agent, failing_step, step_error_type, error_template, looped_tools, category,
        sum(weight) AS tasks,
        sum(weight * stands_for) AS estimated_tasks,
        sum(cost_usd * weight * stands_for) AS cost_usd,
        coalesce(sum(weight * stands_for) FILTER (WHERE to_unixtime(start_time) < middle), 0) AS earlier,
        coalesce(sum(weight * stands_for) FILTER (WHERE to_unixtime(start_time) >= middle), 0) AS later,
        sum(power(weight * stands_for, 2)) AS variance,
        min(start_time) AS first_seen,
        max(start_time) AS last_seen,
        array_to_string(array_slice(array_agg(trace_id ORDER BY start_time DESC, trace_id), 1, 3), ' ') AS examples
    FROM extent CROSS JOIN failed_tasks
    GROUP BY ALL
),

tested AS (
    SELECT *, (later * earlier_tasks - earlier * later_tasks) / sqrt(variance * earlier_tasks * later_tasks) AS deviations
    FROM groups JOIN traffic ON agent IS NOT DISTINCT FROM its_agent
)

SELECT {by} failure_group AS "group", agent, failing_step, step_error_type AS error_type, error_template, looped_tools, category,
    whole(tasks) AS tasks, whole(estimated_tasks) AS estimated_tasks, cost_usd,
    earlier / earlier_tasks AS earlier_rate, later / later_tasks AS later_rate,
    CASE WHEN deviations > 3 THEN 'rising' WHEN deviations < -3 THEN 'falling' WHEN deviations IS NOT NULL THEN 'level' END AS trend,
    first_seen, last_seen, examples
FROM tested
ORDER BY estimated_tasks DESC, {by} "group"
LIMIT $limit
