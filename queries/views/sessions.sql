-- Each session's tasks added up. The agent, release, user and outcome are those of its last task. `score` is the latest
-- score named success that is of the session as a whole. The sums are of the tasks that were received, without weights.

WITH sums AS (
    SELECT session_id,
        last_value(agent ORDER BY start_time NULLS FIRST, trace_id) AS agent,
        last_value(release ORDER BY start_time NULLS FIRST, trace_id) AS release,
        last_value(user_id ORDER BY user_id IS NOT NULL, start_time NULLS FIRST, trace_id) AS user_id,
        min(start_time) AS start_time,
        max(end_time) AS end_time,
        count(*) AS tasks,
        count(*) FILTER (WHERE NOT success) AS failed_tasks,
        last_value(success ORDER BY start_time NULLS FIRST, trace_id) AS last_success,
        sum(llm_calls) AS llm_calls,
        sum(tool_calls) AS tool_calls,
        sum(input_tokens) AS input_tokens,
        sum(output_tokens) AS output_tokens,
        sum(cost_usd) AS cost_usd,
        sum(unpriced_calls) AS unpriced_calls
    FROM tasks
    WHERE session_id IS NOT NULL
    GROUP BY session_id
),

judged AS (
    SELECT session_id AS judged_session,
        first_value(value ORDER BY coalesce(judge = 'human', false) DESC, coalesce(time, received_at) DESC, value) AS score
    FROM all_scores
    WHERE name = 'success' AND coalesce(trace_id, response_id) IS NULL AND value IS NOT NULL
    GROUP BY session_id
)

SELECT sums.*, score FROM sums LEFT JOIN judged ON session_id = judged_session
