-- The rollout's tasks, each with the estimate of its success within its arm. The explanations read it as `estimates`.

WITH compared AS (
    SELECT *, 2 * era_of(outcome) + CAST(is_candidate AS BIGINT) AS arm_and_era
    FROM arms
    WHERE is_compared AND coalesce(start_time >= $start, true)
),

lines AS (
    SELECT arm_and_era AS line_key, line_of(tally_of(outcome, weight, NULL, NULL, start_time)) AS line FROM compared GROUP BY 1
)

SELECT compared.*, estimate_of(outcome, line) AS estimate
FROM lines RIGHT JOIN compared ON line_key = arm_and_era
