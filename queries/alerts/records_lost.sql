-- The topics in which Kafka was found, within the last day, to have deleted records that were not yet stored.
--
-- That happens when the data is far behind. Using the lag keeps the rule from being put on hold then.

SELECT topic, count(*) AS gaps, $lag_seconds AS lag_seconds
FROM rejects
WHERE cause = 'expired'
GROUP BY topic
