-- How many tasks the list has.

SELECT count(*) AS tasks FROM tasks
