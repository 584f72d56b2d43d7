-- The same traffic at another model's prices.
--
-- Each call keeps its token counts, cache use included, and pays the other model's standard rates, with its
-- long-context tiers. Tools' fees, and calls without token counts, cost what they did. The other model would use other
-- numbers of tokens and succeed at another rate, which this cannot show: try it on a canary, or with `compare`.
-- Both totals cover only the calls whose present cost is known; `newly_priced_usd` is what the others would cost.
--
-- param model text required: the model whose prices apply; PROVIDER/MODEL for a reseller's
-- param instead_of text: only move the calls whose model starts with this; embeddings move only so
-- param at time: the date of the prices; today's if unset

WITH usage AS (
    SELECT trace_id, kind, price_source, cost_usd AS usd,
        row_number() OVER (PARTITION BY trace_id ORDER BY step) = 1 AS is_first_of_task,
        kind <> 'tool' AND coalesce(starts_with(model, $instead_of), $instead_of IS NULL AND kind <> 'embedding') AS is_chosen,
        input_tokens AS input, cache_read_tokens AS cache_read, cache_write_tokens AS cache_write,
        cache_write_1h_tokens AS cache_write_1h, output_tokens AS output, reasoning_tokens AS reasoning, web_searches,
        audio_input_tokens, audio_cache_read_tokens, audio_output_tokens, image_input_tokens, image_output_tokens
    FROM calls
    WHERE price_source <> 'parent'
),

repriced AS (
    SELECT {by} trace_id, kind, price_source, usd * weight AS usd, is_chosen, weight, is_first_of_task,
        -- A total that stands in for several calls is as long, for the tiers, as their average.
        cost_on(
            CASE WHEN is_chosen THEN $model END, coalesce($at, now()), CASE WHEN kind = 'agent' THEN llm_calls END,
            input, cache_read, cache_write, cache_write_1h, output, reasoning, web_searches,
            audio_input_tokens, audio_cache_read_tokens, audio_output_tokens, image_input_tokens, image_output_tokens
        ) * weight AS new_usd
    FROM usage JOIN tasks USING (trace_id)
)

SELECT {by}
    weighted_count(is_first_of_task, weight) AS tasks,
    sum(usd) AS actual_usd,
    sum(coalesce(new_usd, usd)) FILTER (WHERE usd IS NOT NULL) AS what_if_usd,
    CASE WHEN count(new_usd + usd) > 0 THEN sum(coalesce(new_usd, usd)) FILTER (WHERE usd IS NOT NULL) / nullif(sum(usd), 0) - 1 END AS change,
    weighted_count(new_usd IS NOT NULL, weight) AS moved_calls,
    weighted_count(is_chosen AND new_usd IS NULL, weight) AS calls_without_tokens,
    weighted_count(usd IS NULL, weight) AS unpriced_calls,
    sum(new_usd) FILTER (WHERE usd IS NULL) AS newly_priced_usd
FROM repriced
GROUP BY ALL
HAVING count(*) > 0
ORDER BY {by} tasks
