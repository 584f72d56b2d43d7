-- The tasks of one group of `failures`, each with its question, answer and verdict: a regression set.
--
-- `verdict` is always `fail`. `decided_by` says whether a score, the application or an error said so, and `reason` is the
-- score's comment or else the error. Write the rows to a `.jsonl` file with `--output`. The newest come first.
--
-- param group text required: a group, as the job `failures` names it
-- param limit integer = 1000: the most tasks to export

WITH cases AS (
    SELECT * FROM failed_tasks WHERE failure_group = $group ORDER BY start_time DESC, trace_id LIMIT $limit
),

texts AS (
    SELECT trace_id, conversation_of_spans() AS conversation
    FROM task_spans
    WHERE trace_id IN (SELECT trace_id FROM cases)
    GROUP BY trace_id
),

comments AS (
    SELECT trace_id, first_value(comment ORDER BY time DESC, comment) AS comment
    FROM latest_scores
    WHERE name = 'success' AND value < 0.5 AND comment IS NOT NULL
    GROUP BY trace_id
)

SELECT cases.trace_id, agent, task_type,
    conversation['question'] AS question,
    conversation['answer'] AS answer,
    'fail' AS verdict,
    success_source AS decided_by,
    coalesce(comment, nullif(concat_ws(': ', step_error_type, error_template), '')) AS reason,
    category
FROM cases LEFT JOIN texts ON texts.trace_id = cases.trace_id LEFT JOIN comments ON comments.trace_id = cases.trace_id
ORDER BY start_time DESC, cases.trace_id
