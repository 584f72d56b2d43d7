-- A sampled task stands for as many as its weight says. These are the aggregates that allow for that.

-- An estimated count, as a whole number.
CREATE MACRO whole(amount) AS CAST(round(amount) AS BIGINT);

-- How many there were that meet the condition.
CREATE MACRO weighted_count(condition, weight) AS whole(coalesce(sum(CASE WHEN condition THEN weight END), 0));

-- A row's weight, if it has the amount.
CREATE MACRO weight_of(amount, weight) AS CASE WHEN amount IS NOT NULL THEN weight END;

CREATE MACRO weighted_avg(amount, weight) AS
    sum(CAST(amount AS DOUBLE) * weight_of(amount, weight)) / nullif(sum(weight_of(amount, weight)), 0);
