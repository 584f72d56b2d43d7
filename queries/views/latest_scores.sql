-- Each judge's latest word on each task or span, under each name and method. A score that names only a response is
-- given the trace of the span that has that response. Of two scores at one instant, the lower counts.

WITH responses AS (
    SELECT response_id AS judged_response, min(trace_id) AS judged_trace
    FROM all_spans
    WHERE response_id IN (SELECT response_id FROM all_scores WHERE trace_id IS NULL)
    GROUP BY response_id
),

placed AS (
    SELECT coalesce(trace_id, judged_trace) AS trace_id, span_id, CASE WHEN span_id IS NULL THEN response_id END AS response_id,
        name, judge, method, value, label, comment, coalesce(time, received_at) AS judged_at
    FROM all_scores LEFT JOIN responses ON response_id = judged_response
)

SELECT trace_id, span_id, response_id, name, judge, method,
    first_value(value ORDER BY judged_at DESC, value) AS value,
    first_value(label ORDER BY judged_at DESC, value, label) AS label,
    first_value(comment ORDER BY judged_at DESC, value, label, comment) AS comment,
    max(judged_at) AS time
FROM placed
WHERE trace_id IS NOT NULL
GROUP BY ALL
