-- How far the numbers can be trusted, and what would mend each weakness.
--
-- `share` is `count` over the tasks, model calls, spans or records that were looked at. Counts are of what was received,
-- without weights. `harm`, from 0 to 1, is the share times the finding's `reach`: a bias in a few labels reaches every
-- task, and a missing release changes no figure. Tasks without a time are counted whatever the period.

WITH unpriced AS (
    SELECT model, input_tokens IS NOT NULL OR output_tokens IS NOT NULL AS has_usage, count(*) AS calls
    FROM calls
    WHERE kind <> 'tool' AND price_source = 'unpriced'
    GROUP BY ALL
),

recent_spans AS (
    SELECT *, sum(spans) OVER () AS total
    FROM (
        SELECT dialect, count(*) AS spans, count(*) FILTER (WHERE warnings LIKE '%unreadable_value%') AS unreadable
        FROM spans
        GROUP BY dialect
    )
),

masked AS (
    SELECT substr(warning, length('masked_') + 1) AS kind, sum(spans) AS spans
    FROM (
        SELECT unnest(string_to_array(warnings, ',')) AS warning, spans
        FROM (SELECT warnings, count(*) AS spans FROM spans WHERE warnings LIKE '%masked%' GROUP BY warnings)
    )
    WHERE starts_with(warning, 'masked_')
    GROUP BY warning
),

task_counts AS (
    SELECT
        count(*) AS total,
        count(*) FILTER (WHERE release IS NULL) AS no_release,
        count(*) FILTER (WHERE task_type IS NULL AND state = 'finished') AS no_type,
        count(start_time) AS timed,
        count(*) FILTER (WHERE unpriced_calls > 0) AS part_priced,
        count(*) FILTER (WHERE cost_usd IS NULL AND unpriced_calls = 0 AND state <> 'running') AS no_cost,
        count(*) FILTER (WHERE state = 'abandoned') AS abandoned,
        count(*) FILTER (WHERE clock_suspect) AS wrong_clock,
        count(*) FILTER (WHERE is_healthy(outcome()) AND basis_of(outcome()) = 'status') AS by_status,
        count(*) FILTER (WHERE is_healthy(outcome()) AND label_of(outcome()) IS NOT FALSE) AS successes,
        count(*) FILTER (WHERE weight > 1) AS sampled
    FROM tasks
),

healthy AS (
    SELECT coalesce(agent, '(no agent)') AS agent, era_of(outcome()) AS era, basis_of(outcome()) AS basis, is_current(outcome()) AS is_current,
        coalesce(session_id, trace_id) AS unit, coalesce(task_type, '(no type)') AS task_type,
        ln(cost_usd + 1e-6) AS cost, ln(duration_ms + 1) AS duration, ln(llm_calls + tool_calls + 1.0) AS steps,
        label_of(outcome()) AS label, share_of(outcome()) AS share, review
    FROM tasks
    WHERE is_healthy(outcome()) AND basis_of(outcome()) <> 'status'
),

eras AS (
    SELECT agent, era, basis, is_current, count(*) AS tasks, count(label) AS labels, count(*) FILTER (WHERE label) AS passes,
        count(review) AS reviews, count(DISTINCT CASE WHEN label IS NOT NULL THEN unit END) AS labelled_units,
        min(share) FILTER (WHERE label IS NOT NULL) < max(share) FILTER (WHERE label IS NOT NULL) AS has_several_shares
    FROM healthy
    GROUP BY ALL
),

-- Labelled tasks against the others; and reviewed tasks against the others that have the same verdict.
sides AS (
    SELECT agent, era, task_type, cost, duration, steps,
        unnest(['scores', CASE WHEN basis <> 'field' THEN 'reviews' END]) AS sample,
        unnest([NULL, label]) AS peers,
        unnest([label IS NOT NULL, review IS NOT NULL]) AS is_in
    FROM healthy
),

amounts AS (
    SELECT agent, era, sample, peers, aspect,
        count(value) FILTER (WHERE is_in) AS inside, count(value) FILTER (WHERE NOT is_in) AS outside,
        avg(value) FILTER (WHERE is_in) - avg(value) FILTER (WHERE NOT is_in) AS gap, stddev(value) AS spread
    FROM (SELECT *, unnest(['cost', 'length', 'length']) AS aspect, unnest([1, 2, 3]) AS amount, unnest([cost, duration, steps]) AS value FROM sides)
    GROUP BY agent, era, sample, peers, aspect, amount
),

types AS (
    SELECT agent, era, sample, peers, 'type' AS aspect, inside, outside, own_inside / inside - own_outside / outside AS gap,
        sqrt((own_inside + own_outside) * (inside + outside - own_inside - own_outside)) / (inside + outside) AS spread
    FROM (
        SELECT *, sum(own_inside) OVER whole_sample AS inside, sum(own_outside) OVER whole_sample AS outside
        FROM (
            SELECT agent, era, sample, peers, task_type, sum(CAST(is_in AS DOUBLE)) AS own_inside, sum(CAST(NOT is_in AS DOUBLE)) AS own_outside
            FROM sides
            GROUP BY ALL
        )
        WINDOW whole_sample AS (PARTITION BY agent, era, sample, peers)
    )
    -- A type that is too rare to be expected in the sample proves nothing by being there.
    WHERE least(inside, outside) * (own_inside + own_outside) >= 5 * (inside + outside)
),

-- A gap counts if it is a fifth of a deviation, and four standard errors once sessions are allowed for.
skews AS (
    SELECT agent, era, sample, whole(max(inside)) AS inside, whole(max(inside + outside)) AS total,
        array_to_string(array_sort(array_agg(DISTINCT aspect)), ' and ') AS aspects
    FROM (SELECT * FROM amounts UNION ALL SELECT * FROM types)
        JOIN (SELECT agent AS era_agent, era AS number, labels, labelled_units, has_several_shares FROM eras) ON agent = era_agent AND era = number
    WHERE sample IS NOT NULL AND has_several_shares IS NOT TRUE AND least(inside, outside) >= 10 AND spread > 1e-9
        AND abs(gap) > spread * greatest(0.2, 4 * sqrt((1.0 / inside + 1.0 / outside) * labels / nullif(labelled_units, 0)))
    GROUP BY ALL
),

-- Short ids recur by chance.
responses AS (
    SELECT count(*) AS total, count(*) FILTER (WHERE is_repeated) AS repeated, min(response_id) FILTER (WHERE is_repeated) AS example
    FROM (SELECT response_id, min(trace_id) <> max(trace_id) AS is_repeated FROM spans WHERE kind = 'llm' AND length(response_id) >= 16 GROUP BY 1)
),

findings (finding, subject, count, total, remark) AS (
    SELECT CASE WHEN cause = 'damaged' THEN 'lost_files' ELSE 'rejects' END, cause, count, sum(count) OVER () + spans, remark
    FROM (SELECT cause, count(*) AS count, 'For example: ' || min(reason) || '. ' AS remark FROM rejects GROUP BY cause)
        CROSS JOIN (SELECT coalesce(max(total), 0) AS spans FROM recent_spans)

    UNION ALL
    SELECT 'tasks_without_time', NULL, untimed, untimed + timed, NULL
    FROM task_counts CROSS JOIN (SELECT count(*) AS untimed FROM untimed_tasks)

    UNION ALL
    SELECT CASE WHEN has_usage THEN 'unpriced_model' ELSE 'calls_without_usage' END, coalesce(model, '(no model named)'), calls, total,
        CASE WHEN has_usage THEN 'The catalogue is ' || price_catalogue() || '; `tracelake prices update` fetches the newest. ' END
    FROM unpriced CROSS JOIN (SELECT count(*) AS total FROM calls WHERE kind <> 'tool')

    UNION ALL
    SELECT
        unnest([
            'tasks_without_cost', 'success_by_status_alone', 'abandoned_tasks',
            'tasks_without_release', 'tasks_without_type', 'tasks_not_fully_priced', 'wrong_clock', 'sampled_tasks'
        ]),
        NULL,
        unnest([no_cost, by_status, abandoned, no_release, no_type, part_priced, wrong_clock, sampled]),
        unnest([total, successes, total, total, total, total, total, total]),
        NULL
    FROM task_counts

    UNION ALL
    SELECT
        CASE
            WHEN labels + reviews = 0 THEN 'tasks_without_outcome'
            WHEN passes = 0 AND labels >= 20 AND tasks > 2 * labels THEN 'only_failures_labelled'
            WHEN basis = 'judged' AND is_current THEN 'judge_without_reviews'
        END,
        agent, CASE WHEN labels + reviews = 0 THEN tasks ELSE labels END, total, NULL
    FROM eras CROSS JOIN (SELECT total FROM task_counts)

    UNION ALL
    SELECT sample || '_not_random', agent, inside, total, 'They differ from the other tasks in ' || aspects || '. ' FROM skews

    UNION ALL
    SELECT 'judge_gave_no_score', name || ': ' || result, count, total, NULL
    FROM (
        SELECT name, result, count(*) AS count, sum(count(*)) OVER (PARTITION BY name) AS total
        FROM judgements
        WHERE coalesce(time >= $since, true) AND coalesce(time < $until, true)
        GROUP BY name, result
    )
    WHERE result <> 'scored'

    UNION ALL
    SELECT unnest(['unreadable_values', 'dialect']), unnest([NULL, coalesce(dialect, '(none)')]), unnest([unreadable, spans]), total,
        unnest([NULL, CASE WHEN dialect IS NULL THEN 'Plain spans, such as HTTP requests. If model calls are among them, name their attributes under [ingest.attributes].' END])
    FROM recent_spans

    UNION ALL
    SELECT 'masked', kind, spans, total, NULL FROM masked CROSS JOIN (SELECT max(total) AS total FROM recent_spans)

    UNION ALL
    SELECT 'response_ids_in_several_traces', example, repeated, total, NULL FROM responses

    UNION ALL
    SELECT 'price_catalogue', price_catalogue(), count(*) FILTER (WHERE price_source = 'catalogue'), count(*), NULL FROM calls WHERE kind <> 'tool'
),

advice (position, level, finding, affects, reach, meaning, fix) AS (VALUES
    (0, 'warning', 'lost_files', 'success and cost', 1e9, 'files of the lake were lost',
        'Tasks that had been derived keep their figures. Load the rest again from its source.'),
    (1, 'warning', 'rejects', 'success and cost', 1, '{share} of the records could not be read',
        'See the `rejects` table; if a flag mends them, run `tracelake ingest --rejects` with it.'),
    (2, 'warning', 'unpriced_model', 'cost', 1, '{share} of the model calls have no price',
        'These calls are missing from every cost. Add a [[price]] for the model, or name a known one under [aliases], and run `tracelake rebuild`.'),
    (3, 'warning', 'calls_without_usage', 'cost', 1, '{share} of the model calls report no tokens',
        'These calls succeeded but report no tokens, so tokens and cost are too low. Streams often need usage turned on, as with stream_options.include_usage.'),
    (4, 'warning', 'tasks_without_cost', 'cost', 1, '{share} of the tasks show no cost',
        'These tasks show no model call, tokens or cost. Instrument the model client, or load logs with --map cost_usd=COLUMN.'),
    (4, 'warning', 'tasks_not_fully_priced', 'cost', 1, '{share} of the tasks have a cost that is partly unknown',
        'Their cost is a lower bound, and they are left out of cost per success. The findings on calls say which model lacks a price or tokens.'),
    (5, 'warning', 'success_by_status_alone', 'success', 1, '{share} of the successes only finished without error',
        'These tasks only finished without error, and may have answered wrongly. Add a [[judge]] or label some of the review queue, or set tracelake.success on the root span.'),
    (6, 'note', 'tasks_without_outcome', 'success', 1, '{share} of the tasks have no outcome',
        'These tasks are in no success rate until some of them have a score named success. Choose the tasks to score at random, or the rate is biased.'),
    (6, 'warning', 'judge_without_reviews', 'success', 1e9, 'no person has checked the judge',
        'The success rate takes these verdicts at their word, and judges often pass wrong answers. Label at least 10 random tasks of the review queue to correct it.'),
    (6, 'warning', 'scores_not_random', 'success', 1e9, 'the scored tasks are unlike the others',
        'These labels stand for all tasks, so the success rate is biased. Draw the tasks at random, or send such scores with sample = chosen.'),
    (6, 'warning', 'reviews_not_random', 'success', 1e9, 'the reviewed tasks are unlike the others',
        'These reviews correct the success rate, so it is biased. Label the review queue in order, or send such scores with sample = chosen.'),
    (6, 'warning', 'only_failures_labelled', 'success', 1e9, 'only failures are labelled',
        'Every label is a failure, so the success rate is zero. Label the successes too, or send these scores with sample = chosen.'),
    (6, 'warning', 'judge_gave_no_score', 'success', 0.2, 'the judge gave no score for {share} of its tasks',
        'The rate is biased if these tasks differ from the scored ones. See the table `judgements`; no_text means that prompts and replies are not recorded.'),
    (7, 'warning', 'abandoned_tasks', 'success', 1, '{share} of the tasks never sent their root span, and count as failed',
        'Their root span never came, so they count as failed. If they did not crash, flush the exporter before exit, sample whole traces, or raise tasks.timeout.'),
    (8, 'warning', 'tasks_without_release', NULL, 0.01, NULL,
        'Releases cannot be compared. Set the resource attribute service.version, or load logs with --set release=NAME.'),
    (9, 'warning', 'tasks_without_type', NULL, 0.01, NULL,
        'A change in the mix of work will look like drift. Set tracelake.task_type on the root span, or load logs with --map task_type=COLUMN.'),
    (10, 'warning', 'tasks_without_time', 'success and cost', 1, '{share} of the tasks have no time, and are in no period',
        'They are left out whenever --since or --until is given. Load logs with --map start_time=COLUMN or --set start_time=DATE.'),
    (11, 'warning', 'wrong_clock', 'success and cost', 0.1, '{share} of the tasks have a wrong clock',
        'Some spans are dated more than a day ahead, before 2000, or long before their root. Set the producer''s clock, and check the unit of its timestamps.'),
    (12, 'warning', 'unreadable_values', 'cost', 1, '{share} of the spans have a value that cannot be read',
        'A token count, cost or outcome had a value that cannot be one, and was left in `attributes`. See the spans whose `warnings` say unreadable_value.'),
    (13, 'warning', 'response_ids_in_several_traces', 'cost', 1, '{share} of the replies are counted more than once',
        'One reply is counted in each of these traces. If a resumed session logs its history again, or a cache replays replies with their usage, leave those spans out.'),
    (14, 'note', 'sampled_tasks', NULL, 0, NULL,
        'Each stands for as many tasks as its `weight` says, so counts and totals are estimates. In your own SQL, multiply by it.'),
    (14, 'note', 'masked', NULL, 0, NULL,
        'These spans held such a value, and store a hash in its place. The producer and Kafka have still seen it, so replace a real secret.'),
    (15, 'note', 'price_catalogue', NULL, 0, NULL,
        'Prices that have changed since then are not in it. `tracelake prices update` fetches the newest.'),
    (16, 'note', 'dialect', NULL, 0, NULL,
        NULL)
)

SELECT level, finding, subject, sum(count) AS count, CAST(sum(count) AS DOUBLE) / max(total) AS share,
    nullif(concat(max(remark), fix), '') AS fix, affects, least(reach * sum(count) / max(total), 1) AS harm, meaning
FROM findings JOIN advice USING (finding)
WHERE count > 0
GROUP BY position, level, finding, subject, advice.fix, affects, reach, meaning
ORDER BY position, finding, 4 DESC, subject
