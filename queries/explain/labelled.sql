-- The tasks whose outcome is known. A label stands for its share of the healthy tasks that have none, and `mark` is its
-- success once reviews have corrected it.

WITH lines AS (
    SELECT side_and_era AS line_key, line_of(tally_of(outcome, weight, NULL, NULL, start_time)) AS line FROM with_outcomes GROUP BY 1
)

SELECT with_outcomes.*, corrected_label(outcome, line) AS mark, stands_for(outcome, line) AS stands_for
FROM lines RIGHT JOIN with_outcomes ON line_key = side_and_era
