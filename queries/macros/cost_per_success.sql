-- Cost per success: the spend of the tasks whose outcome is known, over their successes. Failures and retries are part
-- of what a success costs. Every job, panel, report and verdict takes the figure from here.

-- What one task adds to the spend, and what it adds to the successes. A query that adds tasks up in stages sums these.
CREATE MACRO judged_usd(cost_usd, success) AS CASE WHEN success IS NOT NULL THEN cost_usd END;
CREATE MACRO judged_successes(cost_usd, success) AS CAST(success AS DOUBLE);

-- The figure from those two sums.
CREATE MACRO usd_per_success(usd, successes) AS usd / nullif(successes, 0);

-- The figure as an aggregate over tasks.
CREATE MACRO cost_per_success(cost_usd, success) AS
    usd_per_success(sum(judged_usd(cost_usd, success)), sum(judged_successes(cost_usd, success)));
