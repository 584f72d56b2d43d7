-- Success rate with its 95% Wilson interval, overall or in rolling windows.
--
-- A task counts in the windows that hold its start, once its outcome is known. A window is
-- [window_end - window, window_end), and windows end on multiples of the step in UTC. Tasks
-- that have no time form one row whose window_end is NULL.
--
-- param window duration: each window's length; the step if unset; with neither, one window over everything
-- param step duration: the time between windows; the window's length if unset

-- The longest pieces of time that no window's edge cuts through.
WITH slices AS (
    SELECT {by}
        to_unixtime(start_time) / gcd(coalesce($window, $step), coalesce($step, $window))
            * gcd(coalesce($window, $step), coalesce($step, $window)) AS slice,
        sum(weight) AS tasks,
        sum(CAST(success AS DOUBLE) * weight) AS successes,
        sum(weight * weight) AS squares,
        sum(CAST(success AS DOUBLE) * weight * weight) AS success_squares,
        max(start_time) AS newest
    FROM tasks
    WHERE success IS NOT NULL
    GROUP BY ALL
),

-- Windows stop at the first one that reaches --until, or else the newest task.
bounded AS (
    SELECT *,
        coalesce($window, $step) AS length,
        coalesce($step, $window) AS step,
        coalesce(to_unixtime($until) - 1, max(slice) OVER ()) AS last_second,
        coalesce($until, max(newest) OVER ()) AS overall_end
    FROM slices
),

spread AS (
    SELECT {by}
        length,
        overall_end,
        tasks,
        successes,
        squares,
        success_squares,
        unnest(CASE
            WHEN slice IS NULL THEN [CAST(NULL AS BIGINT)]
            ELSE generate_series((slice / step + 1) * step, least(slice + length, (last_second / step + 1) * step), step)
        END) AS end_second
    FROM bounded
),

windows AS (
    SELECT {by}
        CASE WHEN length IS NULL THEN overall_end ELSE CAST(to_timestamp_seconds(end_second) AS TIMESTAMP WITH TIME ZONE) END AS window_end,
        sum(tasks) AS tasks,
        sum(successes) AS successes,
        tasks_worth(sum(tasks), sum(successes), sum(squares), sum(success_squares)) AS worth
    FROM spread
    GROUP BY ALL
)

SELECT {by}
    window_end,
    whole(tasks) AS tasks,
    whole(successes) AS successes,
    successes / tasks AS success_rate,
    wilson_low(successes / tasks * worth, worth) AS low,
    wilson_high(successes / tasks * worth, worth) AS high
FROM windows
ORDER BY {by} window_end
