-- Closed tasks over time, for the six largest groups. A point stands for the tasks that started from `time` up to
-- `until`. The three ratios are rolling: they also take in the three steps before.

WITH steps AS (
    SELECT {name} AS name, to_unixtime(start_time) / $step AS step,
        count(*) AS tasks,
        count(success) AS judged,
        sum(CAST(success AS DOUBLE)) AS successes,
        sum(cost_usd) AS usd,
        sum(judged_usd(cost_usd, success)) AS judged_usd,
        sum(judged_successes(cost_usd, success)) AS judged_successes,
        sum(reasoning_tokens) AS reasoning,
        sum(reasoning_output_tokens) AS output,
        percentile_cont(0.95) WITHIN GROUP (ORDER BY duration_ms) / 1000 AS p95_seconds
    FROM tasks
    WHERE state <> 'running' AND start_time <= $now
    GROUP BY 1, 2
),

rolling AS (
    SELECT name, step, tasks, usd, p95_seconds,
        sum(judged) OVER recent AS judged,
        sum(successes) OVER recent AS successes,
        usd_per_success(sum(judged_usd) OVER recent, sum(judged_successes) OVER recent) AS cost_per_success_usd,
        CAST(sum(reasoning) OVER recent AS DOUBLE) / nullif(sum(output) OVER recent, 0) AS reasoning_ratio,
        sum(tasks) OVER (PARTITION BY name) AS size
    FROM steps
    WINDOW recent AS (PARTITION BY name ORDER BY step RANGE BETWEEN 3 PRECEDING AND CURRENT ROW)
)

SELECT name,
    CAST(to_timestamp_seconds(step * $step) AS TIMESTAMP WITH TIME ZONE) AS time,
    CAST(to_timestamp_seconds((step + 1) * $step) AS TIMESTAMP WITH TIME ZONE) AS until,
    tasks, usd, p95_seconds, reasoning_ratio,
    successes / nullif(judged, 0) AS success_rate,
    wilson_low(successes, judged) AS low,
    wilson_high(successes, judged) AS high,
    cost_per_success_usd
FROM (SELECT *, dense_rank() OVER (ORDER BY size DESC, name) AS place FROM rolling)
WHERE place <= 6
ORDER BY place, step
