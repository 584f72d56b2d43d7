-- Closed tasks over time, for the six largest groups. A point stands for the tasks that started from `time` up to
-- `until`. The three ratios are rolling: they also take in the three steps before.

WITH steps AS (
    SELECT {name} AS name, to_unixtime(start_time) / $step AS step,
        whole(sum(weight)) AS tasks,
        tally() AS tally,
        sum(cost_usd * weight) AS usd,
        sum(reasoning_tokens * weight) AS reasoning,
        sum(reasoning_output_tokens * weight) AS output,
        weighted_percentile(duration_ms, weight, 0.95) / 1000 AS p95_seconds
    FROM tasks
    WHERE state <> 'running' AND start_time <= $now
    GROUP BY 1, 2
),

rolling AS (
    SELECT name, step, tasks, usd, p95_seconds,
        sum(reasoning) OVER recent / nullif(sum(output) OVER recent, 0) AS reasoning_ratio,
        sum(tasks) OVER (PARTITION BY name) AS size
    FROM steps
    WINDOW recent AS (PARTITION BY name ORDER BY step RANGE BETWEEN 3 PRECEDING AND CURRENT ROW)
),

rates AS (
    SELECT name AS rated_name, unnest(in_windows(tallies, 4 * $step, $step, to_unixtime($now))) AS figure
    FROM (SELECT name, array_agg(tally) AS tallies FROM steps GROUP BY name)
)

SELECT name,
    CAST(to_timestamp_seconds(step * $step) AS TIMESTAMP WITH TIME ZONE) AS time,
    CAST(to_timestamp_seconds((step + 1) * $step) AS TIMESTAMP WITH TIME ZONE) AS until,
    tasks, usd, p95_seconds, reasoning_ratio,
    figure['rate'] AS success_rate,
    figure['low'] AS low,
    figure['high'] AS high,
    figure['basis'] AS basis,
    figure['judged_by'] AS judged_by,
    figure['usd_per_success'] AS cost_per_success_usd
FROM (SELECT *, dense_rank() OVER (ORDER BY size DESC, name) AS place FROM rolling)
    LEFT JOIN rates ON (name IS NOT DISTINCT FROM rated_name) AND (step + 1) * $step = whole(figure['end_second'])
WHERE place <= 6
ORDER BY place, step
