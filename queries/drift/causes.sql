-- For each drifting series, its sums before and since the onset, by each value of each dimension.
--
-- `drifting` has a row for each series and each task type in it: the series' id,
-- the metrics that give its values and its denominator, and its periods.

WITH compared AS (
    SELECT id,
        window_index >= onset AS is_after,
        CAST(observations.metric = denominator AS DOUBLE) * weight AS tasks,
        CASE WHEN observations.metric = drifting.metric THEN value * weight ELSE 0.0 END AS amount,
        unnest(['release', 'model', 'environment', 'user_id']) AS dimension,
        unnest([release, model, environment, user_id]) AS name
    FROM observations JOIN drifting
        ON (observations.agent IS NOT DISTINCT FROM drifting.agent) AND (observations.task_type IS NOT DISTINCT FROM drifting.task_type)
    WHERE observations.metric IN (drifting.metric, denominator)
        AND (window_index >= onset OR (window_index >= reference_start AND window_index < reference_end))
),

sums AS (
    SELECT id, dimension, coalesce(name, '(unknown)') AS name,
        coalesce(sum(tasks) FILTER (WHERE NOT is_after), 0.0) AS tasks_before,
        coalesce(sum(amount) FILTER (WHERE NOT is_after), 0.0) AS sum_before,
        coalesce(sum(tasks) FILTER (WHERE is_after), 0.0) AS tasks_after,
        coalesce(sum(amount) FILTER (WHERE is_after), 0.0) AS sum_after
    FROM compared
    GROUP BY ALL
),

-- By share rather than count, so that a value that is new since the onset is not lost among the old ones.
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY id, dimension ORDER BY share DESC, name) AS place
    FROM (
        SELECT *,
            tasks_before / sum(tasks_before) OVER (PARTITION BY id, dimension) + tasks_after / sum(tasks_after) OVER (PARTITION BY id, dimension) AS share
        FROM sums
    )
)

SELECT id, dimension, CASE WHEN place <= 10 THEN name END AS name,
    sum(tasks_before) AS tasks_before,
    sum(sum_before) AS sum_before,
    sum(tasks_after) AS tasks_after,
    sum(sum_after) AS sum_after
FROM ranked
GROUP BY ALL
ORDER BY id, dimension, name
