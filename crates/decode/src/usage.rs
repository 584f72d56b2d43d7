//! Brings token counts to one meaning: input includes the cache, and output includes reasoning.

use serde_json::Value;
use tracelake_model::Usage;

use crate::Counted;

/// Far above any real count, and low enough that sums over a lake cannot overflow.
pub(crate) const MAX_COUNT: i64 = 1_000_000_000_000;

/// Where usage objects divide their tokens by modality.
const INPUT_DETAILS: &[&str] =
    &["/prompt_tokens_details", "/input_tokens_details", "/input_token_details", "/promptTokensDetails"];
const CACHE_DETAILS: &[&str] =
    &["/input_token_details/cached_tokens_details", "/cache_tokens_details", "/cacheTokensDetails"];
const OUTPUT_DETAILS: &[&str] = &[
    "/completion_tokens_details",
    "/output_tokens_details",
    "/output_token_details",
    "/candidates_tokens_details",
    "/candidatesTokensDetails",
];

/// What is known of how a source counts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counting {
    pub(crate) total: Option<i64>,
    pub(crate) cache: Option<Counted>,
    pub(crate) reasoning: Option<Counted>,
}

/// What a call's own numbers show about its cache and its reasoning. A part is outside its whole if only that explains
/// the total, or if it exceeds the whole. It is inside if the total adds up without it.
pub(crate) fn shown_by(usage: Usage, total: Option<i64>) -> [Option<Counted>; 2] {
    let input = usage.input.unwrap_or(0);
    let output = usage.output.unwrap_or(0);
    let cached = with_long_writes(usage).cached();
    let reasoning = usage.reasoning.unwrap_or(0);
    let surplus = total.map(|total| total - input - output);
    let both_explain = surplus == Some(cached + reasoning);
    let cache_explains = surplus == Some(cached);
    let reasoning_explains = surplus == Some(reasoning) && !cache_explains;
    let adds_up = surplus == Some(0) || cache_explains || reasoning_explains;
    let shown = |is_outside: bool| if is_outside { Some(Counted::Outside) } else { adds_up.then_some(Counted::Inside) };
    [
        shown(both_explain || cache_explains || cached > input),
        shown(both_explain || reasoning_explains || reasoning > output),
    ]
}

fn with_long_writes(usage: Usage) -> Usage {
    Usage { cache_write: usage.cache_write.max(usage.cache_write_1h.filter(|tokens| *tokens > 0)), ..usage }
}

/// A part counts as outside its whole if the source says so, or else if its own numbers show it.
pub(crate) fn inclusive(usage: Usage, counting: Counting) -> Usage {
    let [cache, reasoning] = shown_by(usage, counting.total);
    let mut usage = with_long_writes(usage);
    if usage.cached() > 0 && counting.cache.or(cache) == Some(Counted::Outside) {
        usage.input = Some(usage.input.unwrap_or(0) + usage.cached());
    }
    if usage.reasoning > Some(0) && counting.reasoning.or(reasoning) == Some(Counted::Outside) {
        usage.output = Some(usage.output.unwrap_or(0) + usage.reasoning.unwrap_or(0));
    }
    usage
}

pub(crate) fn count_from(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(&number)).then_some(number as i64)
}

/// A number in JSON that may have been through a spreadsheet or a data frame, and be `"219"` or `219.0` by now.
pub(crate) trait Numeric {
    fn number(&self) -> Option<f64>;

    fn whole(&self) -> Option<u64> {
        count_from(self.number()?).map(i64::unsigned_abs)
    }
}

impl Numeric for Value {
    fn number(&self) -> Option<f64> {
        self.as_f64().or_else(|| self.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
    }
}

/// Reads a usage object in the shape of OpenAI, Anthropic, Google, MLflow or Langfuse.
pub(crate) fn from_object(object: &Value) -> Usage {
    let first = |paths: &[&str]| paths.iter().find_map(|path| count_from(object.pointer(path)?.number()?));
    let mut usage = Usage {
        input: first(&["/prompt_tokens", "/input_tokens", "/input", "/prompt_token_count", "/promptTokenCount"]),
        cache_read: first(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cache_read_input_tokens",
            "/input_cache_read",
            "/input_cached_tokens",
            "/input_token_details/cached_tokens",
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
        audio_input: modality(object, INPUT_DETAILS, "audio").or(first(&["/input_audio", "/input_audio_tokens"])),
        audio_cache_read: modality(object, CACHE_DETAILS, "audio"),
        audio_output: modality(object, OUTPUT_DETAILS, "audio").or(first(&["/output_audio", "/output_audio_tokens"])),
        image_input: modality(object, INPUT_DETAILS, "image").or(first(&["/input_image", "/input_image_tokens"])),
        image_output: modality(object, OUTPUT_DETAILS, "image").or(first(&["/output_image", "/output_image_tokens"])),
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
        if has("input") {
            usage.input =
                usage.input.map(|text| text + usage.audio_input.unwrap_or(0) + usage.image_input.unwrap_or(0));
        }
        if has("output") {
            usage.output =
                usage.output.map(|text| text + usage.audio_output.unwrap_or(0) + usage.image_output.unwrap_or(0));
        }
    }
    inclusive(usage, counting)
}

/// OpenAI has a member for each modality, and Google has a list.
fn modality(object: &Value, places: &[&str], name: &str) -> Option<i64> {
    let details = places.iter().find_map(|place| object.pointer(place))?;
    let count = match details {
        Value::Array(parts) => {
            let part = parts
                .iter()
                .find(|part| part["modality"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name)))?;
            part.get("tokenCount").or(part.get("token_count"))?
        }
        _ => details.get(format!("{name}_tokens"))?,
    };
    count_from(count.number()?)
}
