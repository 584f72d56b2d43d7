-- The arms that have had a task which may have succeeded.

SELECT DISTINCT is_candidate
FROM arms
WHERE is_compared AND (start_time >= $start OR start_time IS NULL OR $start IS NULL)
    AND is_healthy(outcome) AND label_of(outcome) IS NOT FALSE
