-- Tasks added up by local day and by what they have in common. The report's other queries read it as `daily`.
--
-- `days` has each local day's number, date and period, and step_of() gives the number of the day that a time is in.

WITH sums AS (
    SELECT step_of(CAST(start_time AS BIGINT)) AS day, agent, task_type, release, state, success_source,
        sum(weight) AS tasks,
        sum(cost_usd * weight) AS usd,
        tally() AS tally,
        sum(subagent_cost_usd * weight) AS subagent_usd,
        sum(unpriced_calls * weight) AS unpriced_calls,
        sum(CAST(cost_usd IS NULL OR unpriced_calls > 0 AS DOUBLE) * weight) AS unpriced_tasks
    FROM tasks
    GROUP BY ALL
)

SELECT * FROM sums JOIN days USING (day)
