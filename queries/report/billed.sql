-- What calls used and cost, in this period and the one before. The report's other queries read it as `billed`.

SELECT task_start_time >= $since AS is_current, agent, task_type, model, tool,
    price_source,
    -- A reported cost has no parts unless its model has a list price.
    fee_usd IS NOT NULL AS has_parts,
    count(*) AS calls,
    sum(cost_usd) AS usd,
    sum(input_tokens) AS input, sum(cache_read_tokens) AS cache_read, sum(cache_write_tokens) AS cache_write, sum(output_tokens) AS output,
    sum(uncached_cost_usd) AS uncached_usd, sum(cache_read_cost_usd) AS cache_read_usd, sum(cache_write_cost_usd) AS cache_write_usd,
    sum(output_cost_usd) AS output_usd, sum(reasoning_cost_usd) AS reasoning_usd, sum(fee_usd) AS fee_usd,
    sum(cache_savings_usd) AS cache_savings_usd
FROM calls
WHERE task_start_time >= $previous_since AND price_source <> 'parent'
GROUP BY ALL
