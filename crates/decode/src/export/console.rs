//! Spans as the OpenTelemetry SDK for Python prints them. Phoenix's API and data frames keep to that shape.

use serde_json::Value;

use super::member::Members;
use super::span::Attributes;
use super::{Exported, ExportedSpan};
use crate::Refusal;

pub(super) fn read(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    out.spans.push(span_of(record)?);
    Ok(())
}

pub(super) fn span_of(record: &Value) -> Result<ExportedSpan, Refusal> {
    let bare = |id: String| id.strip_prefix("0x").map_or(id.clone(), Into::into);
    let id = |name: &str| record["context"].text(&[name]).or(record.text(&[&format!("context.{name}")])).map(bare);
    let mut span = ExportedSpan {
        parent_span_id: record.text(&["parent_id"]).map(bare),
        name: record.text(&["name"]).unwrap_or_default(),
        kind: record.text(&["kind"]).unwrap_or_default(),
        start: record.time(&["start_time"])?,
        end: record.time(&["end_time"])?,
        status: record["status"].text(&["status_code"]).or(record.text(&["status_code"])).unwrap_or_default(),
        status_message: record["status"]
            .text(&["description"])
            .or(record.text(&["status_message"]))
            .unwrap_or_default(),
        ..ExportedSpan::new("an OpenTelemetry SDK or Phoenix", id("trace_id"), id("span_id"))?
    };
    span.attributes.copy(record, &[("openinference.span.kind", &["span_kind"])]);
    for (key, value) in record.as_object().into_iter().flatten() {
        if let Some(name) = key.strip_prefix("attributes") {
            flatten(name.trim_start_matches('.'), value, &mut span.attributes);
        }
    }
    span.resource.add_all("", &record["resource"]["attributes"]);
    for event in record["events"].list() {
        let mut attributes = Attributes::default();
        attributes.add_all("", &event["attributes"]);
        span.events.push((event.text(&["name"]).unwrap_or_default(), event.time(&["timestamp"])?, attributes));
    }
    Ok(span)
}

/// Phoenix nests what OpenInference sent under dotted names.
fn flatten(name: &str, value: &Value, attributes: &mut Attributes) {
    let within = |part: &str| if name.is_empty() { part.into() } else { format!("{name}.{part}") };
    match value {
        Value::Object(members) if name != "metadata" => {
            members.iter().for_each(|(key, value)| flatten(&within(key), value, attributes));
        }
        Value::Array(values) if values.iter().any(Value::is_object) => {
            values
                .iter()
                .enumerate()
                .for_each(|(index, value)| flatten(&within(&index.to_string()), value, attributes));
        }
        _ => attributes.set(name, value.clone()),
    }
}
