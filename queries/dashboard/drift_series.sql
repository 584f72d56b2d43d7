-- One series that drift watches: a rate, or the geometric mean of an amount.

WITH inputs AS (
{inputs}
),

day_shares AS (
{day_shares}
),

sampled AS (
{sampled}
),

observations AS (
{observations}
),

steps AS (
    SELECT window_index * $window_seconds / $step AS step,
        sum(weight) FILTER (WHERE metric = $denominator) AS tasks,
        coalesce(sum(value * weight) FILTER (WHERE metric = $metric), 0) AS total,
        success_of(
            tally_of(outcome, weight, unit, NULL, to_timestamp_seconds(window_index * $window_seconds))
                FILTER (WHERE $metric = 'success_rate' AND metric = 'tasks' AND is_current(outcome))
        )['rate'] AS success_rate
    FROM observations
    WHERE (task_type IS NOT DISTINCT FROM $task_type) OR $task_type = '(all types)' AND (task_type IS DISTINCT FROM '(rare types)')
    GROUP BY 1
)

SELECT CAST(to_timestamp_seconds(step * $step) AS TIMESTAMP WITH TIME ZONE) AS time,
    CAST(to_timestamp_seconds((step + 1) * $step) AS TIMESTAMP WITH TIME ZONE) AS until,
    whole(tasks) AS tasks,
    CASE WHEN $is_amount THEN exp(total / tasks) ELSE coalesce(success_rate, total / tasks) END AS value
FROM steps
WHERE tasks > 0
ORDER BY step
