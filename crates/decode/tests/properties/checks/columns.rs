//! What a span's columns must hold, worked out from the types that `prost` reads.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1 as otlp;
use tracelake_model::{Span, Status, Time};

use super::{RECEIPT, json};

/// Text is cut at 256 KiB, which no span with less than this around it can reach, even in base64.
const SURELY_UNCUT: usize = 128 << 10;

/// A span, with what it was sent under.
pub(super) struct Sent<'a> {
    pub(super) group: &'a otlp::ResourceSpans,
    pub(super) scoped: &'a otlp::ScopeSpans,
    pub(super) span: &'a otlp::Span,
}

impl Sent<'_> {
    pub(super) fn has_sound_ids(&self) -> bool {
        let is_id = |id: &[u8], length| id.len() == length && id.iter().any(|byte| *byte != 0);
        let span = self.span;
        is_id(&span.trace_id, 16) && is_id(&span.span_id, 8) && [0, 8].contains(&span.parent_span_id.len())
    }

    /// The span as it would be stored if no attribute meant anything.
    pub(super) fn columns(&self) -> Span {
        let span = self.span;
        let status = span.status.clone().unwrap_or_default();
        let has_parent = span.parent_span_id.iter().any(|byte| *byte != 0);
        let service = self.resource().iter().find(|pair| pair.key == "service.name");
        Span {
            trace_id: hex::encode(&span.trace_id).into(),
            span_id: hex::encode(&span.span_id).into(),
            parent_span_id: has_parent.then(|| hex::encode(&span.parent_span_id).into()),
            name: present(&span.name),
            start_time: time(span.start_time_unix_nano),
            end_time: time(span.end_time_unix_nano),
            status: match status.code {
                1 => Status::Ok,
                2 => Status::Error,
                _ => Status::Unset,
            },
            status_message: present(&status.message),
            parent_is_remote: (span.flags & 0x300 != 0).then_some(span.flags & 0x200 != 0),
            service: service.and_then(label).and_then(|name| present(&name)),
            scope: self.scoped.scope.as_ref().and_then(|scope| present(&scope.name)),
            attributes: attributes(&span.attributes).map(Into::into),
            resource: attributes(self.resource()).map(Into::into),
            otlp: self.remainder().map(Into::into),
            events: list(span.events.iter().map(event)).map(Into::into),
            links: list(span.links.iter().map(link)).map(Into::into),
            received_at: RECEIPT.received_at,
            ..Span::default()
        }
    }

    pub(super) fn assert_stored_as(&self, stored: &Span) {
        let sent = self.columns();
        assert_eq!(stored.trace_id, sent.trace_id, "trace_id");
        assert_eq!(stored.span_id, sent.span_id, "span_id");
        assert_eq!(stored.parent_span_id, sent.parent_span_id, "parent_span_id");
        assert_eq!(stored.start_time, sent.start_time, "start_time");
        assert_eq!(stored.end_time, sent.end_time, "end_time");
        assert_eq!(stored.parent_is_remote, sent.parent_is_remote, "parent_is_remote");
        assert_eq!(stored.received_at, sent.received_at, "received_at");

        let may_be_failed = (sent.status == Status::Unset && stored.error_type.is_some())
            || self.has("gen_ai.tool.status")
            || self.has("langfuse.observation.level");
        let is_failed_by_an_attribute = may_be_failed && stored.status == Status::Error;
        if !self.has("tracelake.status") && !is_failed_by_an_attribute {
            assert_eq!(stored.status, sent.status, "status");
        }

        let texts = [&sent.name, &sent.status_message, &sent.scope, &sent.otlp];
        let objects = [&sent.attributes, &sent.resource, &sent.events, &sent.links];
        if texts.into_iter().chain(objects).flatten().any(|text| text.len() > SURELY_UNCUT) {
            return;
        }
        if !self.has("tracelake.name") {
            assert_eq!(stored.name, sent.name, "name");
        }
        if !self.has("tracelake.status_message") {
            assert_eq!(stored.status_message, sent.status_message, "status_message");
        }
        assert_eq!(stored.service, sent.service, "service");
        assert_eq!(stored.scope, sent.scope, "scope");
        assert_eq!(stored.resource, sent.resource, "resource");
        assert_eq!(stored.otlp, sent.otlp, "otlp");
        assert_eq!(stored.events, sent.events, "events");
        assert_eq!(stored.links, sent.links, "links");
        self.assert_attributes_kept(stored);
    }

    /// Each attribute is in `attributes`, in `content` or in a column of its own, and the first two hold no other.
    fn assert_attributes_kept(&self, stored: &Span) {
        let mut objects = [&stored.attributes, &stored.content].map(|object| {
            let members = json::members(object.as_deref().unwrap_or("{}"));
            members.unwrap_or_else(|| panic!("not an object: {object:?}")).into_iter().peekable()
        });
        for pair in &self.span.attributes {
            let value = plain_json(pair.value.as_ref());
            let is_in_an_object = objects
                .iter_mut()
                .any(|members| members.next_if(|(key, stored)| *key == pair.key && stored.get() == value).is_some());
            assert!(is_in_an_object || is_in_a_column(pair, &value, stored), "an attribute was lost: {pair:?}");
        }
        for mut members in objects {
            assert_eq!(members.next().map(|(key, _)| key), None, "an attribute was never sent");
        }
    }

    fn resource(&self) -> &[KeyValue] {
        self.group.resource.as_ref().map_or(&[], |resource| &resource.attributes)
    }

    fn has(&self, key: &str) -> bool {
        self.span.attributes.iter().chain(self.resource()).any(|pair| pair.key == key)
    }

    fn remainder(&self) -> Option<String> {
        let span = self.span;
        let scope = self.scoped.scope.as_ref();
        let kind = otlp::span::SpanKind::try_from(span.kind).ok().filter(|_| span.kind != 0);
        let count = |count: u32| (count != 0).then(|| count.to_string());
        object([
            ("kind", kind.and_then(|kind| string(&format!("{kind:?}").to_lowercase()))),
            ("trace_state", string(&span.trace_state)),
            ("scope_version", scope.and_then(|scope| string(&scope.version))),
            ("schema_url", string(&self.scoped.schema_url)),
            ("flags", count(span.flags)),
            ("dropped_attributes", count(span.dropped_attributes_count)),
            ("dropped_events", count(span.dropped_events_count)),
            ("dropped_links", count(span.dropped_links_count)),
            ("scope_attributes", scope.and_then(|scope| attributes(&scope.attributes))),
        ])
    }
}

fn is_in_a_column(pair: &KeyValue, json: &str, span: &Span) -> bool {
    let texts = [
        &span.name,
        &span.status_message,
        &span.error_type,
        &span.agent,
        &span.release,
        &span.task_type,
        &span.task_key,
        &span.environment,
        &span.session_id,
        &span.user_id,
        &span.provider,
        &span.model,
        &span.tool,
        &span.service_tier,
        &span.response_id,
        &span.input,
        &span.output,
    ];
    let counts = [
        span.input_tokens,
        span.cache_read_tokens,
        span.cache_write_tokens,
        span.cache_write_1h_tokens,
        span.output_tokens,
        span.reasoning_tokens,
        span.web_searches,
        span.reported_llm_calls,
    ];
    let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned());
    let number = label(pair).and_then(|label| label.trim().parse::<f64>().ok());
    texts.into_iter().flatten().any(|column| *column == text || *column == json)
        || counts.into_iter().flatten().any(|column| column.to_string() == json)
        || span.success.is_some_and(|column| column.to_string() == json)
        || (number.is_some() && span.reported_cost_usd == number)
}

fn present(text: &str) -> Option<tracelake_model::Text> {
    (!text.is_empty()).then(|| text.into())
}

fn time(nanos: u64) -> Option<Time> {
    (nanos != 0).then_some(Time((nanos / 1000) as i64))
}

fn label(pair: &KeyValue) -> Option<String> {
    match pair.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) if text.starts_with('"') => Some(serde_json::from_str(text).unwrap_or(text.clone())),
        Value::StringValue(text) => Some(text.clone()),
        Value::BoolValue(value) => Some(value.to_string()),
        Value::IntValue(value) => Some(value.to_string()),
        Value::DoubleValue(value) => Some(value.to_string()),
        Value::BytesValue(bytes) => Some(base64(bytes)),
        Value::ArrayValue(_) | Value::KvlistValue(_) | Value::StringValueStrindex(_) => None,
    }
}

fn event(event: &otlp::span::Event) -> String {
    let time = time(event.time_unix_nano).map(|time| quoted(&time.to_string()));
    let members = [("name", string(&event.name)), ("time", time), ("attributes", attributes(&event.attributes))];
    object(members).unwrap_or("{}".into())
}

fn link(link: &otlp::span::Link) -> String {
    let members = [
        ("trace_id", string(&hex::encode(&link.trace_id))),
        ("span_id", string(&hex::encode(&link.span_id))),
        ("attributes", attributes(&link.attributes)),
    ];
    object(members).unwrap_or("{}".into())
}

/// The JSON is written as text, because a `serde_json::Value` would hide a repeated key.
fn plain_json(value: Option<&AnyValue>) -> String {
    match value.and_then(|value| value.value.as_ref()) {
        None | Some(Value::StringValueStrindex(_)) => "null".into(),
        Some(Value::StringValue(text)) => quoted(text),
        Some(Value::BoolValue(value)) => value.to_string(),
        Some(Value::IntValue(value)) => value.to_string(),
        Some(Value::DoubleValue(value)) if value.is_finite() => serde_json::Value::from(*value).to_string(),
        Some(Value::DoubleValue(value)) => quoted(&value.to_string()),
        Some(Value::BytesValue(bytes)) => quoted(&base64(bytes)),
        Some(Value::ArrayValue(array)) => list(array.values.iter().map(Some).map(plain_json)).unwrap_or("[]".into()),
        Some(Value::KvlistValue(map)) => attributes(&map.values).unwrap_or("{}".into()),
    }
}

fn attributes(pairs: &[KeyValue]) -> Option<String> {
    object(pairs.iter().map(|pair| (pair.key.as_str(), Some(plain_json(pair.value.as_ref())))))
}

/// Leaves out the members that have no value, and gives `None` if that is all of them.
fn object<'a>(members: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Option<String> {
    let mut written = Vec::new();
    for (key, value) in members {
        if let Some(value) = value {
            written.push(format!("{}:{value}", quoted(key)));
        }
    }
    (!written.is_empty()).then(|| format!("{{{}}}", written.join(",")))
}

fn list(elements: impl Iterator<Item = String>) -> Option<String> {
    let elements: Vec<_> = elements.collect();
    (!elements.is_empty()).then(|| format!("[{}]", elements.join(",")))
}

fn string(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| quoted(text))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut text = String::new();
    for chunk in bytes.chunks(3) {
        let mut block = [0; 4];
        block[1..=chunk.len()].copy_from_slice(chunk);
        let bits = u32::from_be_bytes(block) as usize;
        for place in 0..4 {
            let digit = DIGITS[(bits >> (18 - 6 * place)) & 63];
            text.push(if place <= chunk.len() { digit.into() } else { '=' });
        }
    }
    text
}
