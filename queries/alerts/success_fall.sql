-- An agent's success rate over the last half hour, against the day before that.
--
-- Two rates are tried, and the one that fell more clearly is given: the estimate of success, over the tasks that were
-- labelled as the latest are, and the share that finished without error, which needs no label to arrive.
-- `z` is the fall in standard errors, on the arcsine scale. It is that of the rate before reviews correct it, since
-- their error is the same in both periods.
--
-- Unless `$exact`, the day comes from a roll-up. That does not show sessions, and so can only overstate `z`.

WITH received AS (
    SELECT agent, weight, session_id, start_time, outcome() AS outcome, start_time >= $now - INTERVAL '30 minutes' AS is_recent
    FROM tasks
    WHERE start_time >= $now - INTERVAL '1470 minutes' AND start_time <= $now
        AND ($exact OR start_time >= $now - INTERVAL '30 minutes')
),

minutes AS (
    -- An era can begin within a minute, and its first tasks must not be lost to the one before.
    SELECT agent, received, tasks AS weight, squared_weights, start_time, outcome() AS outcome
    FROM (
        SELECT * REPLACE (last_start AS start_time)
        FROM task_minutes
        WHERE NOT $exact AND last_start >= $now - INTERVAL '1470 minutes' AND last_start < $now - INTERVAL '30 minutes'
    )
),

periods AS (
    SELECT agent, is_recent, count(*) AS received, sum(weight) AS weights, sum(weight * weight) AS squares,
        tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE is_current(outcome)) AS tally,
        weighted_avg(is_healthy(outcome) OR label_of(outcome), weight) AS unbroken
    FROM received
    WHERE outcome IS NOT NULL
    GROUP BY agent, is_recent
    UNION ALL
    SELECT agent, false AS is_recent, sum(received), sum(weight), sum(squared_weights),
        tally_of_sums(outcome, received, weight, squared_weights, start_time) FILTER (WHERE is_current(outcome)),
        weighted_avg(is_healthy(outcome) OR label_of(outcome), weight)
    FROM minutes
    WHERE outcome IS NOT NULL
    GROUP BY agent
),

sums AS (
    SELECT agent,
        sum(received) FILTER (WHERE is_recent) AS tasks,
        sum(received) FILTER (WHERE NOT is_recent) AS usual_tasks,
        success_of(merged(tally) FILTER (WHERE is_recent)) AS recent,
        success_of(merged(tally) FILTER (WHERE NOT is_recent)) AS usual,
        max(unbroken) FILTER (WHERE is_recent) AS finished,
        max(unbroken) FILTER (WHERE NOT is_recent) AS usually_finished,
        -- Without sampling, this is 1 / tasks + 1 / usual_tasks. The day before shows how tasks are sampled, even if the
        -- half hour holds only failures, which are all kept.
        sum(squares) / sum(weights) * sum(1 / weights) AS variance
    FROM periods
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
