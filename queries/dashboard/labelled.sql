-- The tasks that a person has labelled.

SELECT trace_id FROM all_scores WHERE judge = 'human'
