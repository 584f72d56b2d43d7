-- The sums from which a canary's verdict is decided, for each arm, rollout step and task type.
--
-- Tasks are chosen by when they started, and judged as they stood at the horizon: one that was still running then
-- has failed, and took that long. Choosing by when they finished would flatter a slower release.
--
-- Tasks are first added up within their unit (a session), because a unit's tasks resemble each other.
-- moments(n, x, y) then gives the count of units with n > 0 and the sums of n, x, y and their six products.
-- Weights are divided by the arm's typical one, so that a sampled task never counts as the evidence of many.
-- `scored_arms` is `arms` with each task's score. `caps` has each task type's caps and number, and step_of() gives the rollout step that a time is in.

WITH aged AS (
    SELECT
        -- Odd in the candidate's arm.
        unit_number(unit_key) + CAST(is_candidate AS BIGINT) AS unit,
        -- Orders a unit's tasks by start, and carries along the type of each.
        coalesce(CAST(start_time AS BIGINT) / 1000, 0) * 4096 + coalesce(type_number, 0) AS start_and_type,
        coalesce(start_time < $mature_before, true) AS is_mature,
        coalesce(start_time < $labelled_before, true) AS is_due,
        state = 'running' OR coalesce(duration_ms > $horizon_ms AND $horizon_ms > 0, false) AS is_overdue,
        coalesce(CAST(scored_time AS BIGINT) - CAST(start_time AS BIGINT) <= $label_horizon_ms * 1000, true) AS is_labelled_in_time,
        weight, CASE WHEN is_candidate THEN $candidate_weight ELSE $baseline_weight END AS arms_weight,
        state, success, duration_ms, reasoning_tokens, reasoning_output_tokens, score,
        known_usd(cost_usd, unpriced_calls) AS cost,
        coalesce(cost_cap, $cost_cap) AS cost_cap,
        coalesce(latency_cap, $latency_cap) AS latency_cap,
        coalesce(output_cap, $output_cap) AS output_cap
    FROM scored_arms LEFT JOIN caps USING (task_type)
    WHERE is_compared AND (start_time >= $start OR start_time IS NULL OR $start IS NULL)
),

-- NULL wherever a task is no part of a metric.
measured AS (
    SELECT unit, start_and_type, is_mature, is_due, weight / arms_weight AS weight, arms_weight,
        CAST(NOT success AS DOUBLE) AS failure,
        CASE
            WHEN is_due AND is_overdue THEN 0.0
            WHEN is_due AND is_labelled_in_time THEN CAST(success AS DOUBLE)
        END AS success,
        CASE WHEN is_mature THEN cost END AS uncapped_cost,
        CASE WHEN is_mature AND cost > cost_cap THEN cost_cap WHEN is_mature THEN cost END AS cost,
        CASE WHEN is_mature THEN CAST(cost > cost_cap AS DOUBLE) END AS runaway,
        CASE
            WHEN is_mature AND (is_overdue OR state = 'abandoned') AND $horizon_ms > 0 THEN least($horizon_ms, latency_cap)
            WHEN is_mature AND duration_ms IS NOT NULL THEN least(duration_ms, latency_cap)
        END AS latency,
        CASE WHEN is_mature AND reasoning_output_tokens > 0 THEN least(CAST(reasoning_output_tokens AS DOUBLE), output_cap) END AS output,
        CAST(reasoning_tokens AS DOUBLE) / nullif(reasoning_output_tokens, 0) AS reasoning_share,
        CASE WHEN is_due THEN score END AS score
    FROM aged
),

units AS (
    SELECT nearly_unique(unit) % 2 <> 0 AS is_candidate,
        min(start_and_type) AS start_and_type,
        max(weight * arms_weight) / greatest($baseline_weight, $candidate_weight) AS started,
        sum(CAST(is_mature AS BIGINT)) AS received,
        sum(CAST(is_mature AS DOUBLE) * weight) AS mature,
        sum(CAST(is_due AS DOUBLE) * weight) AS due,
        sum(weight_of(failure, weight)) AS closed, sum(failure * weight) AS failures,
        sum(weight_of(success, weight)) AS labelled, sum(success * weight) AS successes,
        sum(weight_of(cost, weight)) AS priced, sum(cost * weight) AS cost,
        sum(uncapped_cost * weight) AS uncapped_cost, sum(runaway * weight) AS runaways,
        sum(weight_of(success + cost, weight)) AS labelled_and_priced,
        sum(judged_successes(cost, success, weight)) AS priced_successes,
        sum(judged_usd(cost, success, weight)) AS labelled_cost,
        sum(weight_of(latency, weight)) AS timed, sum(latency * weight) AS latency,
        sum(weight_of(output, weight)) AS with_reasoning, sum(output * weight) AS output,
        sum(output * reasoning_share * weight) AS reasoning,
        sum(weight_of(score, weight)) AS scored, sum(score * weight) AS score
    FROM measured
    -- A unit has a task or two, so it is quicker to group them in one pass.
    GROUP BY nearly_unique(unit)
)

SELECT is_candidate,
    step_of(start_and_type / 4096 * 1000) AS step,
    start_and_type % 4096 AS type_number,
    sum(started) AS started_units,
    sum(received) AS mature_tasks,
    moments(mature, mature, priced) AS mature,
    moments(due, due, labelled) AS labelled,
    moments(priced, priced, uncapped_cost) AS uncapped_cost,
    moments(closed, closed, failures) AS closed,
    moments(labelled, labelled, successes) AS success_rate,
    moments(priced, priced, cost) AS cost_per_task,
    moments(labelled_and_priced, priced_successes, labelled_cost) AS cost_per_success,
    moments(timed, timed, latency) AS latency,
    moments(with_reasoning, output, reasoning) AS reasoning_ratio,
    moments(priced, priced, runaways) AS runaway_rate,
    moments(scored, scored, score) AS score
FROM units
GROUP BY ALL
