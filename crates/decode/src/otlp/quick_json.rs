//! Reads OTLP JSON in the specification's own spelling, and declines any other. `wire` has the general reader.

use super::value::Value;
use super::wire::{Described, Group, Id, Item, ItemStatus, KeyValue, List, Request, Scalar, Scoped, Str};
use crate::limits::push;
use crate::scanner::Scanner;

/// Reads an object's members into the places named for their keys. Any other key, or one that repeats, declines it.
macro_rules! members {
    ($scanner:ident { $($key:pat => $place:expr, $value:expr;)* }) => {{
        let mut seen = 0_u32;
        $scanner.object(|$scanner, key| {
            let mut bit = 1;
            $(
                if matches!(&*key, $key) {
                    $place = $value;
                    return (seen & bit == 0).then(|| seen |= bit);
                }
                bit <<= 1;
            )*
            let _ = bit;
            None
        })
    }};
}

pub(super) fn request(json: &str) -> Option<Request<'_>> {
    Scanner::whole(json, |scanner| {
        let mut request = Request::default();
        members!(scanner {
            "resourceSpans" => request.resource_spans, list(scanner, group)?;
            "resourceLogs" => request.resource_logs, list(scanner, group)?;
        })?;
        Some(request)
    })
}

fn list<'a, T>(scanner: &mut Scanner<'a>, element: impl Fn(&mut Scanner<'a>) -> Option<T>) -> Option<List<T>> {
    let mut list = Vec::new();
    scanner.array(|scanner| push(&mut list, element(scanner)?).ok())?;
    Some(List(list))
}

fn text<'a>(scanner: &mut Scanner<'a>) -> Option<Str<'a>> {
    scanner.string().map(Str)
}

fn scalar<'a>(scanner: &mut Scanner<'a>) -> Option<Scalar<'a>> {
    let written = if scanner.peek()? == b'"' { scanner.string()? } else { scanner.any_value()?.into() };
    Some(Scalar::Integer(written.parse::<u64>().ok()?.into()))
}

/// A number, or the name of an enum's value.
fn code<'a>(scanner: &mut Scanner<'a>) -> Option<Scalar<'a>> {
    if scanner.peek()? == b'"' { serde_json::from_str(scanner.any_value()?).ok() } else { scalar(scanner) }
}

fn group<'a>(scanner: &mut Scanner<'a>) -> Option<Group<'a>> {
    let (mut group, mut _unused) = (Group::default(), Str::default());
    members!(scanner {
        "resource" => group.resource, Some(described(scanner)?);
        "scopeSpans" | "scopeLogs" => group.scopes, list(scanner, scoped)?;
        "schemaUrl" => _unused, text(scanner)?;
    })?;
    Some(group)
}

fn scoped<'a>(scanner: &mut Scanner<'a>) -> Option<Scoped<'a>> {
    let mut scoped = Scoped::default();
    members!(scanner {
        "scope" => scoped.scope, Some(described(scanner)?);
        "spans" | "logRecords" => scoped.items, list(scanner, |scanner| item(scanner, false))?;
        "schemaUrl" => scoped.schema_url, text(scanner)?;
    })?;
    Some(scoped)
}

fn described<'a>(scanner: &mut Scanner<'a>) -> Option<Described<'a>> {
    let (mut described, mut _unused) = (Described::default(), Scalar::default());
    members!(scanner {
        "attributes" => described.attributes, list(scanner, attribute)?;
        "name" => described.name, text(scanner)?;
        "version" => described.version, text(scanner)?;
        "droppedAttributesCount" => _unused, scalar(scanner)?;
    })?;
    Some(described)
}

/// An event or a link has none of its own, which bounds the recursion.
fn item<'a>(scanner: &mut Scanner<'a>, is_inner: bool) -> Option<Item<'a>> {
    let inner = |scanner: &mut Scanner<'a>| if is_inner { None } else { list(scanner, inner_item) };
    let mut item = Item::default();
    members!(scanner {
        "traceId" => item.trace_id, Id::Text(text(scanner)?);
        "spanId" => item.span_id, Id::Text(text(scanner)?);
        "parentSpanId" => item.parent_span_id, Id::Text(text(scanner)?);
        "name" | "eventName" => item.name, text(scanner)?;
        "kind" => item.kind, code(scanner)?;
        "startTimeUnixNano" | "timeUnixNano" => item.start, scalar(scanner)?;
        "endTimeUnixNano" | "observedTimeUnixNano" => item.end, scalar(scanner)?;
        "attributes" => item.attributes, list(scanner, attribute)?;
        "status" => item.status, Some(status(scanner)?);
        "flags" => item.flags, scalar(scanner)?;
        "traceState" => item.trace_state, text(scanner)?;
        "events" => item.events, inner(scanner)?;
        "links" => item.links, inner(scanner)?;
        "droppedAttributesCount" => item.dropped_attributes_count, scalar(scanner)?;
        "droppedEventsCount" => item.dropped_events_count, scalar(scanner)?;
        "droppedLinksCount" => item.dropped_links_count, scalar(scanner)?;
    })?;
    Some(item)
}

fn inner_item<'a>(scanner: &mut Scanner<'a>) -> Option<Item<'a>> {
    item(scanner, true)
}

fn status<'a>(scanner: &mut Scanner<'a>) -> Option<ItemStatus<'a>> {
    let mut status = ItemStatus::default();
    members!(scanner {
        "code" => status.code, code(scanner)?;
        "message" => status.message, text(scanner)?;
    })?;
    Some(status)
}

/// Compact strings and whole numbers are most of any request. The general reader takes the other attributes singly.
fn attribute<'a>(scanner: &mut Scanner<'a>) -> Option<KeyValue<'a>> {
    let mut ahead = scanner.clone();
    match compact_attribute(&mut ahead) {
        Some(attribute) => {
            *scanner = ahead;
            Some(attribute)
        }
        None => serde_json::from_str(scanner.any_value()?).ok(),
    }
}

fn compact_attribute<'a>(scanner: &mut Scanner<'a>) -> Option<KeyValue<'a>> {
    let key = scanner.take(r#"{"key":"#).then(|| text(scanner))??;
    let value = if scanner.take(r#","value":{"stringValue":"#) {
        Value::Text(scanner.string()?)
    } else if scanner.take(r#","value":{"intValue":"#)
        && let Scalar::Integer(number) = scalar(scanner)?
    {
        Value::Int(number.try_into().ok()?)
    } else {
        return None;
    };
    scanner.take("}}").then_some(KeyValue { key, value })
}
