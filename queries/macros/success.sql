-- The one estimate of success, and of cost per success. Every job, panel, report and alert takes them from here.
-- docs/success-method.md explains the method.

-- A task's cost, if all of it is known.
CREATE MACRO known_usd(cost_usd, unpriced_calls) AS CASE WHEN unpriced_calls = 0 THEN cost_usd END;

-- A task's labels, and the era that says what they rest on, as one number. It is NULL for a task that is in no rate.
CREATE MACRO outcome() AS outcome_of(
    agent, environment, start_time, state, ending, success, success_source, reported_success, verdict, verdict_share, review
);

-- The same, had the task got no verdict and no review.
CREATE MACRO field_outcome() AS outcome_of(
    agent, environment, start_time, state, ending, success, success_source, reported_success, NULL, NULL, NULL
);

-- The aggregate that adds outcomes up, over the columns of `tasks`. The aggregate merged() adds tallies up in turn.
CREATE MACRO tally() AS tally_of(outcome(), weight, session_id, known_usd(cost_usd, unpriced_calls), start_time);

-- A struct of the rate, the cost per success, their intervals and their basis.
CREATE MACRO success() AS success_of(tally());

-- The spend of the tasks whose cost is known, over their successes. Failures and retries are part of what a success costs.
CREATE MACRO cost_per_success() AS get_field(success(), 'usd_per_success');

-- Whether two such structs may be compared: they have the same basis, and take the same judges at their word.
CREATE MACRO are_alike(one, other) AS
    get_field(one, 'basis') = get_field(other, 'basis') AND (get_field(one, 'judged_by') IS NOT DISTINCT FROM get_field(other, 'judged_by'));

-- A mean of few estimates can stray past 0 or 1.
CREATE MACRO as_rate(mean) AS CASE WHEN mean < 0 THEN 0 WHEN mean > 1 THEN 1 ELSE mean END;

-- For an analysis that needs plain outcomes: a task's own, if it is in a fair sample. Every failure by error is known, but
-- only `labelled_share` of the healthy tasks are, so only that share of those failures is kept. Where tasks had different
-- chances of a label, all are thinned to `least_share`.
CREATE MACRO sampled_outcome(outcome, trace_id, labelled_share, least_share) AS CASE
    WHEN is_healthy(outcome) AND share_of(outcome) <= least_share THEN label_of(outcome)
    WHEN is_healthy(outcome) AND hash_share(trace_id || ' thinned') < least_share / share_of(outcome) THEN label_of(outcome)
    WHEN NOT is_healthy(outcome) AND hash_share(trace_id || ' thinned') < coalesce(labelled_share, 1) THEN label_of(outcome)
END;

-- Those two shares, as aggregates.
CREATE MACRO least_share(outcome) AS min(CASE WHEN is_healthy(outcome) AND label_of(outcome) IS NOT NULL THEN share_of(outcome) END);
CREATE MACRO labelled_share(outcome) AS
    coalesce(least_share(outcome) * sum(CASE WHEN is_healthy(outcome) AND label_of(outcome) IS NOT NULL THEN 1 / share_of(outcome) END), 0)
        / nullif(sum(CAST(is_healthy(outcome) AS DOUBLE)), 0);

-- Whether a group has enough healthy tasks to show those shares.
CREATE MACRO shows_its_share(outcome) AS count(CASE WHEN is_healthy(outcome) THEN 1 END) >= 20;
