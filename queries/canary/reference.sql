-- How amounts are distributed where the candidate has no hand in them, in bins about 1% wide.
-- Caps, margins and horizons come from here.

WITH amounts AS (
    SELECT task_type, label_of(outcome) AS success, weight, amount,
        CASE
            WHEN amount = 0 AND unpriced_calls = 0 THEN cost_usd
            WHEN amount = 1 AND state = 'finished' THEN duration_ms
            WHEN amount = 2 THEN CAST(reasoning_output_tokens AS DOUBLE)
            -- Milliseconds until the outcome was known.
            WHEN amount = 3 AND label_of(outcome) IS NOT NULL THEN coalesce(label_delay_ms, 0)
        END AS value
    FROM (VALUES (0), (1), (2), (3)) AS kinds (amount) CROSS JOIN arms
    WHERE state <> 'running'
        AND NOT coalesce(is_candidate, false)
        AND (start_time >= $from AND start_time < $to OR start_time IS NULL AND $takes_untimed)
        AND (start_time < $start OR is_compared)
),

binned AS (
    SELECT task_type, amount, CAST(ceil(100 * ln(greatest(value, 1e-9))) AS BIGINT) AS bin,
        sum(weight) AS tasks,
        sum(value * weight) AS total,
        sum(CASE WHEN success THEN weight ELSE 0 END) AS successes
    FROM amounts
    WHERE value IS NOT NULL
    GROUP BY ALL
)

-- The amounts get their names last, since numbers are quicker to group by.
SELECT task_type, CASE amount WHEN 0 THEN 'cost' WHEN 1 THEN 'latency' WHEN 2 THEN 'output' WHEN 3 THEN 'label_delay' END AS amount,
    bin, tasks, total, successes
FROM binned
