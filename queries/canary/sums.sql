-- The sums from which a canary's verdict is decided, for each arm, rollout step and task type.
--
-- A healthy task's success is its arm's mean label. One that has a label adds its difference from that mean, as many times
-- as it stands for tasks. Each step and type then has a fair rate, however few of its tasks are labelled.
--
-- Tasks are first added up within their unit (a session), because a unit's tasks resemble each other.
-- moments(n, x, y) then gives the count of units with n > 0 and the sums of n, x, y and their six products.
-- Weights are divided by the arm's typical one, so that a sampled task never counts as the evidence of many.
-- `scored` is `aged` with each task's score, and `labelling` has the means.
-- `caps` has each task type's caps and number, and step_of() gives the rollout step that a time is in.
--
-- The sums are also kept apart by agent and by kind, which is an agent's task type. That is NULL for a unit that has several.
-- With `by_agent` or `by_kind`, only those units are summed, each divided into its tasks of one agent or kind.

WITH placed AS (
    SELECT
        -- Odd in the candidate's arm.
        unit_number(unit_key) + CAST(is_candidate AS BIGINT) AS unit,
        -- Orders a unit's tasks by start, and carries along the type of each.
        coalesce(CAST(start_time AS BIGINT) / 1000, 0) * 4096 + coalesce(type_number, 0) AS start_and_type,
        unit_number(coalesce(agent, '')) AS agent_number, unit_number(concat(agent, chr(31), task_type)) AS kind_number,
        is_mature, is_due, is_overdue,
        CASE
            WHEN $breaks_on_labels OR NOT is_healthy(outcome) THEN CAST(NOT label_of(outcome) AS DOUBLE)
            WHEN is_healthy(outcome) THEN 0.0
        END AS failure,
        CASE
            WHEN needs_label AND $is_by_status THEN 1.0
            WHEN needs_label THEN mean_label + coalesce((label - mean_label) * expansion / share_of(outcome), 0)
            WHEN $is_by_status OR is_rated IS NOT FALSE THEN label
        END AS success,
        -- Where the arms' tasks had different chances of a label, they are compared at the lesser.
        CASE
            WHEN is_overdue OR NOT needs_label THEN NULL
            WHEN needs_label AND $is_by_status THEN 1.0
            WHEN label IS NOT NULL THEN least_share / share_of(outcome)
            ELSE 0.0
        END AS has_label,
        weight, CASE WHEN is_candidate THEN $candidate_weight ELSE $baseline_weight END AS arms_weight,
        state, duration_ms, reasoning_tokens, reasoning_output_tokens, score,
        known_usd(cost_usd, unpriced_calls) AS cost,
        coalesce(cost_cap, $cost_cap) AS cost_cap,
        coalesce(latency_cap, $latency_cap) AS latency_cap,
        coalesce(output_cap, $output_cap) AS output_cap
    FROM scored LEFT JOIN caps USING (task_type) LEFT JOIN labelling USING (arm_and_era)
    WHERE NOT ($by_agent OR $by_kind) OR is_to_divide(unit_key, is_candidate)
),

-- NULL wherever a task is no part of a metric.
measured AS (
    SELECT unit + CASE WHEN $by_kind THEN kind_number WHEN $by_agent THEN agent_number ELSE 0 END AS unit,
        start_and_type, agent_number, kind_number, is_mature, weight / arms_weight AS weight, arms_weight,
        failure,
        CASE WHEN is_due THEN success END AS success,
        CASE WHEN is_due THEN has_label END AS has_label,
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
    FROM placed
),

units AS (
    SELECT nearly_unique(unit) AS unit, nearly_unique(unit) % 2 <> 0 AS is_candidate,
        CASE WHEN min(agent_number) = max(agent_number) THEN min(agent_number) END AS agent_number,
        CASE WHEN min(kind_number) = max(kind_number) THEN min(kind_number) END AS kind_number,
        min(start_and_type) AS start_and_type,
        max(weight * arms_weight) / greatest($baseline_weight, $candidate_weight) AS started,
        sum(CAST(is_mature AS BIGINT)) AS received,
        sum(CAST(is_mature AS DOUBLE) * weight) AS mature,
        sum(weight_of(has_label, weight)) AS due, sum(has_label * weight) AS with_label,
        sum(weight_of(failure, weight)) AS closed, sum(failure * weight) AS failures,
        sum(weight_of(success, weight)) AS labelled, sum(success * weight) AS successes,
        sum(weight_of(cost, weight)) AS priced, sum(cost * weight) AS cost,
        sum(uncapped_cost * weight) AS uncapped_cost, sum(runaway * weight) AS runaways,
        sum(weight_of(success + cost, weight)) AS labelled_and_priced,
        sum(success * weight_of(cost, weight)) AS priced_successes,
        sum(cost * weight_of(success, weight)) AS labelled_cost,
        sum(weight_of(latency, weight)) AS timed, sum(latency * weight) AS latency,
        sum(weight_of(output, weight)) AS with_reasoning, sum(output * weight) AS output,
        sum(output * reasoning_share * weight) AS reasoning,
        sum(weight_of(score, weight)) AS scored, sum(score * weight) AS score
    FROM measured
    -- A unit has a task or two, so it is quicker to group them in one pass.
    GROUP BY nearly_unique(unit)
)

SELECT agent_number, kind_number, is_candidate,
    step_of(start_and_type / 4096 * 1000) AS step,
    start_and_type % 4096 AS type_number,
    array_agg(unit) FILTER (WHERE kind_number IS NULL) AS mixed_units,
    sum(started) AS started_units,
    sum(received) AS mature_tasks,
    moments(mature, mature, priced) AS mature,
    moments(due, due, with_label) AS labelled,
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
