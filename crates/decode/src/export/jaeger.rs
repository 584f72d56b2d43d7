//! A trace as Jaeger's API gives it, and as its pages download it.

use serde_json::Value;

use super::member::Members;
use super::span::Attributes;
use super::{Exported, ExportedSpan};
use crate::Refusal;
use crate::usage::Numeric;

fn tags(list: &Value) -> Attributes {
    let mut attributes = Attributes::default();
    for tag in list.list() {
        attributes.set(tag["key"].as_str().unwrap_or_default(), tag["value"].clone());
    }
    attributes
}

pub(super) fn read(trace: &Value, out: &mut Exported) -> Result<(), Refusal> {
    for record in trace["spans"].list() {
        let is_parent =
            |reference: &&Value| reference["refType"] == "CHILD_OF" && reference["traceID"] == record["traceID"];
        let process = &trace["processes"][record["processID"].as_str().unwrap_or_default()];
        let mut span = ExportedSpan {
            parent_span_id: record["references"]
                .list()
                .iter()
                .find(is_parent)
                .and_then(|parent| parent.text(&["spanID"])),
            name: record.text(&["operationName"]).unwrap_or_default(),
            start: record.time(&["startTime"])?,
            attributes: tags(&record["tags"]),
            resource: tags(&process["tags"]),
            ..ExportedSpan::new("Jaeger", record.text(&["traceID"]), record.text(&["spanID"]))?
        };
        span.lasts(record["duration"].number());
        span.kind = span.attributes.take("span.kind").unwrap_or_default();
        span.take_otlp_tags();
        span.resource.copy(process, &[("service.name", &["serviceName"])]);
        for log in record["logs"].list() {
            let mut fields = tags(&log["fields"]);
            span.events.push((fields.take("event").unwrap_or_default(), log.time(&["timestamp"])?, fields));
        }
        out.spans.push(span);
    }
    Ok(())
}
