//! A span of Zipkin's second API.

use serde_json::Value;

use super::member::Members;
use super::span::Attributes;
use super::{Exported, ExportedSpan};
use crate::Refusal;
use crate::usage::Numeric;

pub(super) fn read(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let mut span = ExportedSpan {
        parent_span_id: record.text(&["parentId"]),
        name: record.text(&["name"]).unwrap_or_default(),
        kind: record.text(&["kind"]).unwrap_or_default(),
        start: record.time(&["timestamp"])?,
        ..ExportedSpan::new("Zipkin", record.text(&["traceId"]), record.text(&["id"]))?
    };
    span.lasts(record["duration"].number());
    span.attributes.add_all("", &record["tags"]);
    span.take_otlp_tags();
    span.resource.copy(&record["localEndpoint"], &[("service.name", &["serviceName"])]);
    for annotation in record["annotations"].list() {
        // OpenTelemetry's exporter writes an event as an object whose one key is its name.
        let value = annotation["value"].unquoted();
        let mut attributes = Attributes::default();
        let event = value.as_object().and_then(|event| event.iter().next());
        event.inspect(|(_, members)| attributes.add_all("", members));
        let name = event.map(|(name, _)| name.clone()).or(annotation.text(&["value"]));
        span.events.push((name.unwrap_or_default(), annotation.time(&["timestamp"])?, attributes));
    }
    out.spans.push(span);
    Ok(())
}
