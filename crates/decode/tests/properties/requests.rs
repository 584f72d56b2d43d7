//! Small made-up requests that between them set every field of a span.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, TracesData};
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

const KEYS: &[&str] =
    &["", "a", "b", "service.name", "gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.prompt", "error.type"];

pub(crate) fn traces(rng: &mut ChaCha8Rng) -> TracesData {
    TracesData { resource_spans: several(1, rng, resource_spans) }
}

fn resource_spans(rng: &mut ChaCha8Rng) -> ResourceSpans {
    let resource = Resource { attributes: attributes(rng), dropped_attributes_count: 1, ..Resource::default() };
    ResourceSpans {
        resource: rng.random_bool(0.8).then_some(resource),
        scope_spans: several(1, rng, scope_spans),
        schema_url: text(rng),
    }
}

fn scope_spans(rng: &mut ChaCha8Rng) -> ScopeSpans {
    let scope = InstrumentationScope {
        name: text(rng),
        version: text(rng),
        attributes: attributes(rng),
        dropped_attributes_count: count(rng),
    };
    ScopeSpans { scope: rng.random_bool(0.8).then_some(scope), spans: several(1, rng, span), schema_url: text(rng) }
}

fn span(rng: &mut ChaCha8Rng) -> Span {
    let status = Status { message: text(rng), code: rng.random_range(-1..4) };
    Span {
        trace_id: id(16, rng),
        span_id: id(8, rng),
        trace_state: if rng.random_bool(0.3) { text(rng) } else { String::new() },
        parent_span_id: id(8, rng),
        flags: *[0, 1, 0x100, 0x200, 0x301, u32::MAX].choose(rng).unwrap(),
        name: text(rng),
        kind: rng.random_range(-1..7),
        start_time_unix_nano: time(rng),
        end_time_unix_nano: time(rng),
        attributes: [attributes(rng), attributes(rng)].concat(),
        dropped_attributes_count: count(rng),
        events: several(0, rng, event),
        dropped_events_count: count(rng),
        links: several(0, rng, link),
        dropped_links_count: count(rng),
        status: rng.random_bool(0.8).then_some(status),
    }
}

fn event(rng: &mut ChaCha8Rng) -> Event {
    Event { time_unix_nano: time(rng), name: text(rng), attributes: attributes(rng), dropped_attributes_count: 1 }
}

fn link(rng: &mut ChaCha8Rng) -> Link {
    Link {
        trace_id: id(16, rng),
        span_id: id(8, rng),
        trace_state: text(rng),
        attributes: attributes(rng),
        dropped_attributes_count: count(rng),
        flags: 1,
    }
}

pub(crate) fn several<T>(least: usize, rng: &mut ChaCha8Rng, make: fn(&mut ChaCha8Rng) -> T) -> Vec<T> {
    let count = least + *[0, 0, 0, 1, 1, 2].choose(rng).unwrap();
    (0..count).map(|_| make(rng)).collect()
}

pub(crate) fn pair(key: &str, value: Option<Value>) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value }), ..KeyValue::default() }
}

fn attributes(rng: &mut ChaCha8Rng) -> Vec<KeyValue> {
    several(0, rng, |rng| pair(KEYS.choose(rng).unwrap(), value(rng)))
}

fn value(rng: &mut ChaCha8Rng) -> Option<Value> {
    Some(match rng.random_range(0..11) {
        0 => return None,
        1 => Value::BoolValue(rng.random()),
        2 | 3 => Value::IntValue(*[0, 7, 300, -1, i64::MIN, i64::MAX].choose(rng).unwrap()),
        4 => Value::DoubleValue(*[0.0, -0.0, 0.1, 1e300, f64::NAN, f64::NEG_INFINITY].choose(rng).unwrap()),
        5 => Value::BytesValue(several(1, rng, |rng| rng.random())),
        6 => Value::ArrayValue(ArrayValue { values: several(0, rng, |rng| AnyValue { value: value(rng) }) }),
        7 => Value::KvlistValue(KeyValueList { values: attributes(rng) }),
        _ => Value::StringValue(text(rng)),
    })
}

fn text(rng: &mut ChaCha8Rng) -> String {
    match rng.random_range(0..20) {
        0..3 => String::new(),
        // The length of this one takes two bytes.
        3 => "é".repeat(64),
        4 => "\"quoted\"".into(),
        5 => "a\\b\n\0".into(),
        _ => format!("t{}", rng.random::<u16>()),
    }
}

pub(crate) fn id(length: usize, rng: &mut ChaCha8Rng) -> Vec<u8> {
    match rng.random_range(0..30) {
        0 => Vec::new(),
        1 => vec![0; length],
        2 => vec![1; length - 1],
        _ => (0..length).map(|_| rng.random()).collect(),
    }
}

pub(crate) fn time(rng: &mut ChaCha8Rng) -> u64 {
    let usual = 1_793_610_000_000_000_000 + u64::from(rng.random::<u32>());
    *[0, 999, u64::MAX, usual, usual].choose(rng).unwrap()
}

fn count(rng: &mut ChaCha8Rng) -> u32 {
    if rng.random_bool(0.2) { rng.random() } else { 0 }
}
