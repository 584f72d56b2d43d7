-- The closed tasks of the two periods or arms. The other queries of an explanation read it as `compared`.
--
-- `is_after` says which side a task is on, `unit_key` is its session, and `side_factor` brings the sides to the same mix
-- of rollout steps. `chosen_amount` is the column that the user asked about, if any.

SELECT * EXCEPT (weight), weight * side_factor AS weight, known_usd(cost_usd, unpriced_calls) AS known_cost
FROM tasks
WHERE is_after IS NOT NULL AND state <> 'running'
