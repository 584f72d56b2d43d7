-- The rate of hallucination, safety or any other score, apart for each method and judge.
--
-- Different rubrics and judges measure different things, so they are never pooled. Only each judge's latest score of a
-- task or span counts. `rate` is the share of values at or above the threshold; where scores have only a label, there
-- is a row for each label with its share. Intervals allow for the scores of one task resembling each other.
--
-- param name text: only this score
-- param threshold number = 0.5: the least value that counts as a hit

WITH judged AS (
    SELECT {by} trace_id, weight, name, method, judge, value, CASE WHEN value IS NULL THEN label END AS own_label,
        dense_rank() OVER (ORDER BY {by} name, method, judge, value IS NULL) AS series
    FROM latest_scores JOIN tasks USING (trace_id)
    WHERE ($name IS NULL OR name = $name) AND (value IS NOT NULL OR label IS NOT NULL)
),

per_task AS (
    SELECT {by} name, method, judge, label, trace_id, weight,
        sum(weight) AS scores,
        sum(CASE WHEN value >= $threshold OR own_label = label THEN weight ELSE 0 END) AS hits,
        sum(value * weight) AS total
    FROM judged JOIN (SELECT DISTINCT series, own_label AS label FROM judged) AS labels USING (series)
    GROUP BY ALL
)

SELECT {by} name, method, judge, label,
    whole(sum(weight)) AS tasks,
    whole(sum(scores)) AS scores,
    whole(sum(hits)) AS hits,
    sum(hits) / sum(scores) AS rate,
    rate_low(hits, scores) AS low,
    rate_high(hits, scores) AS high,
    sum(total) / sum(scores) AS mean
FROM per_task
GROUP BY ALL
ORDER BY {by} name, method, judge, label
