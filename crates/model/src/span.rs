use std::ops::Deref;
use std::time::Duration;

use crate::column::text_enum;
use crate::row::row;
use crate::usage::usage_columns;
use crate::{Text, Time};

/// The `dialect` of spans that came as flat records.
pub const FLAT_DIALECT: &str = "flat";

/// How far a producer's clock may run ahead of ours before its times are distrusted.
const CLOCK_ALLOWANCE: Duration = Duration::from_secs(24 * 3600);

/// The start of 2000. An earlier time comes from a clock that was never set, or is in the wrong unit.
const EARLIEST_BELIEVABLE: Time = Time(946_684_800_000_000);

text_enum! {
    pub enum SpanKind {
        Other = "other",
        Agent = "agent",
        Llm = "llm",
        Tool = "tool",
        Embedding = "embedding",
    }
}

impl SpanKind {
    /// Whether it is a call to a model, for a reply or for an embedding.
    pub fn is_model(self) -> bool {
        matches!(self, Self::Llm | Self::Embedding)
    }
}

text_enum! {
    pub enum Status {
        Unset = "unset",
        Ok = "ok",
        Error = "error",
    }
}

row! {
    /// One span as it was delivered. The same span may be delivered, and so stored, more than once.
    pub struct SpanOf as Span {
        /// The trace that the span belongs to; lower-case hex for OTLP.
        pub trace_id: Text,
        /// The span's id within its trace.
        pub span_id: Text,
        /// The parent's span id; NULL for a root.
        pub parent_span_id: Option<Text>,
        /// The span's name.
        pub name: Option<Text>,
        /// One of agent, llm, embedding, tool, other.
        pub kind: SpanKind,
        /// When the span started.
        pub start_time: Option<Time>,
        /// When the span ended.
        pub end_time: Option<Time>,
        /// One of ok, error, unset.
        pub status: Status,
        /// The class of the error, such as an exception's type.
        pub error_type: Option<Text>,
        /// The agent that the span names.
        pub agent: Option<Text>,
        /// The version of the application.
        pub release: Option<Text>,
        /// The kind of work.
        pub task_type: Option<Text>,
        /// Joins retries or repeated trials of one piece of work.
        pub task_key: Option<Text>,
        /// The deployment environment.
        pub environment: Option<Text>,
        /// The conversation or session.
        pub session_id: Option<Text>,
        /// The end user.
        pub user_id: Option<Text>,
        /// Who served the model.
        pub provider: Option<Text>,
        /// The model that answered, else the one that was asked for.
        pub model: Option<Text>,
        /// The tool that was called.
        pub tool: Option<Text>,
        /// Input tokens, including cache reads and writes. Parents may repeat their children's: sum `calls` instead.
        pub input_tokens: Option<i64>,
        /// Input tokens read from the cache.
        pub cache_read_tokens: Option<i64>,
        /// Input tokens written to the cache.
        pub cache_write_tokens: Option<i64>,
        /// Output tokens, including reasoning.
        pub output_tokens: Option<i64>,
        /// Output tokens spent on reasoning.
        pub reasoning_tokens: Option<i64>,
        /// The cost that the producer reported, in US dollars.
        pub reported_cost_usd: Option<f64>,
        /// Whether the application says that the task succeeded.
        pub success: Option<bool>,
        /// The prompt, or a tool's arguments.
        pub input: Option<Text>,
        /// The reply, or a tool's result.
        pub output: Option<Text>,
        /// JSON: the attributes that no other column holds unchanged.
        pub attributes: Option<Text>,
        /// The part of the cache write that is kept for an hour.
        pub cache_write_1h_tokens: Option<i64>,
        /// Web searches that the provider ran during the call.
        pub web_searches: Option<i64>,
        /// How many model calls a row that stands for a whole task says were made.
        pub reported_llm_calls: Option<i64>,
        /// The tier that served the call, such as flex, priority or batch.
        pub service_tier: Option<Text>,
        /// The provider's id for the response.
        pub response_id: Option<Text>,
        /// The text that came with the status.
        pub status_message: Option<Text>,
        /// Whether the parent ran in another process.
        pub parent_is_remote: Option<bool>,
        /// The service that sent the span.
        pub service: Option<Text>,
        /// The name of the instrumentation scope.
        pub scope: Option<Text>,
        /// The naming convention that the span was read by.
        pub dialect: Option<Text>,
        /// JSON: attributes with prompt or reply text, beyond `input` and `output`.
        pub content: Option<Text>,
        /// JSON: the resource's attributes.
        pub resource: Option<Text>,
        /// JSON: the rest of the OTLP span, such as its kind, flags, and scope version and attributes.
        pub otlp: Option<Text>,
        /// JSON: the span's events.
        pub events: Option<Text>,
        /// JSON: the span's links.
        pub links: Option<Text>,
        /// What was odd about the span, separated by commas: future_time, text_cut, unreadable_value, or masked_ and a kind of secret.
        pub warnings: Option<Text>,
        /// When tracelake received the span.
        pub received_at: Time,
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
        /// The host that a model call went to.
        pub server_address: Option<Text>,
        /// How many spans it stands for, where its `tracestate` says that it was sampled.
        pub weight: Option<f64>,
        /// True if the producer marks it as the top of what it exports, although it has a parent.
        pub is_marked_root: Option<bool>,
        /// True if it is the server's side of a request.
        pub is_server: Option<bool>,
        /// True if its output says that the run has stopped to wait for a person.
        pub is_paused: Option<bool>,
        /// Milliseconds from the start of a streamed call to its first token.
        pub time_to_first_token_ms: Option<f64>,
        /// When it was pushed or reached Kafka, by tracelake's clock as far as that can be told; NULL for a file's.
        pub sent_at: Option<Time>,
        /// For a tool call whose input was kept, a number that is the same for the same input.
        pub input_digest: Option<i64>,
    }
    dimensions: name, kind, status, error_type, agent, release, task_type, environment, provider, model, tool,
        service_tier, service, scope, dialect, resource, otlp, server_address
}

usage_columns!(SpanOf);

impl Span {
    /// Columns that can be large and that no derived value depends on.
    pub const PAYLOAD_COLUMNS: &[&str] =
        &["input", "output", "content", "otlp", "events", "links", "status_message", "warnings"];
    /// Columns that hold what a user, a model or a tool wrote.
    pub const TEXT_COLUMNS: &[&str] = &["input", "output", "content", "events", "status_message"];

    pub fn texts(&mut self) -> [&mut Option<Text>; 5] {
        [&mut self.input, &mut self.output, &mut self.content, &mut self.events, &mut self.status_message]
    }

    pub fn warn(&mut self, warning: &str) {
        match &mut self.warnings {
            Some(warnings) if warnings.split(',').any(|known| known == warning) => {}
            Some(warnings) => warnings.extend([",", warning]),
            None => self.warnings = Some(warning.into()),
        }
    }
}

impl<Text: Deref<Target = str>> SpanOf<Text> {
    /// Whether the span claims a time well after its own arrival.
    pub fn is_from_the_future(&self) -> bool {
        self.start_time.max(self.end_time).is_some_and(|time| time > self.received_at.plus(CLOCK_ALLOWANCE))
    }

    /// Whether one of its own times could be true.
    pub fn believes(&self, time: Time) -> bool {
        (EARLIEST_BELIEVABLE..=self.received_at.plus(CLOCK_ALLOWANCE)).contains(&time)
    }

    pub fn reports_spend(&self) -> bool {
        self.usage().is_reported() || self.reported_cost_usd.is_some()
    }

    pub fn is_flat(&self) -> bool {
        self.dialect.as_deref() == Some(FLAT_DIALECT)
    }
}
