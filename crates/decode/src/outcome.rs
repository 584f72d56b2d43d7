//! What a span's output or status message says about how it ended. It is read here, since the text may not be stored.

use serde_json::Value;
use tracelake_model::{Interruption, Span, SpanKind, Status};

/// The type that OpenTelemetry's conventions for MCP give to a result which says that it is an error.
const TOOL_ERROR: &str = "tool_error";

pub(crate) fn read_outcome_from_text(span: &mut Span) {
    if span.status == Status::Error && span.error_type.is_none() {
        let class = span.status_message.as_deref().and_then(|message| message.split(['(', ':']).next());
        span.error_type = class.filter(|class| Interruption::named(class).is_some()).map(Into::into);
    }
    let Some(output) = span.output.as_deref().filter(|_| !span.kind.is_model()) else { return };
    if span.kind == SpanKind::Tool {
        if span.status != Status::Error && is_failed_result(output) {
            span.status = Status::Error;
            span.error_type.get_or_insert(TOOL_ERROR.into());
        }
    } else if awaits_a_person(output) {
        span.is_paused = Some(true);
    }
}

/// Only the result's own flag counts, and not one within the data that the tool fetched.
fn is_failed_result(output: &str) -> bool {
    if !output.contains("rror") {
        return false;
    }
    let Ok(result) = serde_json::from_str::<Value>(output) else {
        // Python prints an MCP result with the flag last.
        return ["isError=True", "is_error=True"].iter().any(|flag| output.trim_end_matches(')').ends_with(flag));
    };
    let is_failed_message = |message: &Value| message["status"] == "error" && message["tool_call_id"].is_string();
    result["isError"] == true
        || result["is_error"] == true
        || [&result, &result["data"], &result["kwargs"]].into_iter().any(is_failed_message)
}

/// LangGraph returns the open questions with its state, and Pydantic AI returns the calls that need approval.
fn awaits_a_person(output: &str) -> bool {
    if !output.contains("__interrupt__") && !output.contains("\"approvals\"") {
        return false;
    }
    let Ok(state) = serde_json::from_str::<Value>(output) else { return false };
    let has_some = |value: &Value| value.as_array().is_some_and(|list| !list.is_empty());
    has_some(&state["__interrupt__"])
        || has_some(&state["outputs"]["__interrupt__"])
        || (has_some(&state["approvals"]) && state["approvals"][0]["tool_call_id"].is_string())
}
