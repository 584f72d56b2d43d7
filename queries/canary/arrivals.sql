-- Tasks started in each short period of the rollout, from which its steps are worked out.

SELECT
    (CAST(start_time AS BIGINT) - CAST($start AS BIGINT)) / $period_micros AS period,
    is_candidate,
    agent,
    task_type,
    count(*) AS tasks,
    sum(weight) AS weights,
    sum(weight * weight) AS squared_weights
FROM arms
WHERE is_compared AND (start_time >= $start OR start_time IS NULL OR $start IS NULL)
GROUP BY ALL
