-- How each arm's tasks are labelled, for each era and source. A label stands for 1 / share of healthy tasks.

WITH marked AS (
    SELECT is_candidate, outcome, weight, label, labelled_by,
        is_due AND needs_label AS is_open,
        is_due AND NOT needs_label AS is_known,
        CASE WHEN is_due AND needs_label AND label IS NOT NULL THEN weight / share_of(outcome) END AS stands_for
    FROM aged
    WHERE outcome IS NOT NULL
)

SELECT is_candidate, era_of(outcome) AS era, basis_of(outcome) AS basis, CASE WHEN stands_for IS NOT NULL THEN labelled_by END AS source,
    count(*) FILTER (WHERE is_healthy(outcome)) AS healthy,
    count(*) FILTER (WHERE is_healthy(outcome) AND label_of(outcome) IS NOT NULL) AS healthy_with_label,
    count(*) FILTER (WHERE is_open) AS open,
    count(stands_for) AS labels,
    coalesce(sum(weight) FILTER (WHERE is_open), 0) AS open_weight,
    coalesce(sum(weight * weight) FILTER (WHERE is_open), 0) AS open_squares,
    coalesce(sum(weight) FILTER (WHERE is_known), 0) AS known_weight,
    coalesce(sum(weight * weight) FILTER (WHERE is_known), 0) AS known_squares,
    coalesce(sum(stands_for), 0) AS label_weight,
    coalesce(sum(stands_for * stands_for), 0) AS label_squares,
    coalesce(sum(stands_for * label), 0) AS pass_weight,
    min(weight / stands_for) AS least_share
FROM marked
GROUP BY ALL
