-- Each judge's latest word on each task, span or session, under each name and method. A score that names only a response
-- is given the trace of the span that has that response, and one that names only a session that of the session's last
-- task. Of two scores at one instant, the lower counts. Random and chosen scores are kept apart.

WITH responses AS (
    SELECT response_id AS judged_response, min(trace_id) AS judged_trace
    FROM all_spans
    WHERE response_id IN (SELECT response_id FROM all_scores WHERE trace_id IS NULL)
    GROUP BY response_id
),

last_tasks AS (
    SELECT session_id AS judged_session, last_value(trace_id ORDER BY start_time NULLS FIRST, trace_id) AS last_trace
    FROM tasks
    WHERE session_id IN (SELECT session_id FROM all_scores WHERE trace_id IS NULL)
    GROUP BY session_id
),

placed AS (
    SELECT coalesce(trace_id, judged_trace, last_trace) AS trace_id, span_id, CASE WHEN span_id IS NULL THEN response_id END AS response_id,
        name, judge, method, value, label, comment, coalesce(time, received_at) AS judged_at,
        coalesce(sample, CASE WHEN judge = 'human' AND method = 'review' THEN 'chosen' ELSE 'random' END) AS sample,
        share, model, rubric_version,
        CASE WHEN coalesce(trace_id, response_id) IS NULL THEN session_id END AS session_id
    FROM all_scores
        LEFT JOIN responses ON response_id = judged_response
        LEFT JOIN last_tasks ON session_id = judged_session AND coalesce(trace_id, response_id) IS NULL
)

SELECT trace_id, span_id, response_id, name, judge, method,
    first_value(value ORDER BY judged_at DESC, value) AS value,
    first_value(label ORDER BY judged_at DESC, value, label) AS label,
    first_value(comment ORDER BY judged_at DESC, value, label, comment) AS comment,
    max(judged_at) AS time,
    sample,
    first_value(share ORDER BY judged_at DESC, value, share) AS share,
    model, rubric_version, session_id
FROM placed
WHERE trace_id IS NOT NULL
GROUP BY ALL
