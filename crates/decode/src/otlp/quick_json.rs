//! Reads OTLP JSON in the specification's own spelling, and declines any other. `wire` has the general reader.

use super::value::Value;
use super::wire::{Described, Group, Id, Item, ItemStatus, KeyValue, List, Request, Scalar, Scoped, Str};
use crate::limits::{push, push_with};
use crate::scanner::Scanner;

/// Reads an object's members into the places named for their keys. Any other key, or one that repeats, declines it.
macro_rules! members {
    ($scanner:ident { $($key:pat => $place:expr, $value:expr;)* }) => {{
        let mut seen = 0_u32;
        $scanner.object(|$scanner, key| {
            let mut bit = 1;
            $(
                if matches!(key, $key) {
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

#[inline(always)]
fn text<'a>(scanner: &mut Scanner<'a>) -> Option<Str<'a>> {
    scanner.string().map(Str)
}

fn whole_number(scanner: &mut Scanner<'_>) -> Option<u64> {
    let written = scanner.plain_string().or_else(|| scanner.any_value())?;
    // Halves of a time in nanoseconds are too short to overflow, and so are read without a check for each digit.
    match written.split_at_checked(9).filter(|(_, low)| low.len() == 10 && !low.starts_with('+')) {
        Some((high, low)) => Some(high.parse::<u64>().ok()? * 10_000_000_000 + low.parse::<u64>().ok()?),
        None => written.parse().ok(),
    }
}

#[inline(always)]
fn scalar<'a>(scanner: &mut Scanner<'a>) -> Option<Scalar<'a>> {
    scanner.peek().and_then(|_| whole_number(scanner)).map(|number| Scalar::Integer(number.into()))
}

/// A number, or the name of an enum's value.
fn code<'a>(scanner: &mut Scanner<'a>) -> Option<Scalar<'a>> {
    if scanner.peek()? == b'"' { serde_json::from_str(scanner.any_value()?).ok() } else { scalar(scanner) }
}

fn group<'a>(scanner: &mut Scanner<'a>) -> Option<Group<'a>> {
    let mut group = Group::default();
    let mut _unused = Str::default();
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
        "spans" | "logRecords" => scoped.items, items(scanner, false)?;
        "schemaUrl" => scoped.schema_url, text(scanner)?;
    })?;
    Some(scoped)
}

fn described<'a>(scanner: &mut Scanner<'a>) -> Option<Described<'a>> {
    let mut described = Described::default();
    let mut _unused = Scalar::default();
    members!(scanner {
        "attributes" => described.attributes, attributes(scanner)?;
        "name" => described.name, text(scanner)?;
        "version" => described.version, text(scanner)?;
        "droppedAttributesCount" => _unused, scalar(scanner)?;
    })?;
    Some(described)
}

fn items<'a>(scanner: &mut Scanner<'a>, are_inner: bool) -> Option<List<Item<'a>>> {
    let mut list = Vec::new();
    scanner.array(|scanner| {
        push_with(&mut list, Item::default).ok()?;
        read_item(scanner, list.last_mut()?, are_inner)
    })?;
    Some(List(list))
}

/// An event or a link has none of its own, which bounds the recursion.
fn read_item<'a>(scanner: &mut Scanner<'a>, item: &mut Item<'a>, is_inner: bool) -> Option<()> {
    let inner = |scanner: &mut Scanner<'a>| if is_inner { None } else { items(scanner, true) };
    members!(scanner {
        "traceId" => item.trace_id, Id::Text(text(scanner)?);
        "spanId" => item.span_id, Id::Text(text(scanner)?);
        "parentSpanId" => item.parent_span_id, Id::Text(text(scanner)?);
        "name" | "eventName" => item.name, text(scanner)?;
        "kind" => item.kind, code(scanner)?;
        "startTimeUnixNano" | "timeUnixNano" => item.start, scalar(scanner)?;
        "endTimeUnixNano" | "observedTimeUnixNano" => item.end, scalar(scanner)?;
        "attributes" => item.attributes, attributes(scanner)?;
        "status" => item.status, Some(status(scanner)?);
        "flags" => item.flags, scalar(scanner)?;
        "traceState" => item.trace_state, text(scanner)?;
        "events" => item.events, inner(scanner)?;
        "links" => item.links, inner(scanner)?;
        "droppedAttributesCount" => item.dropped_attributes_count, scalar(scanner)?;
        "droppedEventsCount" => item.dropped_events_count, scalar(scanner)?;
        "droppedLinksCount" => item.dropped_links_count, scalar(scanner)?;
    })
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
fn attributes<'a>(scanner: &mut Scanner<'a>) -> Option<List<KeyValue<'a>>> {
    let mut list = Vec::new();
    scanner.array(|scanner| {
        let mut ahead = scanner.clone();
        match add_compact_attribute(&mut ahead, &mut list) {
            Some(()) => *scanner = ahead,
            None => push(&mut list, serde_json::from_str(scanner.any_value()?).ok()?).ok()?,
        }
        Some(())
    })?;
    Some(List(list))
}

#[inline(always)]
fn add_compact_attribute<'a>(scanner: &mut Scanner<'a>, list: &mut Vec<KeyValue<'a>>) -> Option<()> {
    let key = scanner.take(r#"{"key":"#).then(|| scanner.plain_string())??;
    let pair = |value| KeyValue { key: Str(key.into()), value };
    if scanner.take(r#","value":{"intValue":"#) {
        let number = whole_number(scanner)?.try_into().ok()?;
        return scanner.take("}}").then(|| push_with(list, || pair(Value::Int(number))).ok())?;
    }
    scanner.take(r#","value":{"stringValue":"#).then_some(())?;
    if let Some(text) = scanner.plain_string() {
        return scanner.take("}}").then(|| push_with(list, || pair(Value::Text(text.into()))).ok())?;
    }
    let text = scanner.string()?;
    scanner.take("}}").then(|| push(list, pair(Value::Text(text))).ok())?
}
