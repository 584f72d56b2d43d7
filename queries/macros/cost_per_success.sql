-- Cost per success: the spend of the tasks whose outcome and cost are both known, over their successes. Failures and
-- retries are part of what a success costs. Every job, panel, report and verdict takes the figure from here.

-- A task's cost, if all of it is known.
CREATE MACRO known_usd(cost_usd, unpriced_calls) AS CASE WHEN unpriced_calls = 0 THEN cost_usd END;

-- What one task adds to the spend, and what it adds to the successes. A query that adds tasks up in stages sums these.
CREATE MACRO judged_usd(usd, success, weight) AS CASE WHEN success IS NOT NULL THEN usd * weight END;
CREATE MACRO judged_successes(usd, success, weight) AS CASE WHEN usd IS NOT NULL THEN CAST(success AS DOUBLE) * weight END;

-- The figure from those two sums.
CREATE MACRO usd_per_success(usd, successes) AS usd / nullif(successes, 0);

-- The figure as an aggregate over the columns of `tasks`.
CREATE MACRO cost_per_success() AS usd_per_success(
    sum(judged_usd(known_usd(cost_usd, unpriced_calls), success, weight)),
    sum(judged_successes(known_usd(cost_usd, unpriced_calls), success, weight))
);
