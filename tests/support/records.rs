//! Builds the records that tests send.

use serde_json::{Value, json};

pub(crate) fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// `base` with the members of `extra`.
pub(crate) fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// A trace: its root, then its other spans in the order that they start, each under the root unless it says otherwise.
pub(crate) fn trace(id: &str, root: Value, spans: &[Value]) -> Vec<Value> {
    let at = |second: usize| format!("2026-11-02T09:00:{second:02}Z");
    let root = merged(
        json!({ "trace_id": id, "span_id": "root", "kind": "agent", "agent": "main", "start_time": at(0), "end_time": at(59) }),
        root,
    );
    let span = |(index, span): (usize, &Value)| {
        let place = json!({ "trace_id": id, "span_id": format!("s{index}"), "parent_span_id": "root", "start_time": at(2 * index + 1), "end_time": at(2 * index + 2) });
        merged(place, span.clone())
    };
    [root].into_iter().chain(spans.iter().enumerate().map(span)).collect()
}

/// An OTLP JSON span on 2026-11-02, from 09:00 plus `millis`. Ids are numbers; parent 0 is none.
pub(crate) fn otlp_span(trace: u32, id: u32, parent: u32, millis: std::ops::Range<u64>, attributes: Value) -> Value {
    let nanos = |millis: u64| (1_793_610_000_000_000_000 + millis * 1_000_000).to_string();
    json!({
        "traceId": format!("{trace:032x}"),
        "spanId": format!("{id:016x}"),
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "name": format!("span {id}"),
        "startTimeUnixNano": nanos(millis.start),
        "endTimeUnixNano": nanos(millis.end),
        "attributes": otlp_attributes(&attributes),
    })
}

pub(crate) fn otlp_attributes(attributes: &Value) -> Value {
    let tagged = |value: &Value| match value {
        Value::Number(number) if number.is_f64() => json!({ "doubleValue": number }),
        Value::Number(number) => json!({ "intValue": number.to_string() }),
        Value::Bool(flag) => json!({ "boolValue": flag }),
        text => json!({ "stringValue": text }),
    };
    attributes.as_object().unwrap().iter().map(|(key, value)| json!({ "key": key, "value": tagged(value) })).collect()
}

pub(crate) fn otlp_request(scope: &str, spans: &[Value]) -> Value {
    let resource =
        json!({ "attributes": otlp_attributes(&json!({ "service.name": "shop", "service.version": "v1" })) });
    json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "scope": { "name": scope }, "spans": spans }] }] })
}
