//! Other tools' exports. Each format turns a JSON object into spans with OTLP's attributes, which the dialects then read.
//!
//! To add a format, write a file like its neighbours and name one of its keys in [`recognise`].

pub(crate) mod agent_logs;
mod bedrock;
mod console;
pub(crate) mod envelope;
mod jaeger;
mod langfuse;
mod langsmith;
mod litellm;
mod member;
mod mlflow;
mod span;
mod zipkin;

use serde_json::Value;

pub(crate) use self::span::ExportedSpan;
use crate::Refusal;
use crate::flat::JsonRow;

/// What one object holds.
#[derive(Default)]
pub(crate) struct Exported {
    pub(crate) spans: Vec<ExportedSpan>,
    /// As flat records.
    pub(crate) scores: Vec<Value>,
}

pub(crate) type Reader = fn(&Value, &mut Exported) -> Result<(), Refusal>;

/// A format is known by one key that flat records seldom have, together with some others.
pub(crate) fn recognise(row: &JsonRow<'_>) -> Option<Reader> {
    let has = |key: &str| row.text_of(key).is_some();
    let holds = |key: &str, part: &str| row.text_of(key).is_some_and(|text| text.contains(part));
    row.keys().find_map(|key| -> Option<Reader> {
        Some(match key {
            "context" if holds(key, "\"span_id\"") => console::read,
            "context.span_id" => console::read,
            "processes" if has("spans") => jaeger::read,
            "localEndpoint" if has("traceId") => zipkin::read,
            "dotted_order" | "run_type" if has("id") && (has("dotted_order") || has("inputs")) => langsmith::read_run,
            "feedback_source" if has("key") => langsmith::read_feedback,
            "observations" if has("trace") || has("timestamp") => langfuse::read_trace,
            "trace" if holds(key, "\"observations\"") => langfuse::read_trace,
            "bookmarked" | "htmlPath" if has("id") => langfuse::read_trace,
            "parentObservationId" | "parent_observation_id" if has("id") => langfuse::read_observation,
            "usageDetails" if has("id") && has("traceId") => langfuse::read_observation,
            "dataType" | "data_type" if has("source") && has("name") && has("value") => langfuse::read_score,
            "info" if holds("data", "\"spans\"") => mlflow::read,
            "call_type" if has("startTime") => litellm::read,
            "schemaType" if holds(key, "ModelInvocationLog") => bedrock::read,
            _ => return None,
        })
    })
}
