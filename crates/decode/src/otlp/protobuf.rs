use std::borrow::Cow;

use base64::Engine;
use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::logs::v1 as logs;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message as _;

use super::value::Value;
use super::wire::{Described, Group, Item, ItemStatus, KeyValue, List, Request, Scalar, Scoped, Str};
use crate::{Cause, Refusal};

pub(super) enum Message {
    Traces(trace::TracesData),
    Logs(logs::LogsData),
}

impl Message {
    /// The two signals share an outline, but the fields of a span and of a log record have conflicting wire types.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let refusal = |detail: &dyn std::fmt::Display| {
            Cause::Malformed.because(format!(
                "neither JSON nor OTLP protobuf ({detail}); have the producer send otlp_proto, otlp_json or flat JSON"
            ))
        };
        // Protobuf skips unknown fields, so many other things would pass for a request with no spans.
        if !bytes.starts_with(b"\n") {
            return Err(refusal(&if bytes.is_empty() { "the record is empty" } else { "it opens as neither does" }));
        }
        trace::TracesData::decode(bytes).map(Self::Traces).or_else(|error| {
            let logs = logs::LogsData::decode(bytes).map_err(|_| refusal(&error))?;
            let mut records =
                logs.resource_logs.iter().flat_map(|group| &group.scope_logs).flat_map(|scoped| &scoped.log_records);
            let are_logs = records.all(|record| {
                record.time_unix_nano > 0 || record.observed_time_unix_nano > 0 || !record.attributes.is_empty()
            });
            if are_logs { Ok(Self::Logs(logs)) } else { Err(refusal(&error)) }
        })
    }

    pub(super) fn view(&self) -> Request<'_> {
        let mut request = Request::default();
        match self {
            Self::Traces(data) => {
                request.resource_spans = list(&data.resource_spans, |group| {
                    let scopes = list(&group.scope_spans, |scoped| {
                        view_scope(&scoped.scope, &scoped.schema_url, list(&scoped.spans, view_span))
                    });
                    view_group(&group.resource, scopes)
                });
            }
            Self::Logs(data) => {
                request.resource_logs = list(&data.resource_logs, |group| {
                    let scopes = list(&group.scope_logs, |scoped| {
                        view_scope(&scoped.scope, &scoped.schema_url, list(&scoped.log_records, view_log))
                    });
                    view_group(&group.resource, scopes)
                });
            }
        }
        request
    }
}

fn list<'a, From, To>(items: &'a [From], view: impl Fn(&'a From) -> To) -> List<To> {
    List(items.iter().map(view).collect())
}

fn text(text: &str) -> Str<'_> {
    Str(Cow::Borrowed(text))
}

fn id(bytes: &[u8]) -> Str<'static> {
    Str(hex::encode(bytes).into())
}

fn integer(value: impl Into<i128>) -> Scalar<'static> {
    Scalar::Integer(value.into())
}

fn view_group<'a>(resource: &'a Option<Resource>, scopes: List<Scoped<'a>>) -> Group<'a> {
    let resource = resource.as_ref().map(|resource| list(&resource.attributes, view_attribute));
    Group { resource: resource.map(|attributes| Described { attributes, ..Described::default() }), scopes }
}

fn view_scope<'a>(
    scope: &'a Option<common::InstrumentationScope>,
    schema_url: &'a str,
    items: List<Item<'a>>,
) -> Scoped<'a> {
    let scope = scope.as_ref().map(|scope| Described {
        name: text(&scope.name),
        version: text(&scope.version),
        attributes: list(&scope.attributes, view_attribute),
    });
    Scoped { scope, items, schema_url: text(schema_url) }
}

fn view_span(span: &trace::Span) -> Item<'_> {
    Item {
        trace_id: id(&span.trace_id),
        span_id: id(&span.span_id),
        parent_span_id: id(&span.parent_span_id),
        trace_state: text(&span.trace_state),
        flags: integer(span.flags),
        name: text(&span.name),
        kind: integer(span.kind),
        start: integer(span.start_time_unix_nano),
        end: integer(span.end_time_unix_nano),
        attributes: list(&span.attributes, view_attribute),
        dropped_attributes_count: integer(span.dropped_attributes_count),
        dropped_events_count: integer(span.dropped_events_count),
        dropped_links_count: integer(span.dropped_links_count),
        events: list(&span.events, |event| Item {
            name: text(&event.name),
            start: integer(event.time_unix_nano),
            attributes: list(&event.attributes, view_attribute),
            ..Item::default()
        }),
        links: list(&span.links, |link| Item {
            trace_id: id(&link.trace_id),
            span_id: id(&link.span_id),
            attributes: list(&link.attributes, view_attribute),
            ..Item::default()
        }),
        status: span
            .status
            .as_ref()
            .map(|status| ItemStatus { code: integer(status.code), message: text(&status.message) }),
    }
}

fn view_log(record: &logs::LogRecord) -> Item<'_> {
    Item {
        trace_id: id(&record.trace_id),
        span_id: id(&record.span_id),
        name: text(&record.event_name),
        start: integer(record.time_unix_nano),
        end: integer(record.observed_time_unix_nano),
        attributes: list(&record.attributes, view_attribute),
        ..Item::default()
    }
}

fn view_attribute(attribute: &common::KeyValue) -> KeyValue<'_> {
    KeyValue { key: text(&attribute.key), value: attribute.value.as_ref().map_or(Value::Empty, view_value) }
}

fn view_value(value: &common::AnyValue) -> Value<'_> {
    use common::any_value::Value as Any;
    match &value.value {
        Some(Any::StringValue(text)) => Value::Text(Cow::Borrowed(text)),
        Some(Any::BoolValue(value)) => Value::Bool(*value),
        Some(Any::IntValue(value)) => Value::Int(*value),
        Some(Any::DoubleValue(value)) => Value::Double(*value),
        Some(Any::ArrayValue(array)) => Value::Array(list(&array.values, view_value).0),
        Some(Any::KvlistValue(map)) => Value::Map(list(&map.values, view_attribute).0),
        Some(Any::BytesValue(bytes)) => Value::Text(base64::engine::general_purpose::STANDARD.encode(bytes).into()),
        Some(Any::StringValueStrindex(_)) | None => Value::Empty,
    }
}

pub(crate) fn is_protobuf_request(bytes: &[u8]) -> bool {
    Outline::decode(bytes).is_ok_and(|outline| outline.groups.iter().any(|group| !group.scopes.is_empty()))
}

/// Hands over a request for each span or log record, and nothing if the request's outline cannot be read.
pub(super) fn split(bytes: &[u8], visit: &mut dyn FnMut(&[u8])) {
    for group in Outline::decode(bytes).unwrap_or_default().groups {
        for scoped in group.scopes {
            for item in scoped.items {
                let scopes = vec![ScopeOutline { scope: scoped.scope.clone(), items: vec![item] }];
                let single = Outline { groups: vec![GroupOutline { resource: group.resource.clone(), scopes }] };
                visit(&single.encode_to_vec());
            }
        }
    }
}

#[derive(prost::Message)]
struct Outline {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<GroupOutline>,
}

#[derive(prost::Message)]
struct GroupOutline {
    #[prost(bytes = "vec", tag = "1")]
    resource: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeOutline>,
}

#[derive(prost::Message)]
struct ScopeOutline {
    #[prost(bytes = "vec", tag = "1")]
    scope: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    items: Vec<Vec<u8>>,
}
