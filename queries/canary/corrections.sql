-- The baseline's success rate with and without the correction by reviews, and how much of a true fall the judge would show.

WITH arm_tallies AS (
    SELECT is_candidate, tally_of(outcome, weight, session_id, NULL, start_time) AS tally FROM aged WHERE is_due GROUP BY is_candidate
),

tallies AS (
    SELECT merged(tally) AS both_arms, success_of(merged(tally) FILTER (WHERE NOT is_candidate)) AS baseline FROM arm_tallies
)

SELECT baseline['rate'] AS rate, baseline['raw_rate'] AS raw_rate,
    discernment_of(both_arms, $margin)['response'] AS response,
    discernment_of(both_arms, $margin)['least_of_margin'] AS least_of_margin
FROM tallies
