-- pass@k, pass^k, and the spread between trials.
--
-- The trials of a task key are its tasks with a known outcome. `pass_at_k` is the chance that at least one of k trials
-- succeeds, and `pass_all_k` that all do; both are the unbiased estimates from all of a key's trials, averaged over
-- keys. Keys with fewer than k trials are left out, and counted in `short_keys`. The last columns are the lowest, the
-- highest and the standard deviation of the success rates of the first trials, the second trials, and so on. Outcomes
-- are taken as they were given: reviews do not correct a judge here.
--
-- param k integer: the number of trials; if unset, the fewest that any key has
-- param trial column = attributes.trial: orders a key's trials; after it, their start does

WITH keyed AS (
    SELECT *, outcome() AS outcome FROM tasks WHERE task_key IS NOT NULL
),

known AS (
    SELECT keyed.* EXCEPT (success), sampled_outcome(outcome, trace_id, labelled, least) AS success
    FROM (SELECT era_of(outcome) AS era, labelled_share(outcome) AS labelled, least_share(outcome) AS least FROM keyed GROUP BY 1)
        JOIN keyed ON era = era_of(outcome)
),

trials AS (
    SELECT {by} task_key, CAST(success AS DOUBLE) AS passed, weight,
        row_number() OVER (PARTITION BY {by} task_key ORDER BY TRY_CAST(CAST({trial} AS VARCHAR) AS DOUBLE), {trial}, start_time, trace_id) AS trial,
        count(*) OVER (PARTITION BY {by} task_key) AS tries,
        -- A key is about as likely to have been seen as its likeliest trial.
        min(weight) OVER (PARTITION BY {by} task_key) AS key_weight,
        -- Where trials were sampled, those at hand pass as often as all of them did.
        sum(CAST(success AS DOUBLE) * weight) OVER (PARTITION BY {by} task_key) * count(*) OVER (PARTITION BY {by} task_key)
            / sum(weight) OVER (PARTITION BY {by} task_key) AS passes
    FROM known
    WHERE success IS NOT NULL AND insist(coalesce($k, 1) >= 1, 'k must be at least 1')
),

sized AS (
    SELECT *, coalesce($k, min(tries) OVER ()) AS k FROM trials
),

-- Only the trials that every key has are compared with each other.
rated AS (
    SELECT *,
        min(CASE WHEN tries >= k THEN tries END) OVER (PARTITION BY {by} true) AS common_tries,
        sum(CASE WHEN tries >= k THEN passed * weight END) OVER (PARTITION BY {by} trial)
            / sum(CASE WHEN tries >= k THEN weight END) OVER (PARTITION BY {by} trial) AS trial_rate
    FROM sized
),

-- A key's estimates are on the row of its first trial.
estimates AS (
    SELECT {by} k, trial, tries, common_tries, key_weight,
        CASE WHEN trial = 1 AND tries >= k THEN passes / tries END AS one,
        CASE WHEN trial = 1 THEN 1 - chance_of_all(tries - passes, tries, k) END AS any_of_k,
        CASE WHEN trial = 1 THEN chance_of_all(passes, tries, k) END AS all_of_k,
        CASE WHEN tries >= k AND trial <= common_tries THEN trial_rate END AS trial_rate
    FROM rated
)

SELECT {by}
    count(one) AS task_keys,
    weighted_avg(one, key_weight) AS pass_at_1,
    weighted_avg(any_of_k, key_weight) AS pass_at_k,
    weighted_avg(all_of_k, key_weight) AS pass_all_k,
    max(k) AS k,
    rate_low(one * common_tries * key_weight, common_tries * key_weight) AS pass_at_1_low,
    rate_high(one * common_tries * key_weight, common_tries * key_weight) AS pass_at_1_high,
    rate_low(any_of_k * key_weight, key_weight) AS pass_at_k_low,
    rate_high(any_of_k * key_weight, key_weight) AS pass_at_k_high,
    rate_low(all_of_k * key_weight, key_weight) AS pass_all_k_low,
    rate_high(all_of_k * key_weight, key_weight) AS pass_all_k_high,
    count(*) FILTER (WHERE trial = 1 AND tries < k) AS short_keys,
    min(trial_rate) AS trial_min,
    max(trial_rate) AS trial_max,
    CASE WHEN max(common_tries) > 1 THEN stddev_pop(trial_rate) END AS trial_sd
FROM estimates
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} task_keys
