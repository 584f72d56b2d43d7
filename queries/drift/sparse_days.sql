-- The days, since 1970, in which a window has too few healthy tasks to show what share of them have labels.

SELECT DISTINCT hour / 24 AS day
FROM inputs
WHERE is_current(outcome) AND basis_of(outcome) <> 'status'
GROUP BY era_of(outcome), hour, window_index
HAVING NOT shows_its_share(outcome)
