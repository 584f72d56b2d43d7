-- The share of each arm's tasks that failed with each type of error. The candidate's greatest excess comes first.

WITH judged AS (
    SELECT is_candidate, estimate,
        coalesce(error_type, CASE WHEN state = 'abandoned' THEN '(abandoned)' ELSE '(no error type)' END) AS error_type,
        (1 - estimate) * weight / sum(weight) OVER (PARTITION BY is_candidate) AS share
    FROM estimates
    WHERE estimate IS NOT NULL
)

SELECT error_type,
    sum(CASE WHEN is_candidate THEN 0 ELSE share END) AS baseline_share,
    sum(CASE WHEN is_candidate THEN share ELSE 0 END) AS candidate_share,
    sum(CASE WHEN is_candidate THEN share ELSE -share END) AS extra_failures
FROM judged
WHERE estimate <> 1
GROUP BY error_type
ORDER BY extra_failures DESC, error_type
LIMIT 10
