-- How each arm's tasks are labelled, for each era and source. A label stands for 1 / share of healthy tasks.

-- Outcomes take few values, so alike tasks are added up before anything is worked out from them.
WITH alike AS (
    SELECT is_candidate, outcome, label, labelled_by, is_due, needs_label,
        count(*) AS tasks, sum(weight) AS weights, sum(weight * weight) AS squares
    FROM aged
    GROUP BY ALL
),

marked AS (
    SELECT *,
        is_due AND needs_label AS is_open,
        is_due AND NOT needs_label AS is_known,
        CASE WHEN is_due AND needs_label AND label IS NOT NULL THEN share_of(outcome) END AS share
    FROM alike
    WHERE outcome IS NOT NULL
)

SELECT is_candidate, era_of(outcome) AS era, basis_of(outcome) AS basis, CASE WHEN share IS NOT NULL THEN labelled_by END AS source,
    coalesce(sum(tasks) FILTER (WHERE is_healthy(outcome)), 0) AS healthy,
    coalesce(sum(tasks) FILTER (WHERE is_healthy(outcome) AND label_of(outcome) IS NOT NULL), 0) AS healthy_with_label,
    coalesce(sum(tasks) FILTER (WHERE is_open), 0) AS open,
    coalesce(sum(tasks) FILTER (WHERE share IS NOT NULL), 0) AS labels,
    coalesce(sum(weights) FILTER (WHERE is_open), 0) AS open_weight,
    coalesce(sum(squares) FILTER (WHERE is_open), 0) AS open_squares,
    coalesce(sum(weights) FILTER (WHERE is_known), 0) AS known_weight,
    coalesce(sum(squares) FILTER (WHERE is_known), 0) AS known_squares,
    coalesce(sum(weights / share), 0) AS label_weight,
    coalesce(sum(squares / (share * share)), 0) AS label_squares,
    coalesce(sum(weights / share * label), 0) AS pass_weight,
    min(share) AS least_share
FROM marked
GROUP BY ALL
