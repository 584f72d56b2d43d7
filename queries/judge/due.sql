-- The tasks that a judge has drawn and not yet judged, with each one's chance of being drawn.
--
-- They come in the order of their hashes, so whatever part of them gets judged is a fair sample too. With `$arrived`, a
-- task that started before that time is judged only if it was received since, and only after the others.

WITH drawn AS (
    SELECT trace_id, start_time, share, hash_share(trace_id) / share AS turn
    FROM (SELECT *, CASE WHEN is_in_canary THEN $canary_share ELSE $share END AS share FROM tasks)
    WHERE ending = 'healthy' AND NOT is_sealed AND hash_share(trace_id) < share
        AND ($agent IS NULL OR agent = $agent)
        AND (start_time >= $from OR start_time IS NULL OR $from IS NULL)
),

-- A score is stored just before its judgement, and may outlive it.
judged AS (
    SELECT trace_id, model, rubric_version FROM judgements WHERE name = $name AND time >= $judged_since
    UNION ALL
    SELECT trace_id, model, rubric_version FROM all_scores WHERE name = $name AND received_at >= $judged_since AND share IS NOT NULL
        AND rubric_version IS NOT NULL
),

late AS (
    SELECT DISTINCT trace_id AS late_id
    FROM all_spans
    WHERE received_at >= $arrived AND (start_time < $arrived AND start_time >= $judged_since OR start_time IS NULL)
),

due AS (
    SELECT drawn.*, coalesce(start_time >= $arrived, false) AS is_recent
    FROM late RIGHT JOIN drawn ON late_id = trace_id
    WHERE ($arrived IS NULL OR start_time >= $arrived OR late_id IS NOT NULL)
        AND NOT EXISTS (
            SELECT 1 FROM judged
            WHERE judged.trace_id = drawn.trace_id
                AND ($arrived IS NOT NULL OR rubric_version = $version AND (model IS NOT DISTINCT FROM $model))
        )
)

SELECT trace_id, start_time, share, count(*) OVER () AS all_due
FROM due
ORDER BY NOT is_recent, turn
LIMIT $limit
