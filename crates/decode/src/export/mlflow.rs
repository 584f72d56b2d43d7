//! A trace as MLflow's `Trace.to_json` writes it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::member::Members;
use super::span::Attributes;
use super::{Exported, ExportedSpan, console};
use crate::Refusal;

pub(super) fn read(trace: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let metadata = trace["info"].any(&["trace_metadata", "request_metadata"]);
    for record in trace["data"]["spans"].list() {
        // Before its third version, it wrote spans as OpenTelemetry's SDK prints them.
        let mut span = if record["context"].is_object() { console::span_of(record)? } else { span_of(record)? };
        span.scope = "mlflow".into();
        span.resource.copy(metadata, &[("session.id", &["mlflow.trace.session"]), ("user.id", &["mlflow.trace.user"])]);
        out.spans.push(span);
    }
    Ok(())
}

fn span_of(record: &Value) -> Result<ExportedSpan, Refusal> {
    let id = |name| record.text(&[name]).map(|id| STANDARD.decode(&id).map_or(id, hex::encode));
    let mut span = ExportedSpan {
        parent_span_id: id("parent_span_id"),
        name: record.text(&["name"]).unwrap_or_default(),
        start: record.time(&["start_time_unix_nano"])?,
        end: record.time(&["end_time_unix_nano"])?,
        status: record["status"].text(&["code"]).unwrap_or_default(),
        status_message: record["status"].text(&["message"]).unwrap_or_default(),
        ..ExportedSpan::new("MLflow", id("trace_id"), id("span_id"))?
    };
    span.attributes.add_all("", &record["attributes"]);
    for event in record["events"].list() {
        let mut attributes = Attributes::default();
        attributes.add_all("", &event["attributes"]);
        span.events.push((event.text(&["name"]).unwrap_or_default(), event.time(&["time_unix_nano"])?, attributes));
    }
    Ok(span)
}
