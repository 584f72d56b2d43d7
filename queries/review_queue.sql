-- Tasks that are worth a person's look, each with its reason and the kind of sample that its label belongs to.
--
-- `random` tasks are drawn by a hash of their ids. Their labels correct the success rate, so label them in order and skip
-- none. Of a judge's passes and fails, the draws take most from whichever narrows the interval more. `reviews_needed` is
-- how many more would bring the agent's interval down to `width`; it is NULL if only more judged tasks could.
--
-- The others are `chosen`, and their labels enter no rate: complaints, disagreements between judges, successes that
-- ended in an error, and outliers. An outlier's cost, duration or steps are over the 99th percentile and three times the
-- mean of at least 20 tasks of its agent and type.
--
-- param width number = 0.1: the width of the success rate's interval to aim for, from its low end to its high end
-- param share number: draw this share of all tasks instead; 0.02 for a score other than success
-- param name text = success: the score that people give
-- param limit integer = 100: the most tasks to list

WITH opinions AS (
    SELECT trace_id AS judged_id,
        bool_or(judge = 'human') AS is_reviewed,
        bool_or(judge = 'human' AND sample = 'random') AS was_drawn,
        bool_or(judge = 'user' AND value < 0.5) AS has_complaint,
        min(own_value) < 0.5 AND max(own_value) >= 0.5 AS is_disputed
    FROM (SELECT *, CASE WHEN coalesce(span_id, response_id) IS NULL AND judge IS DISTINCT FROM 'user' THEN value END AS own_value FROM latest_scores)
    WHERE name = $name OR judge = 'user'
    GROUP BY trace_id
    HAVING is_reviewed OR has_complaint OR is_disputed
),

closed AS (
    SELECT *, CAST(llm_calls + tool_calls AS DOUBLE) AS steps, outcome() AS outcome,
        coalesce($share, CASE WHEN $name <> 'success' THEN 0.02 END) AS plain_share
    FROM tasks
    WHERE state <> 'running'
        AND insist(coalesce($share, 0) BETWEEN 0 AND 1, 'share must be from 0 to 1')
        AND insist($width > 0 AND $width <= 1, 'width must be above 0 and at most 1; 0.1 is five points to each side')
),

plans AS (
    SELECT agent AS planned_agent, environment AS planned_environment,
        review_plan(tally_of(outcome, weight, session_id, NULL, start_time), $width) AS plan
    FROM closed
    WHERE is_current(outcome) AND $name = 'success'
    GROUP BY ALL
),

-- The next draw is from the side that has had the fewest reviews for its claim.
turns AS (
    SELECT trace_id, agent, environment, plan['reviews_needed'] AS needed,
        coalesce(plan['reviews_needed'], plan['is_by_verdict']) = 0 AS is_spare,
        (row_number() OVER (PARTITION BY agent, environment, is_pass ORDER BY hash_share(trace_id || ' review'))
            + CASE WHEN is_pass THEN plan['pass_reviews'] ELSE plan['fail_reviews'] END - 0.5)
            / nullif(CASE WHEN is_pass THEN plan['pass_claim'] ELSE plan['fail_claim'] END, 0) AS turn
    FROM (
        SELECT trace_id, agent, environment, plan, plan['is_by_verdict'] = 0 OR label_of(outcome) AS is_pass
        FROM plans JOIN closed ON (agent IS NOT DISTINCT FROM planned_agent) AND (environment IS NOT DISTINCT FROM planned_environment)
        WHERE plain_share IS NULL AND is_healthy(outcome) AND review IS NULL
            AND (plan['is_by_verdict'] = 0 OR is_current(outcome) AND label_of(outcome) IS NOT NULL AND basis_of(outcome) <> 'field')
    )
),

-- Reviews correct only the tasks within a month of them, so a few are drawn even when none is needed. They go last.
draws AS (
    SELECT trace_id AS drawn_id, turn, is_spare
    FROM (SELECT *, row_number() OVER (PARTITION BY agent, environment ORDER BY turn, trace_id) AS place FROM turns)
    WHERE place <= greatest(coalesce(needed, $limit), 10)
),

bars AS (
    SELECT agent AS peer_agent, task_type AS peer_type,
        greatest(weighted_percentile(cost_usd, weight, 0.99), 3 * weighted_avg(cost_usd, weight)) AS most_usd,
        greatest(weighted_percentile(duration_ms, weight, 0.99), 3 * weighted_avg(duration_ms, weight)) AS most_ms,
        greatest(weighted_percentile(steps, weight, 0.99), 3 * weighted_avg(steps, weight)) AS most_steps
    FROM closed
    GROUP BY ALL
    HAVING count(*) >= 20
),

marked AS (
    SELECT closed.*, turn, is_spare, plan['reviews_needed'] AS reviews_needed,
        -- A task that was chosen earlier is drawn all the same, or the draws would lack the tasks that people complain of.
        (drawn_id IS NOT NULL OR hash_share(trace_id) < plain_share) IS TRUE AND was_drawn IS NOT TRUE AS is_sampled,
        is_reviewed, has_complaint, is_disputed,
        success AND error_type IS NOT NULL AS is_doubtful,
        cost_usd > most_usd AS is_costly,
        duration_ms > most_ms AS is_slow,
        steps > most_steps AS is_long
    FROM opinions RIGHT JOIN (
        draws RIGHT JOIN (
            plans RIGHT JOIN (
                bars RIGHT JOIN closed ON (agent IS NOT DISTINCT FROM peer_agent) AND (task_type IS NOT DISTINCT FROM peer_type)
            ) ON (agent IS NOT DISTINCT FROM planned_agent) AND (environment IS NOT DISTINCT FROM planned_environment)
        ) ON drawn_id = trace_id
    ) ON judged_id = trace_id
),

-- Random and chosen tasks take turns, and complaints are the first of the chosen.
queued AS (
    SELECT *, row_number() OVER (PARTITION BY is_sampled ORDER BY is_spare, turn, (has_complaint AND NOT is_sampled) IS NOT TRUE, md5(trace_id)) AS place
    FROM marked
    WHERE is_sampled OR is_reviewed IS NOT TRUE AND (has_complaint OR is_disputed OR is_doubtful OR is_costly OR is_slow OR is_long)
)

SELECT trace_id,
    concat_ws(', ',
        CASE WHEN is_sampled THEN 'sampled' END,
        CASE WHEN has_complaint THEN 'a user complained' END,
        CASE WHEN is_disputed THEN 'judges disagree' END,
        CASE WHEN is_doubtful THEN 'succeeded but ended in an error' END,
        CASE WHEN is_costly THEN 'unusually costly' END,
        CASE WHEN is_slow THEN 'unusually slow' END,
        CASE WHEN is_long THEN 'unusually many steps' END
    ) AS reason,
    agent, task_type, release, start_time, success, success_source, cost_usd, duration_ms,
    CASE WHEN is_sampled THEN 'random' ELSE 'chosen' END AS sample,
    whole(reviews_needed) AS reviews_needed
FROM queued
ORDER BY place, NOT is_sampled
LIMIT $limit
