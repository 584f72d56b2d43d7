-- Tokens and their cost, by group, model, tier and kind of token. Fees, and costs that came without tokens, are left out.
--
-- A tier is anything beside the kind that sets a model's rate: its provider, its service tier, or a long context.

WITH kinds AS (
    SELECT agent, task_type, is_current, model, has_parts,
        concat(provider, '/', service_tier, '/', long_context_above) AS tier,
        long_context_above IS NOT NULL AS is_long_context,
        unnest(['input', 'input', 'input', 'output', 'any']) AS family,
        unnest(['uncached', 'cache_read', 'cache_write', 'output', 'any']) AS kind,
        unnest([input - coalesce(cache_read, 0) - coalesce(cache_write, 0), cache_read, cache_write, output, coalesce(input + output, input, output)]) AS tokens,
        unnest([uncached_usd, cache_read_usd, cache_write_usd, output_usd, usd]) AS usd
    FROM billed
)

SELECT agent, task_type, is_current, model, tier, is_long_context, family, kind, sum(tokens) AS tokens, sum(usd) AS usd
FROM kinds
WHERE has_parts = (kind <> 'any') AND tokens > 0 AND usd IS NOT NULL
GROUP BY ALL
