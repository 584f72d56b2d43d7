//! Brings token counts to one meaning: input includes the cache, and output includes reasoning.

use serde_json::Value;
use tracelake_model::Usage;

use crate::Counted;

/// Far above any real count, and low enough that sums over a lake cannot overflow.
pub(crate) const MAX_COUNT: i64 = 1_000_000_000_000;

/// What is known of how a source counts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counting {
    pub(crate) total: Option<i64>,
    pub(crate) cache: Option<Counted>,
    pub(crate) reasoning: Option<Counted>,
}

/// A part counts as outside its whole if the source says so, if only that explains the total, or if it exceeds the whole.
pub(crate) fn inclusive(mut usage: Usage, counting: Counting) -> Usage {
    usage.cache_write = usage.cache_write.max(usage.cache_write_1h.filter(|tokens| *tokens > 0));
    let input = usage.input.unwrap_or(0);
    let output = usage.output.unwrap_or(0);
    let cached = usage.cached();
    let reasoning = usage.reasoning.unwrap_or(0);
    let surplus = counting.total.map(|total| total - input - output).filter(|surplus| *surplus > 0);
    let both_explain = surplus == Some(cached + reasoning);
    let is_outside = |stated: Option<Counted>, explains: bool, exceeds: bool| {
        stated.map_or(both_explain || explains || exceeds, |stated| stated == Counted::Outside)
    };
    if cached > 0 && is_outside(counting.cache, surplus == Some(cached), cached > input) {
        usage.input = Some(input + cached);
    }
    let reasoning_explains = surplus == Some(reasoning) && surplus != Some(cached);
    if reasoning > 0 && is_outside(counting.reasoning, reasoning_explains, reasoning > output) {
        usage.output = Some(output + reasoning);
    }
    usage
}

pub(crate) fn count_from(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(&number)).then_some(number as i64)
}

/// Reads a usage object in the shape of OpenAI, Anthropic, Google, MLflow or Langfuse.
pub(crate) fn from_object(object: &Value) -> Usage {
    let first = |paths: &[&str]| paths.iter().find_map(|path| count_from(object.pointer(path)?.as_f64()?));
    let mut usage = Usage {
        input: first(&["/prompt_tokens", "/input_tokens", "/input", "/prompt_token_count", "/promptTokenCount"]),
        cache_read: first(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cache_read_input_tokens",
            "/input_cache_read",
            "/input_cached_tokens",
            "/cached_content_token_count",
            "/cachedContentTokenCount",
        ]),
        cache_write: first(&[
            "/cache_creation_input_tokens",
            "/input_cache_creation",
            "/prompt_tokens_details/cache_write_tokens",
            "/prompt_tokens_details/cache_creation_tokens",
            "/input_tokens_details/cache_write_tokens",
        ]),
        cache_write_1h: first(&[
            "/cache_creation/ephemeral_1h_input_tokens",
            "/cache_creation_ephemeral_1h_input_tokens",
            "/cache_creation_input_tokens_above_1hr",
            "/prompt_tokens_details/cache_creation_token_details/ephemeral_1h_input_tokens",
        ]),
        output: first(&[
            "/completion_tokens",
            "/output_tokens",
            "/output",
            "/candidates_token_count",
            "/candidatesTokenCount",
        ]),
        reasoning: first(&[
            "/completion_tokens_details/reasoning_tokens",
            "/output_tokens_details/reasoning_tokens",
            "/output_tokens_details/thinking_tokens",
            "/output_reasoning",
            "/output_reasoning_tokens",
            "/thoughts_token_count",
            "/thoughtsTokenCount",
        ]),
        web_searches: first(&["/server_tool_use/web_search_requests"]),
    };
    let total = first(&["/total_tokens", "/total", "/total_token_count", "/totalTokenCount"]);
    let has = |key: &str| object.get(key).is_some();
    let mut counting = Counting { total, ..Counting::default() };
    if total != Some(usage.input.unwrap_or(0) + usage.output.unwrap_or(0)) {
        // Langfuse keeps disjoint buckets, and Anthropic's own object leaves the cache out of the input.
        let is_anthropic =
            has("input_tokens") && (has("cache_read_input_tokens") || has("cache_creation_input_tokens"));
        counting.cache = (has("input") || is_anthropic).then_some(Counted::Outside);
        counting.reasoning = has("output").then_some(Counted::Outside);
        usage.input = usage.input.map(|input| input + first(&["/input_audio"]).unwrap_or(0));
        usage.output = usage.output.map(|output| output + first(&["/output_audio"]).unwrap_or(0));
    }
    inclusive(usage, counting)
}
