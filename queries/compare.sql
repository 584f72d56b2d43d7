-- Two releases, models or environments on the same task keys, and whether they differ beyond noise.
--
-- Each key that both ran gives one pair: the two sides' means over their trials of it. `difference` is the candidate's
-- less the baseline's. Success has McNemar's test with a continuity correction, extended to several trials a key, and
-- the interval that agrees with that test. Cost and duration have the paired t-test, on five pairs or more. Each row is
-- its own test at 5%, so among many groups some will differ by chance. Outcomes on different bases make no pair.
--
-- param baseline text required: the value of the column on one side
-- param candidate text required: its value on the other
-- param column column = release: what tells the sides apart, such as model or environment

WITH sides AS (
    SELECT {by} CASE WHEN CAST({column} AS VARCHAR) IN ($baseline, $candidate) THEN task_key END AS pair,
        CASE CAST({column} AS VARCHAR) WHEN $candidate THEN true WHEN $baseline THEN false END AS is_candidate, weight,
        unnest([1, 2, 3]) AS position,
        unnest([estimate, known_usd(cost_usd, unpriced_calls), duration_ms]) AS value,
        unnest([concat(basis, judges_of(outcome())), '', '']) AS rests_on
    FROM outcomes
    WHERE state <> 'running'
        AND insist($baseline <> $candidate, 'the baseline and the candidate are the same')
),

keys AS (
    SELECT {by} position, pair, rests_on,
        weighted_avg(CASE WHEN NOT is_candidate THEN value END, weight) AS before,
        weighted_avg(CASE WHEN is_candidate THEN value END, weight) AS after
    FROM sides
    -- Other tasks only make sure of a row, which says so if the names match nothing.
    WHERE value IS NOT NULL AND (is_candidate IS NOT NULL OR position = 1)
    GROUP BY ALL
),

pairs AS (
    SELECT *, CASE WHEN pair IS NOT NULL THEN after - before END AS change FROM keys
),

sums AS (
    SELECT {by} position,
        count(change) AS task_keys,
        count(pair) - count(change) AS unpaired_keys,
        count(DISTINCT pair) < count(pair) AS has_other_bases,
        avg(before) FILTER (WHERE change IS NOT NULL) AS baseline,
        avg(after) FILTER (WHERE change IS NOT NULL) AS candidate,
        avg(change) AS difference,
        count(*) FILTER (WHERE change > 0) AS keys_up,
        count(*) FILTER (WHERE change < 0) AS keys_down,
        stddev(change) / sqrt(count(change)) AS standard_error,
        ratio_high(change, 1) - avg(change) AS t_reach,
        -- Where no pair differs, as if one did.
        sqrt(coalesce(nullif(sum(change * change), 0), 1)) AS null_spread,
        coalesce(sum(change * change) / nullif(sum(abs(change)), 0), 1) AS correction
    FROM pairs
    GROUP BY ALL
),

tests AS (
    SELECT *,
        CASE
            WHEN position = 1 THEN (1.959963984540054 * null_spread + correction) / nullif(task_keys, 0)
            WHEN task_keys >= 5 THEN t_reach
        END AS reach,
        CASE
            WHEN task_keys = 0 THEN NULL
            WHEN position = 1 THEN p_value(greatest(abs(difference) * task_keys - correction, 0) / null_spread, NULL)
            WHEN task_keys >= 5 AND difference = 0 THEN 1
            WHEN task_keys >= 5 THEN p_value(difference / standard_error, task_keys - 1)
        END AS p
    FROM sums
)

SELECT {by}
    CASE position WHEN 1 THEN 'success_rate' WHEN 2 THEN 'cost_usd' ELSE 'duration_ms' END AS metric,
    task_keys,
    CASE WHEN position = 1 THEN as_rate(baseline) ELSE baseline END AS baseline,
    CASE WHEN position = 1 THEN as_rate(candidate) ELSE candidate END AS candidate,
    difference,
    CASE WHEN position = 1 AND difference - reach < -1 THEN -1 ELSE difference - reach END AS low,
    CASE WHEN position = 1 AND difference + reach > 1 THEN 1 ELSE difference + reach END AS high,
    p AS p_value,
    p < 0.05 AS beyond_noise,
    CASE
        WHEN task_keys = 0 AND has_other_bases THEN 'on different bases'
        WHEN task_keys = 0 THEN 'no task_key was run by both'
        WHEN p IS NULL THEN 'too few pairs'
        WHEN p >= 0.05 AND position = 1 AND reach > 0.25 THEN 'too few pairs'
        WHEN p >= 0.05 THEN 'no real difference'
        WHEN (difference > 0) = (position = 1) THEN 'candidate is better'
        ELSE 'candidate is worse'
    END AS verdict,
    keys_up, keys_down, unpaired_keys
FROM tests
ORDER BY {by} position
