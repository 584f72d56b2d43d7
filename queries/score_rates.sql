-- The rate of hallucination, safety or any other score, apart for each method and judge.
--
-- Different rubrics and judges measure different things, so they are never pooled. Only each judge's latest random score
-- of a task or span counts; the job `feedback` has the users' own. `rate` is the share of values at or above the
-- threshold; where scores have only a label, there is a row for each label with its share. Intervals allow for the
-- scores of one session resembling each other.
--
-- param name text: only this score
-- param threshold number = 0.5: the least value that counts as a hit

WITH judged AS (
    SELECT {by} trace_id, coalesce(tasks.session_id, trace_id) AS unit, name, method, judge, own.model AS judge_model, rubric_version,
        value, CASE WHEN value IS NULL THEN label END AS own_label,
        -- Where some tasks had a greater chance of a score than others, they count for less.
        weight * min(coalesce(share, 1)) OVER (PARTITION BY name, method, judge, own.model, rubric_version) / coalesce(share, 1) AS weight,
        dense_rank() OVER (ORDER BY {by} name, method, judge, own.model, rubric_version, value IS NULL) AS series
    FROM latest_scores AS own JOIN tasks USING (trace_id)
    WHERE ($name IS NULL OR name = $name) AND (value IS NOT NULL OR label IS NOT NULL) AND sample = 'random'
),

per_task AS (
    SELECT {by} name, method, judge, judge_model, rubric_version, label, unit, trace_id,
        max(weight) AS weight,
        sum(weight) AS scores,
        sum(CASE WHEN value >= $threshold OR own_label = label THEN weight ELSE 0 END) AS hits,
        sum(value * weight) AS total
    FROM judged JOIN (SELECT DISTINCT series, own_label AS label FROM judged) AS labels USING (series)
    GROUP BY ALL
),

per_unit AS (
    SELECT {by} name, method, judge, judge_model, rubric_version, label, unit,
        sum(weight) AS weight, sum(scores) AS scores, sum(hits) AS hits, sum(total) AS total
    FROM per_task
    GROUP BY ALL
)

SELECT {by} name, method, judge, label,
    whole(sum(weight)) AS tasks,
    whole(sum(scores)) AS scores,
    whole(sum(hits)) AS hits,
    sum(hits) / sum(scores) AS rate,
    rate_low(hits, scores) AS low,
    rate_high(hits, scores) AS high,
    sum(total) / sum(scores) AS mean,
    judge_model, rubric_version
FROM per_unit
GROUP BY ALL
ORDER BY {by} name, method, judge, judge_model, rubric_version, label
