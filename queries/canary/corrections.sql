-- The baseline's success rate with and without the correction by reviews, and how much of a true fall the judge would show.

WITH tallies AS (
    SELECT tally_of(outcome, weight, session_id, NULL, start_time) AS both_arms,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE NOT is_candidate)) AS baseline
    FROM aged
    WHERE is_due
)

SELECT baseline['rate'] AS rate, baseline['raw_rate'] AS raw_rate,
    discernment_of(both_arms, $margin)['response'] AS response,
    discernment_of(both_arms, $margin)['least_of_margin'] AS least_of_margin
FROM tallies
