-- The share of output tokens spent on reasoning, among the calls that report it.
--
-- Many libraries record reasoning for only some providers, and a call that does not say is not a
-- call without reasoning. So `output_tokens` covers only the calls that say, and
-- `reporting_share` is their share of the calls that succeeded. Running tasks are left out.

SELECT {by}
    whole(sum(weight)) AS tasks,
    whole(sum(reasoning_tokens * weight)) AS reasoning_tokens,
    whole(sum(reasoning_output_tokens * weight)) AS output_tokens,
    sum(reasoning_tokens * weight) / nullif(sum(reasoning_output_tokens * weight), 0) AS reasoning_ratio,
    sum(reasoning_calls * weight) / nullif(sum(billable_calls * weight), 0) AS reporting_share
FROM tasks
WHERE state <> 'running'
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
