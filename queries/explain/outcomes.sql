-- The tasks whose outcomes are to be compared. With `only_current`, they are those labelled as their agent's latest are.

SELECT *, outcome() AS outcome, 2 * era_of(outcome()) + CAST(is_after AS BIGINT) AS side_and_era
FROM compared
WHERE outcome() IS NOT NULL AND (NOT $only_current OR is_current(outcome()))
