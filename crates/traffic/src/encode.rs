//! Writes generated records as a producer would.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1 as logs;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;
use serde_json::{Map, Value, json};
use tracelake_model::{Score, Span, SpanKind, Status, Text, Time};

use crate::Record;

const SCOPE: &str = "tracelake.traffic";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Flat,
    OtlpJson,
    OtlpProto,
}

/// The messages that carry these records: one for each when flat, else a trace request and a log request. JSON
/// messages end in a line break, so messages of any one encoding can be joined into a file.
pub fn encode(records: &[Record], encoding: Encoding) -> Vec<Vec<u8>> {
    let line = |value: Value| format!("{value}\n").into_bytes();
    if encoding == Encoding::Flat {
        return records.iter().map(flat).map(line).collect();
    }
    let mut spans = BTreeMap::<_, Vec<_>>::new();
    let mut scores = Vec::new();
    for record in records {
        match record {
            Record::Span(span) => spans.entry((&span.release, &span.environment)).or_default().push(otlp_span(span)),
            Record::Score(score) => scores.push(otlp_log(score)),
        }
    }
    let scope = || Some(InstrumentationScope { name: SCOPE.into(), ..InstrumentationScope::default() });
    let group = |((release, environment), spans): ((&Option<Text>, &Option<Text>), _)| {
        let described = [
            ("service.name", text(&Some("agents".into()))),
            ("service.version", text(release)),
            ("deployment.environment.name", text(environment)),
        ];
        trace::ResourceSpans {
            resource: Some(Resource { attributes: attributes(described), ..Resource::default() }),
            scope_spans: vec![trace::ScopeSpans { scope: scope(), spans, ..trace::ScopeSpans::default() }],
            ..trace::ResourceSpans::default()
        }
    };
    let mut messages = Vec::new();
    if !spans.is_empty() {
        let request = trace::TracesData { resource_spans: spans.into_iter().map(group).collect() };
        messages.push(if encoding == Encoding::OtlpProto {
            request.encode_to_vec()
        } else {
            line(traces_json(&request))
        });
    }
    if encoding == Encoding::OtlpJson && !scores.is_empty() {
        let records: Vec<_> = scores.iter().map(log_json).collect();
        messages.push(line(
            json!({ "resourceLogs": [{ "scopeLogs": [{ "scope": { "name": SCOPE }, "logRecords": records }] }] }),
        ));
    } else if !scores.is_empty() {
        let scope_logs = vec![logs::ScopeLogs { scope: scope(), log_records: scores, ..logs::ScopeLogs::default() }];
        messages.push(
            logs::LogsData { resource_logs: vec![logs::ResourceLogs { scope_logs, ..logs::ResourceLogs::default() }] }
                .encode_to_vec(),
        );
    }
    messages
}

fn flat(record: &Record) -> Value {
    let (mut object, times) = match record {
        Record::Span(span) => (json!(span), vec![("start_time", span.start_time), ("end_time", span.end_time)]),
        Record::Score(score) => (json!(score), vec![("time", score.time)]),
    };
    for (key, time) in times {
        object[key] = json!(time.map(|time| time.to_string()));
    }
    if matches!(record, Record::Score(_)) {
        object["kind"] = json!("score");
    }
    let mut members: Map<String, Value> = object.as_object_mut().map(std::mem::take).unwrap_or_default();
    members.retain(|key, value| !value.is_null() && key != "received_at" && value != "unset");
    Value::Object(members)
}

fn text(value: &Option<Text>) -> Option<any_value::Value> {
    value.as_ref().map(|text| any_value::Value::StringValue(text.to_string()))
}

fn attributes<const N: usize>(values: [(&str, Option<any_value::Value>); N]) -> Vec<KeyValue> {
    let known = values.into_iter().filter(|(_, value)| value.is_some());
    known
        .map(|(key, value)| KeyValue { key: key.into(), value: Some(AnyValue { value }), ..KeyValue::default() })
        .collect()
}

fn id(hex: Option<&Text>) -> Vec<u8> {
    hex.and_then(|hex| hex::decode(hex).ok()).unwrap_or_default()
}

fn nanos(time: Option<Time>) -> u64 {
    time.map_or(0, |time| time.0.unsigned_abs() * 1000)
}

fn otlp_span(span: &Span) -> trace::Span {
    let count = |count: Option<i64>| count.map(any_value::Value::IntValue);
    let operation = match span.kind {
        SpanKind::Llm => "chat",
        SpanKind::Embedding => "embeddings",
        SpanKind::Tool => "execute_tool",
        SpanKind::Agent | SpanKind::Other => "invoke_agent",
    };
    trace::Span {
        trace_id: id(Some(&span.trace_id)),
        span_id: id(Some(&span.span_id)),
        parent_span_id: id(span.parent_span_id.as_ref()),
        name: span.name.as_deref().unwrap_or_default().into(),
        kind: trace::span::SpanKind::Internal.into(),
        start_time_unix_nano: nanos(span.start_time),
        end_time_unix_nano: nanos(span.end_time),
        status: (span.status == Status::Error)
            .then(|| trace::Status { code: trace::status::StatusCode::Error.into(), message: String::new() }),
        attributes: attributes([
            ("gen_ai.operation.name", text(&Some(operation.into()))),
            ("gen_ai.agent.name", text(&span.agent)),
            ("gen_ai.conversation.id", text(&span.session_id)),
            ("gen_ai.provider.name", text(&span.provider)),
            ("gen_ai.response.model", text(&span.model)),
            ("gen_ai.tool.name", text(&span.tool)),
            ("gen_ai.usage.input_tokens", count(span.input_tokens)),
            ("gen_ai.usage.cache_read.input_tokens", count(span.cache_read_tokens)),
            ("gen_ai.usage.cache_write.input_tokens", count(span.cache_write_tokens)),
            ("gen_ai.usage.output_tokens", count(span.output_tokens)),
            ("gen_ai.usage.reasoning.output_tokens", count(span.reasoning_tokens)),
            ("gen_ai.usage.cost", span.reported_cost_usd.map(any_value::Value::DoubleValue)),
            ("gen_ai.input.messages", text(&span.input)),
            ("gen_ai.output.messages", text(&span.output)),
            ("error.type", text(&span.error_type)),
            ("user.id", text(&span.user_id)),
            ("tracelake.task_type", text(&span.task_type)),
            ("tracelake.task_key", text(&span.task_key)),
            ("tracelake.success", span.success.map(any_value::Value::BoolValue)),
        ]),
        ..trace::Span::default()
    }
}

fn otlp_log(score: &Score) -> logs::LogRecord {
    logs::LogRecord {
        time_unix_nano: nanos(score.time),
        trace_id: id(score.trace_id.as_ref()),
        event_name: "gen_ai.evaluation.result".into(),
        attributes: attributes([
            ("gen_ai.evaluation.name", text(&Some(score.name.clone()))),
            ("gen_ai.evaluation.score.value", score.value.map(any_value::Value::DoubleValue)),
            ("tracelake.judge", text(&score.judge)),
            ("tracelake.method", text(&score.method)),
        ]),
        ..logs::LogRecord::default()
    }
}

fn attributes_json(attributes: &[KeyValue]) -> Value {
    let describe = |attribute: &KeyValue| {
        let value = match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
            Some(any_value::Value::StringValue(text)) => json!({ "stringValue": text }),
            Some(any_value::Value::IntValue(count)) => json!({ "intValue": count.to_string() }),
            Some(any_value::Value::DoubleValue(number)) => json!({ "doubleValue": number }),
            Some(any_value::Value::BoolValue(flag)) => json!({ "boolValue": flag }),
            _ => json!({}),
        };
        json!({ "key": attribute.key, "value": value })
    };
    attributes.iter().map(describe).collect()
}

fn traces_json(request: &trace::TracesData) -> Value {
    let span = |span: &trace::Span| {
        json!({
            "traceId": hex::encode(&span.trace_id),
            "spanId": hex::encode(&span.span_id),
            "parentSpanId": hex::encode(&span.parent_span_id),
            "name": span.name,
            "kind": span.kind,
            "startTimeUnixNano": span.start_time_unix_nano.to_string(),
            "endTimeUnixNano": span.end_time_unix_nano.to_string(),
            "attributes": attributes_json(&span.attributes),
            "status": { "code": span.status.as_ref().map_or(0, |status| status.code) },
        })
    };
    let group = |group: &trace::ResourceSpans| {
        let resource = group.resource.as_ref().map(|resource| attributes_json(&resource.attributes));
        let spans: Vec<_> = group.scope_spans.iter().flat_map(|scoped| &scoped.spans).map(span).collect();
        json!({ "resource": { "attributes": resource }, "scopeSpans": [{ "scope": { "name": SCOPE }, "spans": spans }] })
    };
    json!({ "resourceSpans": request.resource_spans.iter().map(group).collect::<Vec<_>>() })
}

fn log_json(record: &logs::LogRecord) -> Value {
    json!({
        "timeUnixNano": record.time_unix_nano.to_string(),
        "traceId": hex::encode(&record.trace_id),
        "eventName": record.event_name,
        "attributes": attributes_json(&record.attributes),
    })
}
