-- How well each model or rule agrees with people, with Cohen's kappa.
--
-- A pair is the latest random score of a person and of another judge, under one name, for the same task or span. Values are
-- compared by their side of the threshold, and otherwise labels are. Kappa is agreement beyond what the two judges'
-- own rates would give by chance: 1 is perfect and 0 is chance. Its interval is that of the agreement, rescaled. The review
-- queue draws more of the tasks that the judge is less sure on, so agreement on all traffic may be higher.
--
-- param name text: only this score
-- param threshold number = 0.5: the least value that counts as a pass

WITH scored AS (
    SELECT trace_id, coalesce(span_id, response_id, '') AS subject, name, method, judge, value >= $threshold AS passes, label,
        model AS judge_model, rubric_version
    FROM latest_scores
    WHERE ($name IS NULL OR name = $name) AND sample = 'random'
),

pairs AS (
    SELECT theirs.trace_id, theirs.name, theirs.judge, theirs.method, human.method AS human_method, theirs.judge_model, theirs.rubric_version,
        theirs.passes AND NOT human.passes AS is_false_pass,
        human.passes AND NOT theirs.passes AS is_false_fail,
        CASE WHEN (theirs.passes = human.passes) IS NULL THEN lower(theirs.label) ELSE CAST(theirs.passes AS VARCHAR) END AS said,
        CASE WHEN (theirs.passes = human.passes) IS NULL THEN lower(human.label) ELSE CAST(human.passes AS VARCHAR) END AS truth
    FROM scored AS theirs JOIN scored AS human
        ON human.trace_id = theirs.trace_id AND human.subject = theirs.subject AND human.name = theirs.name
    WHERE human.judge = 'human' AND theirs.judge IS DISTINCT FROM 'human'
),

comparable AS (
    SELECT {by} pairs.*, weight, dense_rank() OVER (ORDER BY {by} name, judge, method, human_method, judge_model, rubric_version) AS series
    FROM pairs JOIN tasks USING (trace_id)
    WHERE said IS NOT NULL AND truth IS NOT NULL
),

-- Summed over a series' pairs, `alike` is the number of pairs squared times the agreement by chance.
per_task AS (
    SELECT {by} name, judge, method, human_method, judge_model, rubric_version, trace_id,
        sum(weight) AS pairs,
        sum(CAST(said = truth AS DOUBLE) * weight) AS agreed,
        sum(CAST(is_false_pass AS DOUBLE) * weight) AS false_passes,
        sum(CAST(is_false_fail AS DOUBLE) * weight) AS false_fails,
        sum(coalesce(times_true, 0) * weight) AS alike
    FROM comparable LEFT JOIN (SELECT series, truth AS said, sum(weight) AS times_true FROM comparable GROUP BY ALL) AS people
        USING (series, said)
    GROUP BY ALL
),

rates AS (
    SELECT {by} name, judge, method, human_method,
        whole(sum(pairs)) AS pairs,
        whole(sum(false_passes)) AS false_passes,
        whole(sum(false_fails)) AS false_fails,
        sum(agreed) / whole(sum(pairs)) AS agreement,
        rate_low(agreed, pairs) AS low,
        rate_high(agreed, pairs) AS high,
        sum(alike) / sum(pairs) / whole(sum(pairs)) AS by_chance,
        judge_model, rubric_version
    FROM per_task
    GROUP BY ALL
)

SELECT * EXCEPT (judge_model, rubric_version),
    (agreement - by_chance) / nullif(1 - by_chance, 0) AS kappa,
    CASE WHEN by_chance < 1 THEN greatest((low - by_chance) / (1 - by_chance), -1) END AS kappa_low,
    (high - by_chance) / nullif(1 - by_chance, 0) AS kappa_high,
    judge_model, rubric_version
FROM rates
ORDER BY {by} name, judge, method, human_method, judge_model, rubric_version
