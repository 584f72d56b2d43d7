-- A digest of each span's input, where the whole of it was kept. A call that two nested spans report takes the inner
-- one's if the outer has none.

WITH digests AS (
    SELECT trace_id, span_id, parent_span_id, kind, md5(input) AS digest
    FROM all_spans
    WHERE input <> '' AND coalesce(warnings, '') NOT LIKE '%text_cut%'
),

offered AS (
    SELECT trace_id, span_id, kind, digest, true AS is_own FROM digests
    UNION ALL
    SELECT trace_id, parent_span_id, kind, digest, false FROM digests WHERE kind <> 'agent'
)

SELECT trace_id, span_id, kind, coalesce(max(digest) FILTER (WHERE is_own), max(digest)) AS digest
FROM offered
GROUP BY ALL
