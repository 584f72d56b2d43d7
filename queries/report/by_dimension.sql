-- What `daily.sql` gives, as far as `spend_by.sql` needs it, for a dimension that the user chose.

SELECT dimension, is_current, is_in_month, state, sum(weight) AS tasks, sum(cost_usd * weight) AS usd, tally() AS tally
FROM days JOIN tasks ON day = step_of(CAST(start_time AS BIGINT))
GROUP BY ALL
