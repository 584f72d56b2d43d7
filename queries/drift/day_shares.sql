-- How much of each day's healthy traffic has labels. `sampled.sql` reads it as `day_shares`.

SELECT era_of(outcome) AS era, day, labelled_share(outcome) AS labelled, least_share(outcome) AS least
FROM (SELECT outcome() AS outcome, to_unixtime(start_time) / 86400 AS day FROM tasks)
GROUP BY ALL
