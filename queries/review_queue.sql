-- Tasks that no person has scored and that are worth a look, each with its reason.
--
-- A task is `sampled` by a hash of its id, so the sample is fair and the same every time. It is an outlier if its cost,
-- duration or steps are over the 99th percentile and three times the mean of at least 20 tasks of its agent and type.
-- A disagreement is between judges, or a success that ended in an error. Tasks come in an order that looks random and
-- does not change. Only the sampled ones stand for the traffic as a whole.
--
-- param share number = 0.02: the share of tasks to sample
-- param name text = success: the score that people give
-- param limit integer = 100: the most tasks to list

WITH opinions AS (
    SELECT trace_id AS judged_id,
        bool_or(judge = 'human') AS is_reviewed,
        min(value) FILTER (WHERE coalesce(span_id, response_id) IS NULL) < 0.5
            AND max(value) FILTER (WHERE coalesce(span_id, response_id) IS NULL) >= 0.5 AS is_disputed
    FROM latest_scores
    WHERE name = $name
    GROUP BY trace_id
    HAVING is_reviewed OR is_disputed
),

closed AS (
    SELECT *, CAST(llm_calls + tool_calls AS DOUBLE) AS steps
    FROM tasks
    WHERE state <> 'running' AND insist($share BETWEEN 0 AND 1, 'share must be from 0 to 1')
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
    SELECT closed.*, is_disputed,
        hash_share(trace_id) < $share AS is_sampled,
        success AND error_type IS NOT NULL AS is_doubtful,
        cost_usd > most_usd AS is_costly,
        duration_ms > most_ms AS is_slow,
        steps > most_steps AS is_long
    FROM opinions RIGHT JOIN (
        bars RIGHT JOIN closed ON (agent IS NOT DISTINCT FROM peer_agent) AND (task_type IS NOT DISTINCT FROM peer_type)
    ) ON judged_id = trace_id
    WHERE is_reviewed IS NOT TRUE
)

SELECT trace_id,
    concat_ws(', ',
        CASE WHEN is_sampled THEN 'sampled' END,
        CASE WHEN is_disputed THEN 'judges disagree' END,
        CASE WHEN is_doubtful THEN 'succeeded but ended in an error' END,
        CASE WHEN is_costly THEN 'unusually costly' END,
        CASE WHEN is_slow THEN 'unusually slow' END,
        CASE WHEN is_long THEN 'unusually many steps' END
    ) AS reason,
    agent, task_type, release, start_time, success, success_source, cost_usd, duration_ms
FROM marked
WHERE is_sampled OR is_disputed OR is_doubtful OR is_costly OR is_slow OR is_long
ORDER BY md5(trace_id)
LIMIT $limit
