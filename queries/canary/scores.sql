-- Each task's value for one score: the mean of its random scores of that name, a person's outranking the rest.

SELECT trace_id, coalesce(avg(value) FILTER (WHERE judge = 'human'), avg(value)) AS score
FROM all_scores
WHERE name = $score AND value IS NOT NULL AND sample IS DISTINCT FROM 'chosen'
GROUP BY trace_id
