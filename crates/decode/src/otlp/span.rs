//! Builds a row of `spans` from an OTLP span, keeping as JSON whatever no column holds unchanged.

use tracelake_model::{Span, Status, Text};

use super::sampling;
use super::wire::{Id, Item, KeyValue, Scoped, check_attributes};
use crate::dialect::{Inherited, ScopeDialects};
use crate::text::{JsonObject, kept};
use crate::{Cause, Decoder, Receipt, Refusal};

const KNOWS_IF_REMOTE: i64 = 0x100;
const IS_REMOTE: i64 = 0x200;
const SERVER: i64 = 2;
const SPAN_KINDS: &[&str] = &["unspecified", "internal", "server", "client", "producer", "consumer"];

/// What all the spans of one resource have in common.
pub(super) struct SharedResource<'a> {
    pub(super) attributes: &'a [KeyValue<'a>],
    inherited: Inherited<'a>,
    service: Option<Text>,
    json: Option<Text>,
}

impl<'a> SharedResource<'a> {
    pub(super) fn new(decoder: &'a Decoder, attributes: &'a [KeyValue<'a>]) -> Result<Self, Refusal> {
        check_attributes(attributes)?;
        let service = attributes.iter().find(|attribute| &*attribute.key == "service.name");
        let service = service.and_then(|attribute| attribute.value.as_label()).map(Text::from);
        Ok(Self {
            attributes,
            inherited: decoder.vocabulary.inherit(attributes),
            service,
            json: to_json(attributes.iter().filter(|attribute| is_kept(decoder, attribute))),
        })
    }
}

/// What all the spans of one scope have in common.
pub(super) struct SharedScope<'a> {
    scoped: &'a Scoped<'a>,
    name: Option<Text>,
    dialects: ScopeDialects,
    /// For each kind of span: the last one's flags, and its remainder if that held nothing else of its own.
    remainders: [Option<(i64, Option<Text>)>; SPAN_KINDS.len()],
}

impl<'a> SharedScope<'a> {
    pub(super) fn new(scoped: &'a Scoped<'a>) -> Self {
        let name = scoped.scope.as_ref().and_then(|scope| present(&scope.name));
        let dialects = ScopeDialects::of(name.as_deref().unwrap_or_default());
        Self { scoped, name, dialects, remainders: Default::default() }
    }

    fn remainder(&mut self, item: &Item<'_>, flags: i64) -> Option<Text> {
        let dropped = [&item.dropped_attributes_count, &item.dropped_events_count, &item.dropped_links_count];
        let is_usual = item.trace_state.is_empty() && dropped.iter().all(|count| count.code(&[]) == 0);
        let kind = usize::try_from(item.kind.code(SPAN_KINDS)).ok().filter(|_| is_usual);
        let Some(last) = kind.and_then(|kind| self.remainders.get_mut(kind)) else {
            return remainder(self.scoped, item);
        };
        last.take_if(|(last_flags, _)| *last_flags != flags);
        last.get_or_insert_with(|| (flags, remainder(self.scoped, item))).1.clone()
    }
}

fn present(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| kept(text))
}

/// Spans are large, so it is built where it will stay.
pub(super) fn convert<'a>(
    decoder: &Decoder,
    resource: &SharedResource<'_>,
    scope: &mut SharedScope<'_>,
    item: &Item<'_>,
    receipt: Receipt<'_>,
    spans: &'a mut Vec<Span>,
) -> Result<&'a Span, Refusal> {
    let missing = |what| Cause::BadId.because(format!("the span has no {what}; mend the exporter"));
    let flags = item.flags.code(&[]);
    let span = spans.push_mut(Span {
        trace_id: item.trace_id()?.ok_or_else(|| missing("trace id"))?,
        span_id: item.span_id()?.ok_or_else(|| missing("span id"))?,
        parent_span_id: item.parent_span_id()?,
        name: present(&item.name),
        start_time: item.start.time()?,
        end_time: item.end.time()?,
        status: match item.status.as_ref().map(|status| status.code.code(&["unset", "ok", "error"])) {
            Some(1) => Status::Ok,
            Some(2) => Status::Error,
            _ => Status::Unset,
        },
        status_message: item.status.as_ref().and_then(|status| present(&status.message)),
        parent_is_remote: (flags & (KNOWS_IF_REMOTE | IS_REMOTE) != 0).then_some(flags & IS_REMOTE != 0),
        service: resource.service.clone(),
        scope: scope.name.clone(),
        resource: resource.json.clone(),
        otlp: scope.remainder(item, flags),
        events: to_json_list(decoder, &item.events.0),
        links: to_json_list(decoder, &item.links.0),
        received_at: receipt.received_at,
        weight: sampling::weight(&item.trace_state),
        is_server: (item.kind.code(SPAN_KINDS) == SERVER).then_some(true),
        ..Span::default()
    });
    let in_columns = decoder.vocabulary.read(span, item, &resource.inherited, scope.dialects);

    let mut attributes = JsonObject::default();
    let mut content = JsonObject::default();
    for (index, attribute) in item.attributes.0.iter().enumerate() {
        if attribute.value.needs_cutting() && decoder.keeps_text() {
            span.warn("text_cut");
        }
        if !in_columns.contains(&index) && is_kept(decoder, attribute) {
            let column = if decoder.vocabulary.is_text(&attribute.key) { &mut content } else { &mut attributes };
            column.insert(&attribute.key, &attribute.value);
        }
    }
    (span.attributes, span.content) = (attributes.finish(), content.finish());
    if !decoder.keeps_text() {
        // An error's message may quote the prompt or a tool's arguments.
        (span.input, span.output, span.status_message) = (None, None, None);
    }
    if span.is_from_the_future() {
        span.warn("future_time");
    }
    Ok(span)
}

fn is_kept(decoder: &Decoder, attribute: &KeyValue<'_>) -> bool {
    let KeyValue { key, value } = attribute;
    decoder.only_labels.as_ref().is_none_or(|labels| {
        value.text_length() == 0
            || (!decoder.vocabulary.is_text(key) && labels.allow_value(key, &serde_json::json!(value)))
    })
}

fn to_json<'a>(attributes: impl Iterator<Item = &'a KeyValue<'a>>) -> Option<Text> {
    let mut object = JsonObject::default();
    for attribute in attributes {
        object.insert(&attribute.key, &attribute.value);
    }
    object.finish()
}

/// Events or links.
fn to_json_list(decoder: &Decoder, items: &[Item<'_>]) -> Option<Text> {
    let describe = |item: &Item<'_>| {
        let mut object = JsonObject::default();
        let id = |read: Result<Option<Text>, Refusal>, sent: &Id<'_>| {
            read.ok().flatten().unwrap_or_else(|| sent.as_sent().into())
        };
        let labels = [
            ("name", Text::new(&*item.name)),
            ("time", item.start.time().ok().flatten().map_or_else(Text::default, |time| time.to_string().into())),
            ("trace_id", id(item.trace_id(), &item.trace_id)),
            ("span_id", id(item.span_id(), &item.span_id)),
        ];
        for (key, label) in labels.iter().filter(|(_, label)| !label.is_empty()) {
            object.insert(key, label);
        }
        // Libraries log messages and streamed chunks as events under any name, so only known labels outlive the text.
        let is_label = |key: &str| {
            key == "exception.type" || key.starts_with("gen_ai.evaluation.score.") || key == "gen_ai.evaluation.name"
        };
        let kept =
            item.attributes.0.iter().filter(|attribute| {
                decoder.keeps_text() || attribute.value.text_length() == 0 || is_label(&attribute.key)
            });
        if let Some(attributes) = to_json(kept) {
            object.insert_json("attributes", &attributes);
        }
        object.finish().unwrap_or_else(|| "{}".into())
    };
    (!items.is_empty()).then(|| format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(",")).into())
}

fn remainder(scoped: &Scoped<'_>, item: &Item<'_>) -> Option<Text> {
    let mut object = JsonObject::default();
    let kind = usize::try_from(item.kind.code(SPAN_KINDS)).ok().filter(|kind| *kind > 0);
    let labels = [
        ("kind", kind.and_then(|kind| SPAN_KINDS.get(kind).copied()).unwrap_or("")),
        ("trace_state", &item.trace_state),
        ("scope_version", scoped.scope.as_ref().map_or("", |scope| &scope.version)),
        ("schema_url", &scoped.schema_url),
    ];
    for (key, label) in labels.into_iter().filter(|(_, label)| !label.is_empty()) {
        object.insert(key, label);
    }
    let numbers = [
        ("flags", &item.flags),
        ("dropped_attributes", &item.dropped_attributes_count),
        ("dropped_events", &item.dropped_events_count),
        ("dropped_links", &item.dropped_links_count),
    ];
    for (key, number) in numbers.into_iter().filter(|(_, number)| number.code(&[]) != 0) {
        object.insert(key, &number.code(&[]));
    }
    if let Some(attributes) = scoped.scope.as_ref().and_then(|scope| to_json(scope.attributes.0.iter())) {
        object.insert_json("scope_attributes", &attributes);
    }
    object.finish()
}
