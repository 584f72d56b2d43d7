-- The inputs that have one of the commonest values.

SELECT inputs.*
FROM commonest JOIN inputs ON (its_agent IS NOT DISTINCT FROM agent) AND value = task_type
