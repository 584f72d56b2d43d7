-- Each judge's latest word on each task or span, under each name and method. A score that names only a response is
-- given the trace of the span that has that response.

WITH responses AS (
    SELECT response_id, min(trace_id) AS trace_id
    FROM spans
    WHERE response_id IN (SELECT response_id FROM scores WHERE trace_id IS NULL)
    GROUP BY response_id
),

ranked AS (
    SELECT coalesce(scores.trace_id, responses.trace_id) AS trace_id, span_id, scores.response_id,
        name, value, label, judge, method, coalesce(time, received_at) AS time, comment,
        row_number() OVER (
            PARTITION BY coalesce(scores.trace_id, responses.trace_id), coalesce(span_id, scores.response_id), name, judge, method
            ORDER BY coalesce(time, received_at) DESC, value, label
        ) AS age
    FROM scores LEFT JOIN responses ON scores.response_id = responses.response_id
)

SELECT * EXCEPT (age) FROM ranked WHERE age = 1 AND trace_id IS NOT NULL
