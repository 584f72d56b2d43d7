-- Tasks that no person has scored and that are worth a look, each with its reason.
--
-- A task is `sampled` by a hash of its id, so the sample is fair and the same every time. It is an outlier if its cost,
-- duration or steps are over the 99th percentile and three times the median of at least 20 tasks of its agent and type.
-- A disagreement is between judges, or a success that ended in an error. Tasks come in the order of their hash. Only
-- the sampled ones stand for the traffic as a whole.
--
-- param share number = 0.02: the share of tasks to sample
-- param name text = success: the score that people give
-- param limit integer = 100: the most tasks to list

WITH opinions AS (
    SELECT trace_id,
        bool_or(judge = 'human') AS is_reviewed,
        min(value) FILTER (WHERE span_id IS NULL) < 0.5 AND max(value) FILTER (WHERE span_id IS NULL) >= 0.5 AS is_disputed
    FROM latest_scores
    WHERE name = $name
    GROUP BY trace_id
),

closed AS (
    SELECT trace_id, agent, task_type, release, start_time, success, success_source, error_type, cost_usd, duration_ms,
        CAST(llm_calls + tool_calls AS DOUBLE) AS steps, md5(trace_id) AS hash
    FROM tasks
    WHERE state <> 'running' AND insist($share BETWEEN 0 AND 1, 'share must be from 0 to 1')
),

bars AS (
    SELECT agent AS peer_agent, task_type AS peer_type,
        greatest(percentile_cont(0.99) WITHIN GROUP (ORDER BY cost_usd), 3 * median(cost_usd)) AS most_usd,
        greatest(percentile_cont(0.99) WITHIN GROUP (ORDER BY duration_ms), 3 * median(duration_ms)) AS most_ms,
        greatest(percentile_cont(0.99) WITHIN GROUP (ORDER BY steps), 3 * median(steps)) AS most_steps
    FROM closed
    GROUP BY ALL
    HAVING count(*) >= 20
),

reasoned AS (
    SELECT closed.*, concat_ws(', ',
        CASE WHEN $share = 1 OR left(hash, 8) < lpad(to_hex(CAST($share * 4294967296 AS BIGINT)), 8, '0') THEN 'sampled' END,
        CASE WHEN is_disputed THEN 'judges disagree' END,
        CASE WHEN success AND error_type IS NOT NULL THEN 'succeeded but ended in an error' END,
        CASE WHEN cost_usd > most_usd THEN 'unusually costly' END,
        CASE WHEN duration_ms > most_ms THEN 'unusually slow' END,
        CASE WHEN steps > most_steps THEN 'unusually many steps' END
    ) AS reason
    FROM closed
        LEFT JOIN bars ON (agent IS NOT DISTINCT FROM peer_agent) AND (task_type IS NOT DISTINCT FROM peer_type)
        LEFT JOIN opinions ON opinions.trace_id = closed.trace_id
    WHERE is_reviewed IS NOT TRUE
)

SELECT trace_id, reason, agent, task_type, release, start_time, success, success_source, cost_usd, duration_ms
FROM reasoned
WHERE reason <> ''
ORDER BY right(hash, 24)
LIMIT $limit
