-- Success rate with its 95% interval and its basis, overall or in rolling windows.
--
-- Tasks on the basis `status` have rows of their own, whose rate is only the share that finished without error. So do an
-- agent's tasks from before its basis or its uncorrected judge changed. Where agents in one row differ, `basis` names
-- each of theirs. `tasks` is how many the rate speaks for, and `labelled` how many healthy ones have a field, a verdict or
-- a review. `raw_rate` is the rate before reviews correct it. Healthy tasks of which none has a label give no row.
--
-- A task counts in the windows that hold its start. A window is [window_end - window, window_end), and windows end on
-- multiples of the step in UTC. Tasks that have no time form one row whose window_end is NULL.
--
-- param window duration: each window's length; the step if unset; with neither, one window over everything
-- param step duration: the time between windows; the window's length if unset

-- The longest pieces of time that no window's edge cuts through.
WITH slices AS (
    SELECT {by}
        CASE WHEN basis_of(outcome()) = 'status' OR is_superseded(outcome()) THEN concat(basis_of(outcome()), judges_of(outcome())) END AS apart,
        to_unixtime(start_time) / gcd(coalesce($window, $step), coalesce($step, $window)) AS slice,
        tally() AS tally,
        max(start_time) FILTER (WHERE outcome() IS NOT NULL) AS newest
    FROM tasks
    GROUP BY ALL
),

-- Windows stop at the first one that reaches --until, or else the newest task.
series AS (
    SELECT *, coalesce($until, max(newest) OVER ()) AS overall_end
    FROM (SELECT {by} apart, array_agg(tally) AS tallies, max(newest) AS newest FROM slices GROUP BY ALL)
),

windows AS (
    SELECT {by} apart, overall_end,
        unnest(in_windows(
            tallies, coalesce($window, $step), coalesce($step, $window), coalesce(to_unixtime($until) - 1, to_unixtime(overall_end), 0)
        )) AS figure
    FROM series
)

SELECT {by}
    CASE
        WHEN coalesce($window, $step) IS NULL THEN overall_end
        ELSE CAST(to_timestamp_seconds(whole(figure['end_second'])) AS TIMESTAMP WITH TIME ZONE)
    END AS window_end,
    whole(figure['tasks']) AS tasks,
    whole(figure['tasks'] * figure['rate']) AS successes,
    figure['rate'] AS success_rate,
    figure['low'] AS low,
    figure['high'] AS high,
    figure['basis'] AS basis,
    whole(figure['labelled']) AS labelled,
    whole(figure['reviews']) AS reviews,
    figure['raw_rate'] AS raw_rate,
    figure['judged_by'] AS judged_by
FROM windows
WHERE figure['rate'] IS NOT NULL
ORDER BY {by} window_end, apart IS NOT NULL, apart
