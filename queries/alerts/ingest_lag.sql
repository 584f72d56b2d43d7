-- How far `tasks` is behind what has been sent.

SELECT $lag_seconds AS lag_seconds
