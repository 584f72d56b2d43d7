-- The share of tasks that pass a weighted checklist of scores.
--
-- Write the checklist as `correct=3,cited,!hallucination=2`: each score with its weight, 1 if it has none, and with `!`
-- before one that should be low. An item is met if its value is at least the threshold (under it, with `!`), on every
-- span that was judged. A person's score outranks the others, and then the latest does. A task is accepted if it earns
-- the `pass` share of the weight and meets every `required` item. The first row is the whole checklist, over the tasks
-- that have every item; `unscored` counts the closed tasks that do not. The other rows are the items. Feedback and
-- chosen scores do not count.
--
-- param checklist text required: the scores and their weights
-- param pass number = 0.8: the share of the weight that a task must earn
-- param required text: items that must be met whatever the total, separated by commas
-- param threshold number = 0.5: the value that decides an item

WITH written AS (
    SELECT trim(entry) AS entry FROM (SELECT unnest(string_to_array($checklist, ',')) AS entry)
),

parsed AS (
    SELECT trim(ltrim(split_part(entry, '=', 1), '!')) AS item, starts_with(entry, '!') AS should_be_low,
        CASE WHEN entry LIKE '%=%' THEN TRY_CAST(trim(split_part(entry, '=', 2)) AS DOUBLE) ELSE 1 END AS weight,
        string_to_array(regexp_replace(trim(coalesce($required, '')), '\s*,\s*', ',', 'g'), ',') AS required
    FROM written
    WHERE entry <> ''
),

listed AS (
    SELECT *, array_agg(item) OVER () AS items, count(*) OVER (PARTITION BY item) AS mentions FROM parsed
),

checklist AS (
    SELECT item, should_be_low, weight, array_has(required, item) AS is_required
    FROM listed
    WHERE insist(weight > 0 AND mentions = 1, 'the checklist must name `' || item || '` once, with a weight above 0')
        AND insist(array_has_all(array_append(items, ''), required), 'every required item must be in the checklist')
        AND insist($pass BETWEEN 0 AND 1, 'pass is a share of the weight, from 0 to 1')
),

ranked AS (
    SELECT trace_id, item, (value >= $threshold) <> should_be_low AS is_met,
        row_number() OVER (
            PARTITION BY trace_id, coalesce(span_id, response_id), item ORDER BY coalesce(judge = 'human', false) DESC, time DESC, value
        ) AS rank
    FROM latest_scores JOIN checklist ON name = item
    WHERE value IS NOT NULL AND sample = 'random'
),

marks AS (
    SELECT {by} tasks.trace_id, checklist.item, checklist.weight, tasks.weight AS stands_for, is_required, met
    FROM tasks CROSS JOIN checklist
        LEFT JOIN (SELECT trace_id, item, min(CAST(is_met AS DOUBLE)) AS met FROM ranked WHERE rank = 1 GROUP BY ALL) AS scored
            ON scored.trace_id = tasks.trace_id AND scored.item = checklist.item
    WHERE state <> 'running'
),

totals AS (
    SELECT {by} trace_id, stands_for,
        sum(weight) AS weight,
        CASE WHEN count(met) = count(*) THEN sum(met * weight) / sum(weight) END AS earned,
        count(*) FILTER (WHERE is_required AND met = 0) AS missed
    FROM marks
    GROUP BY ALL
),

results AS (
    SELECT {by} false AS is_item, '(checklist)' AS item, weight, stands_for, earned, CAST(earned >= $pass - 1e-9 AS DOUBLE) * CAST(missed = 0 AS DOUBLE) AS met
    FROM totals
    UNION ALL
    SELECT {by} true, item, weight, stands_for, met AS earned, met FROM marks
)

SELECT {by} item,
    max(weight) AS weight,
    weighted_count(met IS NOT NULL, stands_for) AS tasks,
    weighted_count(met = 1, stands_for) AS accepted,
    weighted_avg(met, stands_for) AS rate,
    rate_low(met * stands_for, stands_for) AS low,
    rate_high(met * stands_for, stands_for) AS high,
    weighted_avg(earned, stands_for) AS mean_earned,
    weighted_count(met IS NULL, stands_for) AS unscored
FROM results
GROUP BY {by} is_item, item
ORDER BY {by} is_item, item
