-- One row for each task and each metric that drift watches. The other drift queries read it as `observations`.
--
-- Rates have the value 0 or 1, and amounts their logarithm. A category (a tool, an error type) has a row only for
-- the tasks that are in it; its denominator is the metric named `tasks`.
--
-- param most_categories integer: an agent's tools and error types beyond this many count as one; with 0 there are none
-- param least_tasks integer: types with fewer tasks are also watched together

WITH types AS (
    SELECT *, count(*) FILTER (WHERE is_rare) OVER (PARTITION BY agent) AS rare_types
    FROM (
        SELECT agent, task_type, count(*) < $least_tasks AS is_rare, weighted_percentile(cost_usd, weight, 0.99) AS cost_cap
        FROM inputs
        GROUP BY agent, task_type
    )
),

members AS (
    SELECT *, sum(weight) OVER (PARTITION BY agent, series_type, window_index, unit) AS unit_tasks
    FROM (
        SELECT sampled.*, cost_cap,
            unnest(CASE WHEN is_rare AND rare_types > 1 THEN [sampled.task_type, '(rare types)'] ELSE [sampled.task_type] END) AS series_type
        FROM sampled JOIN types
            ON (sampled.agent IS NOT DISTINCT FROM types.agent) AND (sampled.task_type IS NOT DISTINCT FROM types.task_type)
    )
),

their_calls AS (
    SELECT * FROM calls
    WHERE $most_categories > 0
),

met AS (
    SELECT trace_id, agent, 'tool' AS family, tool AS name FROM their_calls WHERE kind = 'tool' AND tool IS NOT NULL
    UNION
    SELECT trace_id, agent, 'error', coalesce(error_type, '(untyped)') FROM their_calls WHERE status = 'error'
    UNION
    SELECT trace_id, agent, 'error', error_type FROM inputs WHERE error_type IS NOT NULL AND $most_categories > 0
),

categories AS (
    SELECT DISTINCT trace_id, family || ':' || CASE WHEN place <= $most_categories THEN name ELSE '(other)' END AS metric
    FROM (
        SELECT *, dense_rank() OVER (PARTITION BY agent, family ORDER BY tasks DESC, name) AS place
        FROM (SELECT *, count(*) OVER (PARTITION BY agent, family, name) AS tasks FROM met)
    )
),

measured AS (
    SELECT agent, series_type AS task_type, window_index, unit, CAST(NULL AS DOUBLE) AS unit_tasks, weight,
        outcome,
        unnest(['tasks', 'success_rate', 'runaway_rate', 'cost', 'latency', 'reasoning_ratio']) AS metric,
        unnest([
            1.0,
            success,
            CAST(cost_usd > cost_cap AS DOUBLE),
            ln(cost_usd + 1e-6),
            CASE WHEN state = 'finished' THEN ln(duration_ms + 1) END,
            ln((reasoning_tokens + 1.0) / (reasoning_output_tokens + 1.0))
        ]) AS value
    FROM members

    UNION ALL
    SELECT agent, series_type, window_index, unit, unit_tasks, weight, NULL, metric, 1.0
    FROM members JOIN categories USING (trace_id)

    -- A crash loses the root span and with it the task's type, so crashes would hide from every type's series.
    UNION ALL
    SELECT agent, '(all types)', window_index, unit, NULL, weight,
        NULL, 'abandoned_rate', CAST(state = 'abandoned' AS DOUBLE)
    FROM inputs
)

SELECT * FROM measured WHERE value IS NOT NULL
