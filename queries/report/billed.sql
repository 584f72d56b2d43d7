-- What calls used and cost, in this period and the one before. The report's other queries read it as `billed`.

SELECT task_start_time >= $since AS is_current, agent, task_type, model, tool,
    price_source, provider, service_tier, long_context_above,
    -- A reported cost has no parts unless its model has a list price.
    fee_usd IS NOT NULL AS has_parts,
    sum(weight) AS calls,
    sum(cost_usd * weight) AS usd,
    sum(input_tokens * weight) AS input, sum(cache_read_tokens * weight) AS cache_read, sum(cache_write_tokens * weight) AS cache_write, sum(output_tokens * weight) AS output,
    sum(uncached_cost_usd * weight) AS uncached_usd, sum(cache_read_cost_usd * weight) AS cache_read_usd, sum(cache_write_cost_usd * weight) AS cache_write_usd,
    sum(output_cost_usd * weight) AS output_usd, sum(reasoning_cost_usd * weight) AS reasoning_usd, sum(fee_usd * weight) AS fee_usd,
    sum(cache_savings_usd * weight) AS cache_savings_usd
FROM calls
WHERE (task_start_time >= $since OR task_start_time >= $previous_since AND task_start_time < $previous_until) AND price_source <> 'parent'
GROUP BY ALL
