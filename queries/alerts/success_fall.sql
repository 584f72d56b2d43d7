-- An agent's success rate over the last half hour, against the day before that.
--
-- Two rates are tried, and the one that fell more clearly is given: the estimate of success, over the tasks that were
-- labelled as the latest are, and the share that finished without error, which needs no label to arrive.
-- `z` is the fall in standard errors, on the arcsine scale. It is that of the rate before reviews correct it, since
-- their error is the same in both periods.

WITH half_hour AS (
    SELECT agent, weight, session_id, start_time, outcome() AS outcome
    FROM tasks
    WHERE start_time >= $now - INTERVAL '30 minutes' AND start_time <= $now
),

day AS (
    SELECT agent, received, tasks AS weight, squared_weights, start_time, outcome() AS outcome
    FROM task_minutes
    WHERE start_time >= $now - INTERVAL '1470 minutes' AND start_time <= $now - INTERVAL '31 minutes'
),

latest AS (
    SELECT agent, count(*) AS tasks, sum(weight) AS weights, sum(weight * weight) AS squares,
        success_of(tally_of(outcome, weight, session_id, NULL, start_time) FILTER (WHERE is_current(outcome))) AS recent,
        weighted_avg(is_healthy(outcome) OR label_of(outcome), weight) AS finished
    FROM half_hour
    WHERE outcome IS NOT NULL
    GROUP BY agent
),

earlier AS (
    SELECT agent AS usual_agent, sum(received) AS usual_tasks, sum(weight) AS usual_weights, sum(squared_weights) AS usual_squares,
        success_of(tally_of_sums(outcome, received, weight, squared_weights, start_time) FILTER (WHERE is_current(outcome))) AS usual,
        weighted_avg(is_healthy(outcome) OR label_of(outcome), weight) AS usually_finished
    FROM day
    WHERE outcome IS NOT NULL
    GROUP BY agent
),

sums AS (
    SELECT agent, tasks, usual_tasks, recent, usual, finished, usually_finished,
        -- Without sampling, this is 1 / tasks + 1 / usual_tasks. The day before shows how tasks are sampled, even if the
        -- half hour holds only failures, which are all kept.
        (squares + usual_squares) / (weights + usual_weights) * (1 / weights + 1 / usual_weights) AS variance,
        -- The day's sums do not show its sessions, so its tasks are taken to be worth no more each than the half hour's.
        least(usual['raw_worth'], recent['raw_worth'] * usual_tasks / tasks) AS usual_worth
    FROM latest JOIN earlier ON agent IS NOT DISTINCT FROM usual_agent
),

falls AS (
    SELECT agent, tasks, usual_tasks, finished, usually_finished, recent, usual,
        2 * (asin(sqrt(usually_finished)) - asin(sqrt(finished))) / sqrt(variance) AS status_z,
        CASE WHEN recent['basis'] <> 'status' AND are_alike(recent, usual) AND usual['rate'] - recent['rate'] > usually_finished - finished
            THEN 2 * (asin(sqrt(usual['raw_rate'])) - asin(sqrt(recent['raw_rate'])))
                / sqrt(greatest(variance, 1 / recent['raw_worth'] + 1 / usual_worth))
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
