//! A span of an export, on its way to being read as OTLP's are.

use std::time::Duration;

use serde_json::{Map, Value};
use tracelake_model::Time;

use super::member::Members;
use crate::otlp::value::Value as OtlpValue;
use crate::otlp::wire::{Id, Item, ItemStatus, KeyValue, List, Scalar, Str};
use crate::{Cause, Refusal};

#[derive(Default)]
pub(crate) struct Attributes(Map<String, Value>);

impl Attributes {
    /// Nothing is set for null.
    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            self.0.insert(key.into(), value);
        }
    }

    /// Each key of ours, from the first of its names that the object has.
    pub(super) fn copy(&mut self, object: &Value, keys: &[(&str, &[&str])]) {
        for (key, names) in keys {
            self.set(key, object.any(names).clone());
        }
    }

    /// Every member of the object, under a prefix.
    pub(super) fn add_all(&mut self, prefix: &str, object: &Value) {
        for (key, value) in object.unquoted().as_object().into_iter().flatten() {
            self.set(&format!("{prefix}{key}"), value.clone());
        }
    }

    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.0.shift_remove(key).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
    }

    pub(crate) fn as_otlp(&self) -> Vec<KeyValue<'_>> {
        members_as_otlp(&self.0)
    }
}

fn members_as_otlp(members: &Map<String, Value>) -> Vec<KeyValue<'_>> {
    members.iter().map(|(key, value)| KeyValue { key: Str(key.into()), value: as_otlp(value) }).collect()
}

fn as_otlp(value: &Value) -> OtlpValue<'_> {
    let is_plain = |value: &Value| !value.is_array() && !value.is_object();
    match value {
        Value::Null => OtlpValue::Empty,
        Value::Bool(flag) => OtlpValue::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(OtlpValue::Double(number.as_f64().unwrap_or_default()), OtlpValue::Int)
        }
        Value::String(text) => OtlpValue::Text(text.into()),
        Value::Array(values) if values.iter().all(is_plain) => OtlpValue::Array(values.iter().map(as_otlp).collect()),
        // Libraries send structures as JSON, and may nest them more deeply than OTLP's limit.
        structure => OtlpValue::Text(structure.to_string().into()),
    }
}

#[derive(Default)]
pub(crate) struct ExportedSpan {
    pub(super) trace_id: String,
    pub(super) span_id: String,
    pub(super) parent_span_id: Option<String>,
    pub(super) name: String,
    /// A word that ends in one of OTLP's kinds, such as `server`.
    pub(super) kind: String,
    pub(super) start: Option<Time>,
    pub(super) end: Option<Time>,
    /// A word that ends in `ok` or `error`.
    pub(super) status: String,
    pub(super) status_message: String,
    pub(super) attributes: Attributes,
    pub(super) events: Vec<(String, Option<Time>, Attributes)>,
    pub(crate) resource: Attributes,
    pub(crate) scope: String,
}

impl ExportedSpan {
    pub(super) fn new(tool: &str, trace_id: Option<String>, span_id: Option<String>) -> Result<Self, Refusal> {
        let lacks_an_id =
            || Cause::BadId.because(format!("it looks like a span from {tool}, but lacks its own or its trace's id"));
        let (trace_id, span_id) = trace_id.zip(span_id).ok_or_else(lacks_an_id)?;
        Ok(Self { trace_id, span_id, ..Self::default() })
    }

    pub(super) fn fail(&mut self, message: Option<String>) {
        self.status = "error".into();
        self.status_message = message.unwrap_or_default();
    }

    pub(super) fn lasts(&mut self, micros: Option<f64>) {
        self.end = self.start.zip(micros).map(|(start, micros)| start.plus(Duration::from_micros(micros as u64)));
    }

    /// Jaeger and Zipkin keep the rest of an OTLP span among its tags.
    pub(super) fn take_otlp_tags(&mut self) {
        let tags = &mut self.attributes;
        let error = tags.take("error").filter(|error| error != "false");
        self.status = tags.take("otel.status_code").or(error.as_ref().map(|_| "error".into())).unwrap_or_default();
        self.status_message =
            tags.take("otel.status_description").or(error.filter(|error| error != "true")).unwrap_or_default();
        self.scope = tags.take("otel.scope.name").or(tags.take("otel.library.name")).unwrap_or_default();
    }

    pub(crate) fn as_otlp(&self) -> Item<'_> {
        let nanos = |time: Option<Time>| Scalar::Integer(1000 * i128::from(time.unwrap_or_default().0));
        let events = self.events.iter().map(|(name, time, attributes)| Item {
            name: Str(name.into()),
            start: nanos(*time),
            attributes: List(attributes.as_otlp()),
            ..Item::default()
        });
        Item {
            trace_id: Id::Any(&self.trace_id),
            span_id: Id::Any(&self.span_id),
            parent_span_id: Id::Any(self.parent_span_id.as_deref().unwrap_or_default()),
            name: Str((&self.name).into()),
            kind: Scalar::Word((&self.kind).into()),
            start: nanos(self.start),
            end: nanos(self.end),
            attributes: List(self.attributes.as_otlp()),
            events: List(events.collect()),
            status: Some(ItemStatus {
                code: Scalar::Word((&self.status).into()),
                message: Str((&self.status_message).into()),
            }),
            ..Item::default()
        }
    }
}
