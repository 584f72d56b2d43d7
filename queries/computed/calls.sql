-- The columns of `calls` that are not stored. A time that is cast to a number is in microseconds.

SELECT
    CASE WHEN has_wrong_time IS NULL AND end_time >= start_time THEN (CAST(end_time AS BIGINT) - CAST(start_time AS BIGINT)) / 1e3 END AS duration_ms,
    greatest(input_tokens - coalesce(cache_read_tokens, 0) - coalesce(cache_write_tokens, 0), 0) * input_price / 1e6 AS uncached_cost_usd,
    cache_read_tokens * cache_read_price / 1e6 AS cache_read_cost_usd,
    cache_write_tokens * cache_write_price / 1e6 AS cache_write_cost_usd,
    (greatest(coalesce(output_tokens, 0) - coalesce(reasoning_tokens, 0), 0) * output_price
        + coalesce(reasoning_tokens, 0) * coalesce(reasoning_price, output_price)) / 1e6 AS output_cost_usd,
    reasoning_tokens * coalesce(reasoning_price, output_price) / 1e6 AS reasoning_cost_usd,
    (coalesce(cache_read_tokens + cache_write_tokens, cache_read_tokens, cache_write_tokens) * coalesce(price_without_cache, input_price)
        - coalesce(cache_read_tokens * cache_read_price, 0) - coalesce(cache_write_tokens * cache_write_price, 0)) / 1e6 AS cache_savings_usd
FROM calls
