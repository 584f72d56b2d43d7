//! Every way in which the decoder means to differ from `prost`. Any other difference is a fault.
//!
//! - A request must open with its first field, since too much else would pass for an empty one.
//! - A span that cannot be read costs only itself.
//! - Text that is not UTF-8 is mended.
//! - A field that no column carries is not looked into.
//! - A value may nest only 24 levels deep.
//! - A group is malformed. It is a wire type of proto2, which OTLP cannot hold.

use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

const DEEPEST_NESTING: usize = 24;
const UNREADABLE: &str = "a span that cannot be read";

/// The fields of a message that are not simply numbers or bytes.
pub(crate) struct Shape(pub(crate) &'static [(u32, Role)]);

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Text,
    Uncarried,
    Part(&'static Shape),
    /// An array or a map, which is one level deeper.
    Nested(&'static Shape),
    /// A span, which is refused by itself.
    Item(&'static Shape),
}

use Role::{Item, Nested, Part, Text, Uncarried};

pub(crate) static REQUEST: Shape = Shape(&[(1, Part(&RESOURCE_SPANS))]);
static RESOURCE_SPANS: Shape = Shape(&[(1, Part(&RESOURCE)), (2, Part(&SCOPE_SPANS)), (3, Uncarried)]);
static RESOURCE: Shape = Shape(&[(1, Part(&KEY_VALUE)), (2, Uncarried), (3, Uncarried)]);
static SCOPE_SPANS: Shape = Shape(&[(1, Part(&SCOPE)), (2, Item(&SPAN)), (3, Text)]);
static SCOPE: Shape = Shape(&[(1, Text), (2, Text), (3, Part(&KEY_VALUE)), (4, Uncarried)]);
static SPAN: Shape =
    Shape(&[(3, Text), (5, Text), (9, Part(&KEY_VALUE)), (11, Part(&EVENT)), (13, Part(&LINK)), (15, Part(&STATUS))]);
static EVENT: Shape = Shape(&[(2, Text), (3, Part(&KEY_VALUE)), (4, Uncarried)]);
static LINK: Shape = Shape(&[(3, Uncarried), (4, Part(&KEY_VALUE)), (5, Uncarried), (6, Uncarried)]);
static STATUS: Shape = Shape(&[(2, Text)]);
pub(crate) static KEY_VALUE: Shape = Shape(&[(1, Text), (2, Part(&VALUE)), (3, Uncarried)]);
static VALUE: Shape = Shape(&[(1, Text), (5, Nested(&ARRAY)), (6, Nested(&MAP))]);
static ARRAY: Shape = Shape(&[(1, Part(&VALUE))]);
static MAP: Shape = Shape(&[(1, Part(&KEY_VALUE))]);

impl Shape {
    pub(crate) fn role(&self, number: u32) -> Option<Role> {
        self.0.iter().find(|(listed, _)| *listed == number).map(|(_, role)| *role)
    }
}

pub(crate) struct Field<'a> {
    pub(crate) number: u32,
    pub(crate) wire_type: WireType,
    /// The value as it was written, without its length.
    pub(crate) value: &'a [u8],
}

impl Field<'_> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        encode_key(self.number, self.wire_type, out);
        if self.wire_type == WireType::LengthDelimited {
            encode_varint(self.value.len() as u64, out);
        }
        out.extend_from_slice(self.value);
    }
}

/// A message's fields, as `prost` tells them apart.
pub(crate) fn fields(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let start = bytes;
        skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
        let mut value = &start[..start.len() - bytes.len()];
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value).ok()?;
        }
        fields.push(Field { number, wire_type, value });
    }
    Some(fields)
}

/// Rewrites a request so that `prost` reads it as the decoder should.
#[derive(Default)]
pub(super) struct Repair {
    /// Whether the request holds a group or too deep a value, which only the decoder refuses.
    pub(super) is_stricter_than_prost: bool,
}

impl Repair {
    /// `None` if the message must be refused.
    pub(super) fn message(&mut self, bytes: &[u8], shape: &Shape, depth: usize) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(bytes.len());
        for field in fields(bytes)? {
            let role = shape.role(field.number);
            let is_too_deep = matches!(role, Some(Nested(_))) && depth == DEEPEST_NESTING;
            if is_too_deep || field.wire_type == WireType::StartGroup {
                self.is_stricter_than_prost = true;
                return None;
            }
            let value = match role {
                Some(Uncarried) => continue,
                None => field.value.to_vec(),
                Some(_) if field.wire_type != WireType::LengthDelimited => return None,
                Some(Text) => String::from_utf8_lossy(field.value).as_bytes().to_vec(),
                Some(Part(shape)) => self.message(field.value, shape, depth)?,
                Some(Nested(shape)) => self.message(field.value, shape, depth + 1)?,
                Some(Item(shape)) => self.span(field.value, shape),
            };
            Field { value: &value, ..field }.write(&mut out);
        }
        Some(out)
    }

    /// An unreadable span is replaced by one that holds its bytes and has no span id, and so must be refused too.
    fn span(&mut self, bytes: &[u8], shape: &Shape) -> Vec<u8> {
        match self.message(bytes, shape, 0) {
            Some(span) if Span::decode(span.as_slice()).is_ok() => span,
            _ => Span { name: UNREADABLE.into(), trace_id: bytes.to_vec(), ..Span::default() }.encode_to_vec(),
        }
    }
}

/// Whether this replaces an unreadable span that has a log record's time or attributes.
pub(super) fn may_be_a_log_record(span: &Span) -> bool {
    let is_a_logs = |field: &Field<'_>| {
        matches!((field.number, field.wire_type), (1 | 11, WireType::SixtyFourBit) | (6, WireType::LengthDelimited))
    };
    span.name == UNREADABLE && fields(&span.trace_id).is_some_and(|fields| fields.iter().any(is_a_logs))
}
