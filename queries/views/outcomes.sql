-- Each task with an `estimate` of its success, and the `basis` of that. The weighted mean of the estimates is the success
-- rate. Where only some tasks have a label, theirs stand for the others too, and so may lie outside 0 to 1.

WITH lines AS (
    SELECT era_of(outcome()) AS line_era, line_of(tally()) AS line FROM tasks GROUP BY 1
)

SELECT tasks.*, basis_of(outcome()) AS basis, estimate_of(outcome(), line) AS estimate
FROM lines RIGHT JOIN tasks ON line_era = era_of(outcome())
