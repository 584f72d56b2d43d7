//! Masks the strings of a protobuf message whose schema is not known, and which may be broken. Every length stays.

use std::ops::Range;

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::masker::{Masker, Reach};

const DEEPEST_NESTING: usize = 64;
const LONGEST_NAME: usize = 128;

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace())
}

pub(crate) fn mask(masker: &Masker, bytes: &mut [u8]) -> bool {
    let mut strings = Vec::new();
    collect_strings(bytes, 0..bytes.len(), 0, &mut strings);
    let mut has_masked = false;
    let mut previous = 0..0;
    for string in strings {
        // An attribute's value comes after its key, which may be all that gives it away.
        let name = if previous.len() <= LONGEST_NAME { &bytes[previous] } else { &[] };
        let named = [name, b"=\"", &bytes[string.clone()], b"\""].concat();
        let offset = name.len() + 2;
        for finding in masker.find(&named, Reach::Everything).iter().filter(|finding| finding.range.start >= offset) {
            let replacement = masker.replacement(finding.kind, &named[finding.range.clone()]);
            let place = bytes[string.clone()].iter_mut().skip(finding.range.start - offset).take(finding.range.len());
            for (byte, new) in place.zip(replacement.bytes().chain(std::iter::repeat(b'*'))) {
                *byte = new;
            }
            has_masked = true;
        }
        previous = string;
    }
    has_masked
}

/// What cannot be read as fields counts as one string.
fn collect_strings(bytes: &[u8], range: Range<usize>, depth: usize, strings: &mut Vec<Range<usize>>) {
    let message = &bytes[range.clone()];
    let is_one_field = |length: usize| {
        let whole = length.saturating_add(1 + prost::length_delimiter_len(length));
        message.len() == whole || (message.len() < whole && range.end == bytes.len())
    };
    // A message of one string has no byte that a text could not have.
    let wraps_a_string =
        message.first() == Some(&b'\n') && prost::decode_length_delimiter(&message[1..]).is_ok_and(is_one_field);
    let mut position = range.start;
    if depth < DEEPEST_NESTING && (wraps_a_string || is_binary(message)) {
        let mut fields = Vec::new();
        while let Some((content, is_delimited)) = next_field(bytes, position..range.end) {
            position = content.end;
            fields.extend(is_delimited.then_some(content));
        }
        // Only the outermost can have been cut short. Any other that does not read whole is a text with odd bytes.
        if position == range.end || range.end == bytes.len() {
            fields.into_iter().for_each(|field| collect_strings(bytes, field, depth + 1, strings));
        } else {
            position = range.start;
        }
    }
    if position < range.end {
        strings.push(position..range.end);
    }
}

/// The field's content, and whether that has a length of its own.
fn next_field(bytes: &[u8], range: Range<usize>) -> Option<(Range<usize>, bool)> {
    let mut rest = &bytes[range.clone()];
    let (number, wire_type) = decode_key(&mut rest).ok()?;
    let length = match wire_type {
        WireType::Varint => decode_varint(&mut rest).ok().map(|_| 0)?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::LengthDelimited => usize::try_from(decode_varint(&mut rest).ok()?).ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let start = range.end - rest.len();
    let is_cut_short = range.end == bytes.len() && wire_type == WireType::LengthDelimited;
    // OTLP's field numbers are low.
    (number <= 32 && (length <= rest.len() || is_cut_short))
        .then(|| (start..start + length.min(rest.len()), wire_type == WireType::LengthDelimited))
}
