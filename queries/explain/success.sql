-- The one estimate of success on each side, and whether the two may be compared.

WITH figures AS (
    SELECT success_of(tally_of(outcome, weight, NULL, known_cost, start_time) FILTER (WHERE NOT is_after)) AS before,
        success_of(tally_of(outcome, weight, NULL, known_cost, start_time) FILTER (WHERE is_after)) AS after
    FROM with_outcomes
)

SELECT
    CASE WHEN $metric = 'success_rate' THEN before['rate'] ELSE before['usd_per_success'] END AS before,
    CASE WHEN $metric = 'success_rate' THEN after['rate'] ELSE after['usd_per_success'] END AS after,
    after['basis'] AS basis,
    coalesce(are_alike(before, after), true) AS are_alike
FROM figures
