-- Closed tasks over time, for the six largest groups. A point stands for the tasks that started from `time` up to
-- `until`. The three ratios are rolling: they also take in the three steps before.

WITH steps AS (
    SELECT {name} AS name, to_unixtime(start_time) / $step AS step,
        whole(sum(weight)) AS tasks,
        sum(weight_of(success, weight)) AS judged,
        sum(CAST(success AS DOUBLE) * weight) AS successes,
        sum(weight_of(success, weight * weight)) AS squares,
        sum(CAST(success AS DOUBLE) * weight * weight) AS success_squares,
        sum(cost_usd * weight) AS usd,
        sum(judged_usd(known_usd(cost_usd, unpriced_calls), success, weight)) AS judged_usd,
        sum(judged_successes(known_usd(cost_usd, unpriced_calls), success, weight)) AS judged_successes,
        sum(reasoning_tokens * weight) AS reasoning,
        sum(reasoning_output_tokens * weight) AS output,
        weighted_percentile(duration_ms, weight, 0.95) / 1000 AS p95_seconds
    FROM tasks
    WHERE state <> 'running' AND start_time <= $now
    GROUP BY 1, 2
),

rolling AS (
    SELECT name, step, tasks, usd, p95_seconds,
        sum(successes) OVER recent / sum(judged) OVER recent AS success_rate,
        tasks_worth(sum(judged) OVER recent, sum(successes) OVER recent, sum(squares) OVER recent, sum(success_squares) OVER recent) AS worth,
        usd_per_success(sum(judged_usd) OVER recent, sum(judged_successes) OVER recent) AS cost_per_success_usd,
        sum(reasoning) OVER recent / nullif(sum(output) OVER recent, 0) AS reasoning_ratio,
        sum(tasks) OVER (PARTITION BY name) AS size
    FROM steps
    WINDOW recent AS (PARTITION BY name ORDER BY step RANGE BETWEEN 3 PRECEDING AND CURRENT ROW)
)

SELECT name,
    CAST(to_timestamp_seconds(step * $step) AS TIMESTAMP WITH TIME ZONE) AS time,
    CAST(to_timestamp_seconds((step + 1) * $step) AS TIMESTAMP WITH TIME ZONE) AS until,
    tasks, usd, p95_seconds, reasoning_ratio,
    success_rate,
    wilson_low(success_rate * worth, worth) AS low,
    wilson_high(success_rate * worth, worth) AS high,
    cost_per_success_usd
FROM (SELECT *, dense_rank() OVER (ORDER BY size DESC, name) AS place FROM rolling)
WHERE place <= 6
ORDER BY place, step
