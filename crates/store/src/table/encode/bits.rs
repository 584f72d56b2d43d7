//! Parquet's encodings of whole numbers, as its `Encodings.md` defines them.

use arrow::buffer::BooleanBuffer;
use prost::encoding::encode_varint;

use super::chunk::Repeats;

const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;
/// With the seven bits that may be left over from the values before, it fits a word.
const WIDEST_PACKED: u32 = 56;

/// Appends `count` values, lowest bit first, with zeros for those that are lacking. `count` is a multiple of eight.
fn pack(values: impl Iterator<Item = u64>, count: usize, width: u32, out: &mut Vec<u8>) {
    let mut at = out.len();
    let end = out.len() + count / 8 * width as usize;
    out.resize(end + 8, 0);
    let mut word = 0;
    let mut bits = 0;
    for value in values {
        (word, bits) = (word | value << bits, bits + width);
        out[at..at + 8].copy_from_slice(&word.to_le_bytes());
        (at, word, bits) = (at + bits as usize / 8, word.unbounded_shr(bits & !7), bits & 7);
    }
    out.truncate(end);
}

fn width_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

fn open_repeated_run(count: usize, out: &mut Vec<u8>) {
    encode_varint((count as u64) << 1, out);
}

fn open_packed_run(count: usize, out: &mut Vec<u8>) {
    encode_varint((count.div_ceil(8) as u64) << 1 | 1, out);
}

/// The definition levels of a flat column, with their length before them. They are Arrow's bitmap as it is.
pub(super) fn levels(is_known: &BooleanBuffer, out: &mut Vec<u8>) {
    let start = out.len() + 4;
    let known = is_known.count_set_bits();
    out.resize(start, 0);
    if known == 0 || known == is_known.len() {
        open_repeated_run(is_known.len(), out);
        out.push(u8::from(known > 0));
    } else {
        open_packed_run(is_known.len(), out);
        out.extend_from_slice(&is_known.sliced()[..is_known.len().div_ceil(8)]);
    }
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

pub(super) fn booleans(values: &[bool], out: &mut Vec<u8>) {
    pack(values.iter().map(|value| u64::from(*value)), values.len().next_multiple_of(8), 1, out);
}

/// Positions in a dictionary, of which there is at least one.
pub(super) fn positions(positions: &[u32], out: &mut Vec<u8>) -> Repeats {
    let (any, all) = positions.iter().fold((0, u32::MAX), |(any, all), position| (any | position, all & position));
    // zstd finds more to save where no value straddles two bytes.
    let width = width_of(any.into()).next_power_of_two();
    out.push(width as u8);
    if any == all {
        open_repeated_run(positions.len(), out);
        out.extend_from_slice(&any.to_le_bytes()[..width.div_ceil(8) as usize]);
    } else {
        open_packed_run(positions.len(), out);
        pack(positions.iter().map(|position| u64::from(*position)), positions.len().next_multiple_of(8), width, out);
    }
    if width > u8::BITS { Repeats::Near } else { Repeats::Anywhere }
}

/// `DELTA_BINARY_PACKED`, of at least one value.
pub(super) fn deltas(values: &[i64], out: &mut Vec<u8>) {
    let zigzag = |value: i64| ((value << 1) ^ (value >> 63)) as u64;
    for number in [BLOCK as u64, (BLOCK / MINIBLOCK) as u64, values.len() as u64, zigzag(values[0])] {
        encode_varint(number, out);
    }
    let mut steps = Vec::with_capacity(BLOCK);
    for (before, after) in values.chunks(BLOCK).zip(values[1..].chunks(BLOCK)) {
        steps.clear();
        steps.extend(before.iter().zip(after).map(|(before, after)| after.wrapping_sub(*before)));
        let least = steps.iter().copied().min().unwrap_or(0);
        let widths = BLOCK / MINIBLOCK;
        encode_varint(zigzag(least), out);
        let first_width = out.len();
        out.resize(first_width + widths, 0);
        for (number, steps) in steps.chunks(MINIBLOCK).enumerate() {
            let excesses = || steps.iter().map(|step| step.wrapping_sub(least) as u64);
            let needed = width_of(excesses().fold(0, |any, excess| any | excess));
            let width = if needed > WIDEST_PACKED { u64::BITS } else { needed };
            out[first_width + number] = width as u8;
            pack(excesses(), MINIBLOCK, width, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specifications_examples_encode_as_it_says() {
        let mut packed = Vec::new();
        pack(0..8, 8, 3, &mut packed);
        assert_eq!(packed, [0b1000_1000, 0b1100_0110, 0b1111_1010]);

        // The least step is -2, and the others exceed it by 0, 0, 0, 3, 3, 3, 3.
        let mut encoded = Vec::new();
        deltas(&[7, 5, 3, 1, 2, 3, 4, 5], &mut encoded);
        assert_eq!(encoded, [0x80, 1, 4, 8, 14, 3, 2, 0, 0, 0, 0b1100_0000, 0b0011_1111, 0, 0, 0, 0, 0, 0]);
    }
}
