use crate::row::row;
use crate::usage::usage_columns;
use crate::{SpanKind, Status, Text, Time};

row! {
    /// One real model or tool call of a closed task, however many spans reported it.
    pub struct CallOf as Call {
        /// The task's trace.
        pub trace_id: Text,
        /// The outermost span that reported the call.
        pub span_id: Text,
        /// llm, embedding or tool; agent for a parent's total that stands in for calls without usage.
        pub kind: SpanKind,
        /// The task's key.
        pub task_key: Option<Text>,
        /// The task's agent.
        pub agent: Option<Text>,
        /// The task's release.
        pub release: Option<Text>,
        /// The task's type.
        pub task_type: Option<Text>,
        /// The task's environment.
        pub environment: Option<Text>,
        /// The task's session.
        pub session_id: Option<Text>,
        /// The task's user.
        pub user_id: Option<Text>,
        /// When the task started.
        pub task_start_time: Option<Time>,
        /// The agent or sub-agent that made the call.
        pub called_by: Option<Text>,
        /// Whether a sub-agent made the call.
        pub in_subagent: bool,
        /// When the call started.
        pub start_time: Option<Time>,
        /// When the call ended.
        pub end_time: Option<Time>,
        /// Milliseconds from start to end.
        pub duration_ms: Option<f64>,
        /// One of ok, error, unset.
        pub status: Status,
        /// The class of the error.
        pub error_type: Option<Text>,
        /// Who served the model.
        pub provider: Option<Text>,
        /// The model that answered, else the one that was asked for.
        pub model: Option<Text>,
        /// The tool that was called.
        pub tool: Option<Text>,
        /// The tier that served the call.
        pub service_tier: Option<Text>,
        /// Input tokens, including cache reads and writes.
        pub input_tokens: Option<i64>,
        /// Input tokens read from the cache.
        pub cache_read_tokens: Option<i64>,
        /// Input tokens written to the cache.
        pub cache_write_tokens: Option<i64>,
        /// The part of the cache write that is kept for an hour.
        pub cache_write_1h_tokens: Option<i64>,
        /// Output tokens, including reasoning.
        pub output_tokens: Option<i64>,
        /// Output tokens spent on reasoning.
        pub reasoning_tokens: Option<i64>,
        /// Web searches that the provider ran during the call.
        pub web_searches: Option<i64>,
        /// The cost that the producer reported, in US dollars.
        pub reported_cost_usd: Option<f64>,
        /// The cost in US dollars.
        pub cost_usd: Option<f64>,
        /// Where the cost comes from: user, reported, catalogue, parent or unpriced; NULL when there is nothing to pay.
        pub price_source: Option<Text>,
        /// The rule that priced the call; it matches `prices.rule` for user and catalogue prices.
        pub price_rule: Option<Text>,
        /// How many spans reported the call.
        pub spans: i64,
        /// The call's place in its task, by start time, from 1.
        pub step: i64,
        /// The span of the sub-agent's run that made the call.
        pub subagent_span_id: Option<Text>,
        /// The part of the cost for input that was neither read from the cache nor written to it. A reported cost is divided into parts in proportion to list prices; without those its parts are NULL.
        pub uncached_cost_usd: Option<f64>,
        /// The part of the cost for cache reads.
        pub cache_read_cost_usd: Option<f64>,
        /// The part of the cost for cache writes.
        pub cache_write_cost_usd: Option<f64>,
        /// The part of the cost for output, including reasoning.
        pub output_cost_usd: Option<f64>,
        /// The part of the output's cost for reasoning.
        pub reasoning_cost_usd: Option<f64>,
        /// The part of the cost that is charged by the call or by the web search.
        pub fee_usd: Option<f64>,
        /// What the call would have cost without the cache, less what it did; negative where writing cost more than reading saved.
        pub cache_savings_usd: Option<f64>,
        /// For a parent's total that is priced: how many calls it stands for.
        pub stands_for: Option<i64>,
        /// The time whose prices apply, where `start_time` is unknown or unbelievable.
        pub price_time: Option<Time>,
        /// The part of the input that is audio, cached or not.
        pub audio_input_tokens: Option<i64>,
        /// The part of the cache read that is audio.
        pub audio_cache_read_tokens: Option<i64>,
        /// The part of the output that is audio.
        pub audio_output_tokens: Option<i64>,
        /// The part of the input that is images.
        pub image_input_tokens: Option<i64>,
        /// The part of the output that is images.
        pub image_output_tokens: Option<i64>,
        /// The host that the call went to.
        pub server_address: Option<Text>,
        /// The task's weight.
        pub weight: Option<f64>,
        /// Milliseconds from the call's start to its first token, where a span says.
        pub time_to_first_token_ms: Option<f64>,
        /// If the call was long enough for a dearer tier, the input tokens above which that applies.
        pub long_context_above: Option<i64>,
        /// True if only one of its start and end can be true, so that nothing says how long it took.
        pub has_wrong_time: Option<bool>,
        /// US dollars for a million of its uncached input tokens. Each such price is a mean where kinds of tokens, such as text and audio, have their own, and is scaled to any reported cost.
        pub input_price: Option<f64>,
        /// US dollars for a million of its cache reads.
        pub cache_read_price: Option<f64>,
        /// US dollars for a million of its cache writes.
        pub cache_write_price: Option<f64>,
        /// US dollars for a million of its output tokens.
        pub output_price: Option<f64>,
        /// US dollars for a million of its reasoning tokens; NULL if that is `output_price`.
        pub reasoning_price: Option<f64>,
        /// US dollars that a million of its cached tokens would have cost without the cache; NULL if that is `input_price`.
        pub price_without_cache: Option<f64>,
    }
    dimensions: kind, agent, release, task_type, environment, called_by, status, error_type, provider, model, tool,
        service_tier, price_source, price_rule, server_address
}

usage_columns!(CallOf);

impl Call {
    /// Columns that SQL computes from the others. A stored row has one only if they could not give it, as in format 1.
    pub const COMPUTED_COLUMNS: &[&str] = &[
        "duration_ms",
        "uncached_cost_usd",
        "cache_read_cost_usd",
        "cache_write_cost_usd",
        "output_cost_usd",
        "reasoning_cost_usd",
        "cache_savings_usd",
    ];
}

row! {
    /// One tier of a price rule. Token prices are in US dollars per million.
    pub struct Price {
        /// The rule's name, as `calls.price_rule` gives it.
        pub rule: Text,
        /// user or catalogue.
        pub source: Text,
        /// The provider that the rule is for.
        pub provider: Option<Text>,
        /// The model that the rule is for.
        pub model: Option<Text>,
        /// The tool that the rule is for.
        pub tool: Option<Text>,
        /// The service tier that the rule is for.
        pub service_tier: Option<Text>,
        /// When a user's price takes effect. The catalogue's rows give today's prices.
        pub valid_from: Option<Time>,
        /// The row applies to calls with more input tokens than this.
        pub above_input_tokens: i64,
        /// Uncached input.
        pub input: f64,
        /// Cache reads.
        pub cache_read: f64,
        /// Cache writes.
        pub cache_write: f64,
        /// Cache writes kept for an hour.
        pub cache_write_1h: f64,
        /// Output other than reasoning.
        pub output: f64,
        /// Reasoning output.
        pub reasoning: f64,
        /// US dollars for each call.
        pub per_call: f64,
        /// US dollars for each web search that the provider runs.
        pub per_web_search: f64,
        /// Uncached audio input.
        pub audio_input: f64,
        /// Cache reads of audio.
        pub audio_cache_read: f64,
        /// Audio output.
        pub audio_output: f64,
        /// Image input.
        pub image_input: f64,
        /// Image output.
        pub image_output: f64,
    }
}
