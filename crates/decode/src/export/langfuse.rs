//! Langfuse's traces, observations and scores, from its API, its pages or its exports to a bucket.

use serde_json::{Value, json};

use super::member::Members;
use super::{Exported, ExportedSpan};
use crate::Refusal;
use crate::usage::Numeric;

const TOOL: &str = "Langfuse";
const OF_THE_TASK: &[(&str, &[&str])] = &[
    ("langfuse.session.id", &["session_id"]),
    ("langfuse.user.id", &["user_id"]),
    ("langfuse.release", &["release"]),
    ("langfuse.environment", &["environment"]),
];

/// The trace becomes a span above its observations, since it alone has the user, the session and the release.
pub(super) fn read_trace(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let trace = record.get("trace").unwrap_or(record);
    let first = out.spans.len();
    let observations = record.get("observations").unwrap_or(&trace["observations"]);
    for observation in observations.list().iter().filter(|observation| observation.is_object()) {
        read_observation(observation, out)?;
    }
    for score in trace["scores"].list().iter().filter(|score| score.is_object()) {
        read_score(score, out)?;
    }
    let mut root = ExportedSpan::new(TOOL, trace.text(&["id"]), Some("trace".into()))?;
    root.scope = "langfuse".into();
    root.name = trace.text(&["name"]).unwrap_or_default();
    root.start = trace.time(&["timestamp"])?;
    root.lasts(trace["latency"].number().map(|seconds| seconds * 1e6));
    root.attributes.copy(trace, OF_THE_TASK);
    root.attributes.copy(
        trace,
        &[("langfuse.trace.input", &["input"]), ("langfuse.trace.output", &["output"]), ("tags", &["tags"])],
    );
    root.attributes.add_all("langfuse.trace.metadata.", &trace["metadata"]);
    let tops = out.spans[first..].iter().filter(|span| span.parent_span_id.is_none());
    if let Some(last) = tops.max_by_key(|span| span.end).filter(|last| last.status == "error") {
        root.fail(Some(last.status_message.clone()));
    }
    for span in &mut out.spans[first..] {
        root.end = root.end.max(span.end);
        span.parent_span_id.get_or_insert(root.span_id.clone());
    }
    out.spans.push(root);
    Ok(())
}

pub(super) fn read_observation(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let mut span = ExportedSpan {
        parent_span_id: record.text(&["parent_observation_id"]),
        name: record.text(&["name"]).unwrap_or_default(),
        scope: "langfuse".into(),
        start: record.time(&["start_time"])?,
        end: record.time(&["end_time"])?,
        ..ExportedSpan::new(TOOL, record.text(&["trace_id"]), record.text(&["id"]))?
    };
    if record["level"] == "ERROR" {
        span.fail(record.text(&["status_message"]));
    }
    let filled = |name| {
        Some(record.any(&[name]).unquoted().into_owned())
            .filter(|parts| parts.as_object().is_some_and(|parts| !parts.is_empty()))
    };
    // The older `usage` has zeros for what is not known.
    let older_usage = || filled("usage").filter(|usage| usage["total"] != 0);
    let older_cost = || json!({ "total": record.any(&["total_cost", "calculated_total_cost"]) });
    let attributes = &mut span.attributes;
    attributes.copy(record, OF_THE_TASK);
    attributes.copy(
        record,
        &[
            ("langfuse.observation.type", &["type"]),
            ("langfuse.observation.model.name", &["model", "provided_model_name"]),
            ("langfuse.observation.input", &["input"]),
            ("langfuse.observation.output", &["output"]),
            ("langfuse.observation.prompt.name", &["prompt_name"]),
            ("langfuse.observation.prompt.version", &["prompt_version"]),
        ],
    );
    attributes.set("langfuse.observation.usage_details", filled("usage_details").or_else(older_usage));
    attributes.set("langfuse.observation.cost_details", filled("cost_details").unwrap_or_else(older_cost));
    attributes.add_all("langfuse.observation.metadata.", &record["metadata"]);
    out.spans.push(span);
    Ok(())
}

pub(super) fn read_score(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let judge = match record["source"].as_str() {
        Some("ANNOTATION") => Some("human"),
        Some("EVAL") => Some("model"),
        _ => None,
    };
    // A category's number is only its position.
    let value = record.get("value").filter(|_| record.any(&["data_type"]) != "CATEGORICAL");
    out.scores.push(json!({
        "kind": "score",
        "trace_id": record.any(&["trace_id"]),
        "span_id": record.any(&["observation_id"]),
        "session_id": record.any(&["session_id"]),
        "name": record["name"],
        "value": value,
        "label": record.any(&["string_value"]),
        "comment": record["comment"],
        "time": record["timestamp"],
        "judge": judge,
    }));
    Ok(())
}
