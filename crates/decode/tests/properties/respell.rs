//! Writes a protobuf message again, in ways that the usual encoders never do.

use prost::encoding::{WireType, decode_varint, encode_varint};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::checks::wire::{Field, Role, Shape, fields};

/// Fields of each wire type, under a number that OTLP does not use.
const UNKNOWN_FIELDS: &[&[u8]] = &[b"\xa0\x06\x01", b"\xa1\x0612345678", b"\xa2\x06\x02\xff\xff", b"\xa5\x061234"];

const FAULTS: &[&[u8]] = &[
    // These are a group, the end of one, a field numbered zero, a key of 33 bits, and a field that is cut short.
    b"\xa3\x06\xa4\x06",
    b"\xa4\x06",
    b"\x00\x00",
    b"\x80\x80\x80\x80\x10\x00",
    b"\x0a\x05",
    // These have the wrong type, or text that is not UTF-8, in one message or another.
    b"\x08\x01",
    b"\x0912345678",
    b"\x10\x01",
    b"\x18\x01",
    b"\x20\x01",
    b"\x40\x01",
    b"\x42\x00",
    b"\x0a\x01\xff",
    b"\x12\x01\xff",
    b"\x1a\x01\xff",
    b"\x2a\x01\xff",
];

/// Reorders fields, pads numbers, adds unknown fields, and repeats fields whole or in part.
pub(crate) fn validly(bytes: &[u8], shape: &Shape, rng: &mut ChaCha8Rng) -> Vec<u8> {
    Speller { rng, chance_of_fault: 0.0 }.message(bytes, shape)
}

pub(crate) fn with_faults(bytes: &[u8], shape: &Shape, rng: &mut ChaCha8Rng) -> Vec<u8> {
    Speller { rng, chance_of_fault: 0.04 }.message(bytes, shape)
}

struct Speller<'a> {
    rng: &'a mut ChaCha8Rng,
    chance_of_fault: f64,
}

impl Speller<'_> {
    fn message(&mut self, bytes: &[u8], shape: &Shape) -> Vec<u8> {
        let mut fields = fields(bytes).unwrap();
        if self.rng.random_bool(0.3) {
            fields.shuffle(self.rng);
        }
        let mut out = Vec::new();
        for field in fields {
            self.field(&field, shape, &mut out);
            if self.rng.random_bool(0.04) {
                self.field(&field, shape, &mut out);
            }
            if self.rng.random_bool(0.04) {
                out.extend_from_slice(UNKNOWN_FIELDS.choose(self.rng).unwrap());
            }
        }
        if self.rng.random_bool(self.chance_of_fault) {
            out.extend_from_slice(FAULTS.choose(self.rng).unwrap());
        }
        out
    }

    fn field(&mut self, field: &Field<'_>, shape: &Shape, out: &mut Vec<u8>) {
        let key = u64::from(field.number << 3) | field.wire_type as u64;
        self.varint(key, out);
        match (field.wire_type, shape.role(field.number)) {
            (_, Some(Role::Part(inner) | Role::Nested(inner) | Role::Item(inner))) => {
                let message = self.message(field.value, inner);
                self.with_length(&message, out);
                // A second, empty part must not undo the first. Under a repeated field it is one more element.
                if self.rng.random_bool(0.02) {
                    self.varint(key, out);
                    self.with_length(&[], out);
                }
            }
            (WireType::LengthDelimited, _) => self.with_length(field.value, out),
            (WireType::Varint, _) => {
                let high_bits = if self.rng.random_bool(0.1) { 1 << 40 } else { 0 };
                self.varint(decode_varint(&mut &*field.value).unwrap() | high_bits, out);
            }
            _ => out.extend_from_slice(field.value),
        }
    }

    fn with_length(&mut self, value: &[u8], out: &mut Vec<u8>) {
        self.varint(value.len() as u64, out);
        out.extend_from_slice(value);
    }

    fn varint(&mut self, value: u64, out: &mut Vec<u8>) {
        encode_varint(value, out);
        if value < 1 << 56 && self.rng.random_bool(0.03) {
            *out.last_mut().unwrap() |= 0x80;
            out.push(0);
        }
    }
}
