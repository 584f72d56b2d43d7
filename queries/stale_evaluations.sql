-- Releases whose evaluation has expired, or whose served model has changed since.
--
-- A release's evaluation is its tasks in the offline environment within `run_length` of the last. It expires at the
-- earliest `expires` attribute on those tasks' roots, or else `valid_for` after it ran; that is judged as of --until,
-- or now. The model has changed if production was last served one, or has been since, that the evaluation never was, by
-- its exact name. Releases that need attention come first. --since hides the evaluations before it.
--
-- param offline text = eval: the environment of evaluation runs
-- param production text = production: the environment of real traffic
-- param valid_for duration = 30d: how long an evaluation without an `expires` attribute holds
-- param run_length duration = 24h: the longest that one evaluation takes

WITH work AS (
    SELECT trace_id, agent, release, start_time, model, attributes ->> 'expires' AS expires, environment = $offline AS is_offline,
        max(CASE WHEN environment = $offline THEN start_time END) OVER (PARTITION BY agent, release) AS evaluated_at
    FROM tasks
    WHERE environment IN ($offline, $production) AND state <> 'running'
),

served AS (
    SELECT DISTINCT trace_id, model FROM calls WHERE kind <> 'tool' AND status <> 'error' AND model IS NOT NULL
),

models AS (
    SELECT agent, release, evaluated_at, coalesce(served.model, work.model) AS model,
        bool_or(is_offline) AS was_evaluated,
        max(start_time) FILTER (WHERE NOT is_offline) AS last_served,
        min(TRY_CAST(expires AS TIMESTAMP WITH TIME ZONE)) FILTER (WHERE is_offline) AS stated_expiry,
        bool_or(is_offline AND expires IS NOT NULL AND TRY_CAST(expires AS TIMESTAMP WITH TIME ZONE) IS NULL) AS is_unreadable
    FROM work LEFT JOIN served USING (trace_id)
    WHERE NOT is_offline OR coalesce(to_unixtime(start_time) >= to_unixtime(evaluated_at) - $run_length, true)
    GROUP BY ALL
),

releases AS (
    SELECT agent, release, evaluated_at,
        bool_or(was_evaluated) AS was_evaluated,
        bool_or(is_unreadable) AS is_unreadable,
        coalesce(min(stated_expiry), CAST(to_timestamp_seconds(to_unixtime(max(evaluated_at)) + $valid_for) AS TIMESTAMP WITH TIME ZONE)) AS expires_at,
        max(last_served) AS last_served,
        string_agg(model, ', ' ORDER BY model) FILTER (WHERE was_evaluated) AS evaluated_models,
        string_agg(model, ', ' ORDER BY model) FILTER (WHERE NOT was_evaluated AND (last_served > evaluated_at OR is_in_use AND evaluated_at IS NOT NULL)) AS new_models
    FROM (SELECT *, last_served = max(last_served) OVER (PARTITION BY agent, release) AS is_in_use FROM models)
    GROUP BY ALL
),

judged AS (
    SELECT *, concat_ws(', ',
        CASE WHEN NOT was_evaluated THEN 'never evaluated' END,
        CASE WHEN was_evaluated AND expires_at IS NULL THEN 'evaluation has no date' END,
        CASE WHEN is_unreadable THEN 'expires is not a date like 2026-11-02' END,
        CASE WHEN expires_at <= coalesce($until, now()) THEN 'expired' END,
        CASE WHEN new_models IS NOT NULL THEN 'model changed' END
    ) AS problems
    FROM releases
)

SELECT agent, release, problems <> '' AS is_stale, coalesce(nullif(problems, ''), 'current') AS state,
    evaluated_at, expires_at, last_served, evaluated_models, new_models
FROM judged
ORDER BY is_stale DESC, agent, release
