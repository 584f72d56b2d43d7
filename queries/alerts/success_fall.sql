-- An agent's success rate over the last half hour, against the day before that.
--
-- Two rates are tried, and the one that fell more clearly is given: the estimate of success, over the tasks that were
-- labelled as the latest are, and the share that finished without error, which needs no label to arrive.
-- `z` is the fall in standard errors, on the arcsine scale. It is that of the rate before reviews correct it, since
-- their error is the same in both periods.

WITH day AS (
    SELECT agent, weight, session_id, start_time, outcome() AS outcome, start_time >= $now - INTERVAL '30 minutes' AS is_recent,
        is_current(outcome()) AS is_current
    FROM tasks
    WHERE outcome() IS NOT NULL AND start_time >= $now - INTERVAL '1470 minutes' AND start_time <= $now
),

sums AS (
    SELECT agent,
        count(*) FILTER (WHERE is_recent) AS tasks,
        count(*) FILTER (WHERE NOT is_recent) AS usual_tasks,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE is_current AND is_recent)) AS recent,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE is_current AND NOT is_recent)) AS usual,
        weighted_avg(CASE WHEN is_recent THEN is_healthy(outcome) OR label_of(outcome) END, weight) AS finished,
        weighted_avg(CASE WHEN NOT is_recent THEN is_healthy(outcome) OR label_of(outcome) END, weight) AS usually_finished,
        -- Without sampling, this is 1 / tasks + 1 / usual_tasks. The day before shows how tasks are sampled, even if the
        -- half hour holds only failures, which are all kept.
        sum(weight * weight) / sum(weight)
            * (1 / sum(weight) FILTER (WHERE is_recent) + 1 / sum(weight) FILTER (WHERE NOT is_recent)) AS variance
    FROM day
    GROUP BY agent
    HAVING tasks > 0 AND usual_tasks > 0
),

falls AS (
    SELECT agent, tasks, usual_tasks, finished, usually_finished, recent, usual,
        2 * (asin(sqrt(usually_finished)) - asin(sqrt(finished))) / sqrt(variance) AS status_z,
        CASE WHEN recent['basis'] <> 'status' AND are_alike(recent, usual) AND usual['rate'] - recent['rate'] > usually_finished - finished
            THEN 2 * (asin(sqrt(usual['raw_rate'])) - asin(sqrt(recent['raw_rate'])))
                / sqrt(greatest(variance, 1 / recent['raw_worth'] + 1 / usual['raw_worth']))
        END AS estimate_z
    FROM sums
),

chosen AS (
    -- Five standard errors is what the rule asks for.
    SELECT *, coalesce(estimate_z >= least(status_z, 5), false) AS is_estimate FROM falls
)

SELECT agent, tasks,
    CASE WHEN is_estimate THEN recent['rate'] ELSE finished END AS success_rate,
    CASE WHEN is_estimate THEN recent['low'] ELSE wilson_low(finished * tasks, tasks) END AS low,
    CASE WHEN is_estimate THEN recent['high'] ELSE wilson_high(finished * tasks, tasks) END AS high,
    usual_tasks,
    CASE WHEN is_estimate THEN usual['rate'] ELSE usually_finished END AS usual_success_rate,
    CASE WHEN is_estimate THEN estimate_z ELSE status_z END AS z,
    CASE WHEN is_estimate THEN recent['basis'] ELSE 'status' END AS basis,
    CASE WHEN is_estimate THEN 'succeeded' ELSE 'finished without error' END AS outcome
FROM chosen
