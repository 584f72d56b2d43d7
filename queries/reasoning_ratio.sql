-- The share of output tokens spent on reasoning, among the calls that report it.
--
-- Many libraries record reasoning for only some providers, and a call that does not say is not a
-- call without reasoning. So `output_tokens` covers only the calls that say, and
-- `reporting_share` is their share of the calls that succeeded. Running tasks are left out.

SELECT {by}
    count(*) AS tasks,
    sum(reasoning_tokens) AS reasoning_tokens,
    sum(reasoning_output_tokens) AS output_tokens,
    CAST(sum(reasoning_tokens) AS DOUBLE) / nullif(sum(reasoning_output_tokens), 0) AS reasoning_ratio,
    CAST(sum(reasoning_calls) AS DOUBLE) / nullif(sum(billable_calls), 0) AS reporting_share
FROM tasks
WHERE state <> 'running'
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
