//! LangSmith's runs and feedback.
//!
//! Its SDK may send a run in two parts. The `patch`, which has the end and the outputs, becomes the span. The `post`,
//! which has the type and the inputs, becomes a span within it, as if a second library had reported the same call.

use chrono::NaiveDateTime;
use serde_json::{Value, json};
use tracelake_model::Time;

use super::member::Members;
use super::{Exported, ExportedSpan};
use crate::Refusal;
use crate::usage::Numeric;

pub(super) fn read_run(run: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let parent = run.text(&["parent_run_id"]);
    let trace_id = run.text(&["trace_id"]).or(run.text(&["id"]).filter(|_| parent.is_none()));
    let mut span = ExportedSpan {
        parent_span_id: parent,
        name: run.text(&["name"]).unwrap_or_default(),
        scope: "langsmith".into(),
        start: run.time(&["start_time"])?.or_else(|| start_in(run["dotted_order"].as_str()?)),
        end: run.time(&["end_time"])?,
        ..ExportedSpan::new("LangSmith", trace_id, run.text(&["id"]))?
    };
    if let Some(error) = run.text(&["error"]) {
        span.fail(Some(error));
    }
    let kind = kind_of(run);
    if span.end.is_none() {
        span.parent_span_id = Some(span.span_id.clone());
        span.span_id += "/start";
        span.scope += ".post";
    }
    let (metadata, outputs) = (&run["extra"]["metadata"], &run["outputs"]);
    let attributes = &mut span.attributes;
    attributes.add_all("langsmith.metadata.", metadata);
    attributes.set("tracelake.kind", kind);
    attributes.copy(run, &[("input.value", &["inputs"]), ("output.value", &["outputs"])]);
    attributes
        .copy(metadata, &[("session.id", &["session_id", "thread_id", "conversation_id"]), ("user.id", &["user_id"])]);
    if kind == "tool" {
        attributes.set("tool.name", span.name.as_str());
    } else if kind != "other" {
        let message = &outputs["generations"][0][0]["message"];
        let message = message.get("kwargs").unwrap_or(message);
        attributes.copy(
            metadata,
            &[("gen_ai.request.model", &["ls_model_name"]), ("gen_ai.provider.name", &["ls_provider"])],
        );
        for reply in [outputs, &outputs["llm_output"], &message["response_metadata"]] {
            let keys: &[(&str, &[&str])] = &[
                ("gen_ai.response.model", &["model_name", "model"]),
                ("gen_ai.response.id", &["id"]),
                ("tracelake.service_tier", &["service_tier"]),
            ];
            attributes.copy(reply, keys);
        }
        attributes.copy(run, &[("gen_ai.usage.cost", &["total_cost"])]);
        add_usage(
            [&message["usage_metadata"], &outputs["usage_metadata"], &metadata["usage_metadata"]],
            run,
            &mut span,
        );
    }
    out.spans.push(span);
    Ok(())
}

/// A `patch` does not say, but its outputs show it.
fn kind_of(run: &Value) -> &'static str {
    let outputs = &run["outputs"];
    let is_a_reply = outputs["generations"].is_array() || outputs["usage_metadata"].is_object();
    match run["run_type"].as_str() {
        Some("llm") => "llm",
        Some("embedding") => "embedding",
        Some("tool") => "tool",
        None if is_a_reply && outputs.get("type").is_none_or(|kind| kind != "ai") => "llm",
        None if outputs["output"]["type"] == "tool" => "tool",
        _ => "other",
    }
}

/// LangChain's counts include the cache and reasoning. The server adds them up for each run, too.
fn add_usage(places: [&Value; 3], run: &Value, span: &mut ExportedSpan) {
    let of_run = Some(run).filter(|run| run["total_tokens"].whole() > Some(0));
    let raw = || {
        [&run["outputs"]["llm_output"]["token_usage"], &run["outputs"]["usage"]]
            .into_iter()
            .find(|usage| usage.is_object())
    };
    let Some(usage) = places.into_iter().find(|usage| usage.is_object()).or(of_run).or_else(raw) else { return };
    let attributes = &mut span.attributes;
    attributes.copy(
        usage,
        &[
            ("gen_ai.usage.input_tokens", &["input_tokens", "prompt_tokens"]),
            ("gen_ai.usage.output_tokens", &["output_tokens", "completion_tokens"]),
            ("gen_ai.usage.total_tokens", &["total_tokens"]),
        ],
    );
    attributes.copy(
        usage.any(&["input_token_details", "prompt_token_details", "prompt_tokens_details"]),
        &[
            (
                "gen_ai.usage.cache_read.input_tokens",
                &["cache_read", "priority_cache_read", "flex_cache_read", "cached_tokens"],
            ),
            ("gen_ai.usage.cache_creation.input_tokens", &["cache_creation"]),
            ("tracelake.cache_write_1h_tokens", &["ephemeral_1h_input_tokens"]),
        ],
    );
    attributes.copy(
        usage.any(&["output_token_details", "completion_token_details", "completion_tokens_details"]),
        &[(
            "gen_ai.usage.reasoning.output_tokens",
            &["reasoning", "priority_reasoning", "flex_reasoning", "reasoning_tokens"],
        )],
    );
}

/// The last part of a `dotted_order` is the run's start and its id.
fn start_in(dotted_order: &str) -> Option<Time> {
    let (start, _) = dotted_order.rsplit('.').next()?.split_once('Z')?;
    Some(Time(NaiveDateTime::parse_from_str(start, "%Y%m%dT%H%M%S%6f").ok()?.and_utc().timestamp_micros()))
}

pub(super) fn read_feedback(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let judge = match record["feedback_source"]["type"].as_str() {
        Some("app") => Some("human"),
        Some("model" | "auto_eval") => Some("model"),
        _ => None,
    };
    out.scores.push(json!({
        "kind": "score",
        "trace_id": record.any(&["trace_id", "run_id"]),
        "span_id": record["run_id"],
        "name": record["key"],
        "value": record["score"],
        "label": record.text(&["value"]),
        "comment": record["comment"],
        "time": record["created_at"],
        "judge": judge,
    }));
    Ok(())
}
