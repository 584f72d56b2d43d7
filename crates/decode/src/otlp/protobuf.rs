//! Reads OTLP protobuf a span at a time, borrowing from its bytes. The field numbers are those of `opentelemetry-proto`.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::RangeInclusive;

use base64::Engine;
use prost::encoding::{WireType, decode_varint, encode_key, encode_varint};

use super::span::{SharedResource, SharedScope};
use super::value::Value;
use super::wire::{Described, Id, Item, ItemStatus, KeyValue, Scalar, Scoped, Str};
use crate::limits::{
    DEEPEST_NESTING, MOST_ATTRIBUTES, charging_only, is_overdrawn, push, push_with, too_deep, too_many_attributes,
};
use crate::{Cause, Decoded, Decoder, Receipt, Refusal};

/// The resource of a group, or the scope of its items.
const DESCRIPTION: u64 = 1;
/// The scopes of a group, or their items.
const CONTENTS: u64 = 2;
const SCHEMA_URL: u64 = 3;

/// A key has 32 bits, of which the lowest three are a type and the rest are a number above zero.
const FIELD_KEYS: RangeInclusive<u64> = 8..=u32::MAX as u64;

#[derive(Clone, Copy)]
enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

fn malformed(detail: &str) -> Refusal {
    Cause::Malformed.because(format!(
        "neither JSON nor OTLP protobuf ({detail}); have the producer send otlp_proto, otlp_json or flat JSON"
    ))
}

#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [small @ ..0x80, ..] => bytes.split_off_first().map(|_| small.into()),
        _ => decode_varint(bytes).ok(),
    }
}

#[inline(always)]
fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
    let key = varint(bytes).filter(|key| FIELD_KEYS.contains(key))?;
    let value = match key & 7 {
        0 => Wire::Varint(varint(bytes)?),
        1 => Wire::Fixed64(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = varint(bytes)?.try_into().ok()?;
            Wire::Bytes(bytes.split_off(..length)?)
        }
        5 => Wire::Fixed32(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?)),
        _ => return None,
    };
    Some((key >> 3, value))
}

fn each_field<'a>(
    mut bytes: &'a [u8],
    mut visit: impl FnMut(u64, Wire<'a>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    while !bytes.is_empty() {
        let (number, value) = next_field(&mut bytes).ok_or_else(|| malformed("a field is invalid or cut short"))?;
        visit(number, value)?;
    }
    Ok(())
}

/// Visits the messages under one field number.
fn each_message<'a>(
    bytes: &'a [u8],
    wanted: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    each_field(bytes, |number, value| if number == wanted { visit(value.bytes()?) } else { Ok(()) })
}

impl<'a> Wire<'a> {
    fn mismatch<T>() -> Result<T, Refusal> {
        Err(malformed("a field has the wrong type"))
    }

    fn bytes(self) -> Result<&'a [u8], Refusal> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Self::mismatch() }
    }

    fn text(self) -> Result<Str<'a>, Refusal> {
        self.bytes().map(Str::lossy)
    }

    fn id(self) -> Result<Id<'a>, Refusal> {
        self.bytes().map(Id::Bytes)
    }

    fn varint(self) -> Result<i64, Refusal> {
        if let Self::Varint(value) = self { Ok(value as i64) } else { Self::mismatch() }
    }

    /// Protobuf keeps only the low 32 bits of a count or an enum, however many were written.
    fn count(self) -> Result<Scalar<'a>, Refusal> {
        self.varint().map(|value| Scalar::Integer((value as u32).into()))
    }

    fn fixed64(self) -> Result<u64, Refusal> {
        if let Self::Fixed64(value) = self { Ok(value) } else { Self::mismatch() }
    }

    fn time(self) -> Result<Scalar<'a>, Refusal> {
        self.fixed64().map(|nanos| Scalar::Integer(nanos.into()))
    }

    fn flags(self) -> Result<Scalar<'a>, Refusal> {
        if let Self::Fixed32(value) = self { Ok(Scalar::Integer(value.into())) } else { Self::mismatch() }
    }
}

pub(crate) fn is_protobuf_request(bytes: &[u8]) -> bool {
    let mut scopes = 0;
    let mut count = |scoped| each_field(scoped, |_, _| Ok(())).map(|()| scopes += 1);
    each_message(bytes, 1, |group| each_message(group, CONTENTS, &mut count)).is_ok() && scopes > 0
}

/// An item that cannot be read is refused as a request of its own. An error is about the request as a whole.
pub(super) fn decode(decoder: &Decoder, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) -> Result<(), Refusal> {
    // Protobuf skips unknown fields, so many other things would pass for a request with no spans.
    if !bytes.starts_with(b"\n") {
        return Err(malformed(if bytes.is_empty() { "the record is empty" } else { "it opens as neither does" }));
    }
    each_message(bytes, 1, |group| {
        let mut attributes = Vec::new();
        each_message(group, DESCRIPTION, |resource| {
            each_message(resource, 1, |pair| add_attribute(&mut attributes, pair, 0))
        })?;
        let resource = SharedResource::new(decoder, &attributes)?;
        let group_wrapping = LazyCell::new(|| Wrapping::of(group));
        each_message(group, CONTENTS, |scoped_bytes| {
            let scoped = scope_of(scoped_bytes)?;
            let mut scope = SharedScope::new(&scoped);
            let scope_wrapping = LazyCell::new(|| Wrapping::of(scoped_bytes));
            each_message(scoped_bytes, CONTENTS, |item| {
                // The two signals share an outline, but the fields of a span and of a log record have conflicting types.
                let converted = charging_only(|| match span(item) {
                    Ok(span) => super::add_span(decoder, &resource, &mut scope, &span, receipt, out),
                    Err(refusal) => super::add_log(decoder, &log_record(item).ok_or(refusal)?, receipt, out),
                });
                match converted {
                    Err(refusal) if is_overdrawn() => return Err(refusal),
                    Err(refusal) => decoder.refuse(refusal, &request_for(&group_wrapping, &scope_wrapping, item), out),
                    Ok(()) => {}
                }
                Ok(())
            })
        })
    })
}

/// The fields of a group or a scope other than its contents. A refused item is wrapped in them, so that its replay
/// loses nothing.
#[derive(Default)]
struct Wrapping {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Wrapping {
    fn of(mut bytes: &[u8]) -> Self {
        let mut wrapping = Self::default();
        while let Some(field) = next_field(&mut bytes) {
            match field {
                (DESCRIPTION, Wire::Bytes(description)) => append(DESCRIPTION, description, &mut wrapping.before),
                (SCHEMA_URL, Wire::Bytes(url)) => append(SCHEMA_URL, url, &mut wrapping.after),
                _ => {}
            }
        }
        wrapping
    }

    fn around(&self, contents: &[u8]) -> Vec<u8> {
        let mut bytes = self.before.clone();
        append(CONTENTS, contents, &mut bytes);
        bytes.extend_from_slice(&self.after);
        bytes
    }
}

fn request_for(group: &Wrapping, scope: &Wrapping, item: &[u8]) -> Vec<u8> {
    let mut request = Vec::new();
    append(1, &group.around(&scope.around(item)), &mut request);
    request
}

fn append(number: u64, message: &[u8], bytes: &mut Vec<u8>) {
    encode_key(number as u32, WireType::LengthDelimited, bytes);
    encode_varint(message.len() as u64, bytes);
    bytes.extend_from_slice(message);
}

fn scope_of(bytes: &[u8]) -> Result<Scoped<'_>, Refusal> {
    let mut scoped = Scoped::default();
    each_field(bytes, |number, value| {
        match number {
            DESCRIPTION => describe(scoped.scope.get_or_insert_default(), value.bytes()?)?,
            SCHEMA_URL => scoped.schema_url = value.text()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(scoped)
}

fn describe<'a>(scope: &mut Described<'a>, bytes: &'a [u8]) -> Result<(), Refusal> {
    each_field(bytes, |number, value| {
        match number {
            1 => scope.name = value.text()?,
            2 => scope.version = value.text()?,
            3 => add_attribute(&mut scope.attributes.0, value.bytes()?, 0)?,
            _ => {}
        }
        Ok(())
    })
}

/// Reads an item's fields with `read`.
fn item<'a>(
    bytes: &'a [u8],
    read: impl Fn(&mut Item<'a>, u64, Wire<'a>) -> Result<(), Refusal>,
) -> Result<Item<'a>, Refusal> {
    let mut item = Item::default();
    each_field(bytes, |number, value| read(&mut item, number, value))?;
    Ok(item)
}

fn span(bytes: &[u8]) -> Result<Item<'_>, Refusal> {
    item(bytes, |span, number, value| {
        match number {
            1 => span.trace_id = value.id()?,
            2 => span.span_id = value.id()?,
            3 => span.trace_state = value.text()?,
            4 => span.parent_span_id = value.id()?,
            5 => span.name = value.text()?,
            6 => span.kind = value.count()?,
            7 => span.start = value.time()?,
            8 => span.end = value.time()?,
            9 => add_attribute(&mut span.attributes.0, value.bytes()?, 0)?,
            10 => span.dropped_attributes_count = value.count()?,
            11 => push(&mut span.events.0, event(value.bytes()?)?)?,
            12 => span.dropped_events_count = value.count()?,
            13 => push(&mut span.links.0, link(value.bytes()?)?)?,
            14 => span.dropped_links_count = value.count()?,
            15 => read_status(span.status.get_or_insert_default(), value.bytes()?)?,
            16 => span.flags = value.flags()?,
            _ => {}
        }
        Ok(())
    })
}

fn read_status<'a>(status: &mut ItemStatus<'a>, bytes: &'a [u8]) -> Result<(), Refusal> {
    each_field(bytes, |number, value| {
        match number {
            2 => status.message = value.text()?,
            3 => status.code = value.count()?,
            _ => {}
        }
        Ok(())
    })
}

fn event(bytes: &[u8]) -> Result<Item<'_>, Refusal> {
    item(bytes, |event, number, value| {
        match number {
            1 => event.start = value.time()?,
            2 => event.name = value.text()?,
            3 => add_attribute(&mut event.attributes.0, value.bytes()?, 0)?,
            _ => {}
        }
        Ok(())
    })
}

fn link(bytes: &[u8]) -> Result<Item<'_>, Refusal> {
    item(bytes, |link, number, value| {
        match number {
            1 => link.trace_id = value.id()?,
            2 => link.span_id = value.id()?,
            4 => add_attribute(&mut link.attributes.0, value.bytes()?, 0)?,
            _ => {}
        }
        Ok(())
    })
}

/// `None` unless it is surely a log record.
fn log_record(bytes: &[u8]) -> Option<Item<'_>> {
    let record = item(bytes, |record, number, value| {
        match number {
            1 => record.start = value.time()?,
            6 => add_attribute(&mut record.attributes.0, value.bytes()?, 0)?,
            9 => record.trace_id = value.id()?,
            10 => record.span_id = value.id()?,
            11 => record.end = value.time()?,
            12 => record.name = value.text()?,
            _ => {}
        }
        Ok(())
    });
    let has_time = |time: &Scalar<'_>| time.time().is_ok_and(|time| time.is_some());
    record.ok().filter(|record| has_time(&record.start) || has_time(&record.end) || !record.attributes.0.is_empty())
}

fn add_attribute<'a>(attributes: &mut Vec<KeyValue<'a>>, bytes: &'a [u8], depth: usize) -> Result<(), Refusal> {
    if depth == 0 && attributes.len() == MOST_ATTRIBUTES {
        return Err(too_many_attributes());
    }
    // Nearly all are a short key and then a short string or a whole number.
    if let [0x0A, key_length @ ..0x80, rest @ ..] = bytes
        && let Some((key, [0x12, length @ ..0x80, value @ ..])) = rest.split_at_checked((*key_length).into())
        && value.len() == usize::from(*length)
        && let Ok(key) = std::str::from_utf8(key)
    {
        let pair = |value| KeyValue { key: Str(key.into()), value };
        let mut value = value;
        match next_field(&mut value).filter(|_| value.is_empty()) {
            Some((1, Wire::Bytes(text))) if let Ok(text) = std::str::from_utf8(text) => {
                return push_with(attributes, || pair(Value::Text(text.into())));
            }
            Some((3, Wire::Varint(number))) => return push_with(attributes, || pair(Value::Int(number as i64))),
            _ => {}
        }
    }
    let mut pair = KeyValue::default();
    each_field(bytes, |number, value| {
        match number {
            1 => pair.key = value.text()?,
            2 => pair.value = any_value(std::mem::take(&mut pair.value), value.bytes()?, depth)?,
            _ => {}
        }
        Ok(())
    })?;
    push(attributes, pair)
}

/// Protobuf merges a message that is written in several parts, so this adds to what the earlier parts gave.
fn any_value<'a>(earlier: Value<'a>, bytes: &'a [u8], depth: usize) -> Result<Value<'a>, Refusal> {
    let mut result = earlier;
    each_field(bytes, |number, value| {
        result = match number {
            1 => Value::Text(value.text()?.0),
            2 => Value::Bool(value.varint()? != 0),
            3 => Value::Int(value.varint()?),
            4 => Value::Double(f64::from_bits(value.fixed64()?)),
            5 | 6 if depth == DEEPEST_NESTING => return Err(too_deep()),
            5 => {
                let mut values =
                    if let Value::Array(values) = &mut result { std::mem::take(values) } else { Vec::new() };
                each_message(value.bytes()?, 1, |element| {
                    push(&mut values, any_value(Value::Empty, element, depth + 1)?)
                })?;
                Value::Array(values)
            }
            6 => {
                let mut members =
                    if let Value::Map(members) = &mut result { std::mem::take(members) } else { Vec::new() };
                each_message(value.bytes()?, 1, |member| add_attribute(&mut members, member, depth + 1))?;
                Value::Map(members)
            }
            7 => Value::Text(Cow::Owned(base64::engine::general_purpose::STANDARD.encode(value.bytes()?))),
            // This is an index into a table of strings, which only profiles have.
            8 => value.varint().map(|_| Value::Empty)?,
            _ => return Ok(()),
        };
        Ok(())
    })?;
    Ok(result)
}

#[cfg(test)]
mod tests;
