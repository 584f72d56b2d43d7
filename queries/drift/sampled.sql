-- `inputs` with each task's `success`, if it is in a fair sample. The other drift queries read it as `sampled`.
--
-- Success is the labels as they stand, since a judge that errs steadily cannot make a change. It covers only the tasks
-- that were labelled as the agent's latest are, so a new judge starts the series afresh.

-- How much of each window's healthy traffic has labels. A window with little of it takes its day's share.
WITH labelling AS (
    SELECT own.era, labelled_window,
        CASE WHEN is_shown OR day_shares.day IS NULL THEN own.labelled ELSE day_shares.labelled END AS labelled,
        CASE WHEN is_shown OR day_shares.day IS NULL THEN own.least ELSE day_shares.least END AS least
    FROM (
        SELECT era_of(outcome) AS era, hour / 24 AS day, window_index AS labelled_window,
            shows_its_share(outcome) AS is_shown, labelled_share(outcome) AS labelled, least_share(outcome) AS least
        FROM inputs
        GROUP BY ALL
    ) AS own
    LEFT JOIN day_shares ON own.era = day_shares.era AND own.day = day_shares.day
)

SELECT inputs.*,
    CASE WHEN is_current(outcome) THEN CAST(sampled_outcome(outcome, trace_id, labelled, least) AS DOUBLE) END AS success
FROM labelling RIGHT JOIN inputs ON era = era_of(outcome) AND labelled_window = window_index
