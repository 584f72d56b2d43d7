//! The things that a record can say, by the names that users map them to.

use tracelake_model::{Span, Text};

use crate::SettingsError;

macro_rules! fields {
    ($($variant:ident = $name:literal $(| $alias:literal)*,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Field { $($variant,)* }

        impl Field {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Unrolled, so that whatever `visit` decides by the field is decided when it is compiled.
            #[inline(always)]
            pub(crate) fn try_for_each<Error>(mut visit: impl FnMut(Self) -> Result<(), Error>) -> Result<(), Error> {
                $(visit(Self::$variant)?;)*
                Ok(())
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn named_exactly(name: &str) -> Option<Self> {
                match name { $($name $(| $alias)* => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

fields! {
    TraceId = "trace_id",
    SpanId = "span_id",
    ParentSpanId = "parent_span_id",
    Name = "name",
    Kind = "kind",
    StartTime = "start_time",
    EndTime = "end_time",
    Time = "time" | "timestamp",
    DurationMs = "duration_ms",
    DurationS = "duration_s" | "duration_seconds",
    Status = "status",
    StatusMessage = "status_message",
    ErrorType = "error_type",
    Agent = "agent",
    Release = "release",
    TaskType = "task_type",
    TaskKey = "task_key",
    Environment = "environment",
    SessionId = "session_id",
    UserId = "user_id",
    Provider = "provider",
    Model = "model",
    Tool = "tool",
    ServiceTier = "service_tier",
    ResponseId = "response_id",
    InputTokens = "input_tokens" | "prompt_tokens",
    CacheReadTokens = "cache_read_tokens" | "cached_tokens",
    CacheWriteTokens = "cache_write_tokens",
    CacheWrite1hTokens = "cache_write_1h_tokens",
    OutputTokens = "output_tokens" | "completion_tokens",
    ReasoningTokens = "reasoning_tokens",
    TotalTokens = "total_tokens",
    AudioInputTokens = "audio_input_tokens",
    AudioCacheReadTokens = "audio_cache_read_tokens",
    AudioOutputTokens = "audio_output_tokens",
    ImageInputTokens = "image_input_tokens",
    ImageOutputTokens = "image_output_tokens",
    WebSearches = "web_searches",
    LlmCalls = "llm_calls" | "reported_llm_calls",
    Cost = "cost_usd" | "reported_cost_usd",
    Success = "success",
    Input = "input",
    Output = "output",
    Attributes = "attributes",
    Value = "value",
    Label = "label",
    Judge = "judge",
    Method = "method",
    Comment = "comment",
    Sample = "sample",
    Share = "share",
    RubricVersion = "rubric_version",
    FirstTokenMs = "time_to_first_token_ms",
}

impl Field {
    pub(crate) const COUNT: usize = Self::ALL.len();

    /// Matches `Trace ID` and `traceId` as well as `trace_id`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::named_exactly(name).or_else(|| Self::named_exactly(&snake_case(name)))
    }

    pub(crate) fn from_setting(name: &str) -> Result<Self, SettingsError> {
        Self::named(name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|field| field.name()).collect();
            let hint = suggestion(name, names.iter().copied());
            SettingsError(format!("`{name}` is not a field{hint}; the fields are {}", names.join(", ")))
        })
    }

    pub(crate) fn is_count(self) -> bool {
        (Self::InputTokens as u8..=Self::LlmCalls as u8).contains(&(self as u8))
    }

    pub(crate) fn is_number(self) -> bool {
        self.is_count() || matches!(self, Self::Cost | Self::DurationMs | Self::DurationS | Self::Value)
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::StartTime | Self::EndTime | Self::Time)
    }

    /// The column that takes this field's text as it is.
    #[inline(always)]
    pub(crate) fn text_column(self, span: &mut Span) -> Option<&mut Option<Text>> {
        Some(match self {
            Self::Name => &mut span.name,
            Self::StatusMessage => &mut span.status_message,
            Self::ErrorType => &mut span.error_type,
            Self::Agent => &mut span.agent,
            Self::Release => &mut span.release,
            Self::TaskType => &mut span.task_type,
            Self::TaskKey => &mut span.task_key,
            Self::Environment => &mut span.environment,
            Self::SessionId => &mut span.session_id,
            Self::UserId => &mut span.user_id,
            Self::Provider => &mut span.provider,
            Self::Model => &mut span.model,
            Self::Tool => &mut span.tool,
            Self::ServiceTier => &mut span.service_tier,
            Self::ResponseId => &mut span.response_id,
            Self::Input => &mut span.input,
            Self::Output => &mut span.output,
            _ => return None,
        })
    }

    #[inline(always)]
    pub(crate) fn count_column(self, span: &mut Span) -> Option<&mut Option<i64>> {
        Some(match self {
            Self::InputTokens => &mut span.input_tokens,
            Self::CacheReadTokens => &mut span.cache_read_tokens,
            Self::CacheWriteTokens => &mut span.cache_write_tokens,
            Self::CacheWrite1hTokens => &mut span.cache_write_1h_tokens,
            Self::OutputTokens => &mut span.output_tokens,
            Self::ReasoningTokens => &mut span.reasoning_tokens,
            Self::AudioInputTokens => &mut span.audio_input_tokens,
            Self::AudioCacheReadTokens => &mut span.audio_cache_read_tokens,
            Self::AudioOutputTokens => &mut span.audio_output_tokens,
            Self::ImageInputTokens => &mut span.image_input_tokens,
            Self::ImageOutputTokens => &mut span.image_output_tokens,
            Self::WebSearches => &mut span.web_searches,
            Self::LlmCalls => &mut span.reported_llm_calls,
            _ => return None,
        })
    }
}

/// Lower case, with `_` between words however they were separated.
pub(crate) fn snake_case(name: &str) -> Text {
    let mut result = Text::default();
    let mut after_lower = false;
    let mut gap = false;
    for letter in name.chars() {
        if !letter.is_alphanumeric() {
            gap = true;
            continue;
        }
        if (gap || (after_lower && letter.is_uppercase())) && !result.is_empty() {
            result.push('_');
        }
        result.extend(letter.to_lowercase());
        (after_lower, gap) = (letter.is_lowercase(), false);
    }
    result
}

pub(crate) fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    known
        .map(|candidate| (strsim::jaro_winkler(name, candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, candidate)| format!(" (did you mean `{candidate}`?)"))
}
