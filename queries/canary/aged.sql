-- The rollout's tasks, and how they stood at the horizon. `labels.sql` and `sums.sql` read it as `aged`.
--
-- Tasks are chosen by when they started: one that was still running at the horizon has failed, and took that long.
-- Choosing by when they finished would flatter a slower release. A task that is healthy and not overdue `needs_label`.

WITH timed AS (
    SELECT *,
        coalesce(start_time < $mature_before, true) AS is_mature,
        coalesce(start_time < $labelled_before, true) AS is_due,
        state = 'running' OR coalesce(duration_ms > $horizon_ms AND $horizon_ms > 0, false) AS is_overdue
    FROM arms
    WHERE is_compared AND (start_time >= $start OR start_time IS NULL OR $start IS NULL)
)

SELECT *,
    2 * era_of(outcome) + CAST(is_candidate AS BIGINT) AS arm_and_era,
    is_healthy(outcome) AND NOT is_overdue AS needs_label,
    CASE WHEN is_overdue THEN 0.0 WHEN coalesce(label_delay_ms <= $label_horizon_ms, true) THEN CAST(label_of(outcome) AS DOUBLE) END AS label
FROM timed
