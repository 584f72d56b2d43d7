//! The known values of a column of numbers, times or booleans.

use arrow::buffer::NullBuffer;
use foldhash::HashMap;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::file::statistics::Statistics;

use super::bits;
use super::chunk::Repeats;
use super::dictionary::page_of;

/// Beyond this, a number's position takes about as much room as the number.
const MOST_IN_A_DICTIONARY: usize = 1024;
/// A dictionary has a page of its own, which a column of fewer values does not repay.
const LEAST_FOR_A_DICTIONARY: usize = 256;

pub(super) trait Number: Copy + PartialOrd {
    const HAS_DICTIONARY: bool = true;

    /// Its plain encoding, read as a little-endian number.
    fn bits(self) -> u64;

    /// The encoding for a column that begins with these values, and has no dictionary.
    fn encoding(_first: &[Self], _are_times: bool) -> Encoding {
        Encoding::PLAIN
    }

    /// There is at least one value.
    fn encode(values: &[Self], encoding: Encoding, out: &mut Vec<u8>) -> Repeats;

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics;
}

#[derive(Default)]
pub(super) struct Numbers<N> {
    are_times: bool,
    page: Vec<N>,
    /// Of the pages that have been taken.
    bounds: Option<(N, N)>,
    /// A NaN lies within no bounds.
    has_unordered: bool,
    dictionary: Vec<u64>,
    positions: HashMap<u64, u32>,
    /// Set by the first page that does without the dictionary, since readers expect a dictionary's pages first.
    encoding: Option<Encoding>,
}

impl Numbers<i64> {
    pub(super) fn of_times() -> Self {
        Self { are_times: true, ..Self::default() }
    }
}

impl<N: Number> Numbers<N> {
    pub(super) fn add(&mut self, values: &[N], nulls: Option<&NullBuffer>) {
        match nulls {
            Some(nulls) => self.page.extend(nulls.valid_indices().map(|row| values[row])),
            None => self.page.extend_from_slice(values),
        }
    }

    pub(super) fn take_page(&mut self, out: &mut Vec<u8>) -> (Encoding, Repeats) {
        let (mut min, mut max) = self.bounds.unwrap_or((self.page[0], self.page[0]));
        for &value in &self.page {
            (min, max) = (if value < min { value } else { min }, if value > max { value } else { max });
            self.has_unordered |= value.partial_cmp(&value).is_none();
        }
        self.bounds = Some((min, max));
        let encoded = if let Some(positions) = self.positions_in_dictionary() {
            (Encoding::RLE_DICTIONARY, bits::positions(&positions, out))
        } else {
            let encoding = *self.encoding.get_or_insert_with(|| N::encoding(&self.page, self.are_times));
            (encoding, N::encode(&self.page, encoding, out))
        };
        self.page.clear();
        encoded
    }

    /// `None` if the page is to do without the dictionary, which then stays as it was.
    fn positions_in_dictionary(&mut self) -> Option<Vec<u32>> {
        let known = self.dictionary.len();
        if !N::HAS_DICTIONARY || self.encoding.is_some() || (known == 0 && self.page.len() < LEAST_FOR_A_DICTIONARY) {
            return None;
        }
        let most = if known == 0 { MOST_IN_A_DICTIONARY.min(self.page.len() / 4) } else { MOST_IN_A_DICTIONARY };
        let mut positions = Vec::with_capacity(self.page.len());
        for value in self.page.iter().map(|value| value.bits()) {
            let add = || {
                self.dictionary.push(value);
                self.dictionary.len() as u32 - 1
            };
            positions.push(*self.positions.entry(value).or_insert_with(add));
            if self.dictionary.len() > most {
                self.dictionary.truncate(known);
                return None;
            }
        }
        Some(positions)
    }

    pub(super) fn dictionary_page(&self) -> Option<(Page, Repeats)> {
        let bytes = self.dictionary.iter().flat_map(|value| value.to_le_bytes()).collect();
        page_of(bytes, self.dictionary.len()).map(|page| (page, Repeats::Near))
    }

    pub(super) fn statistics(&self, nulls: u64) -> Statistics {
        N::statistics(self.bounds.filter(|_| !self.has_unordered), nulls)
    }
}

fn plain<N: Number>(values: &[N], out: &mut Vec<u8>) {
    out.extend(values.iter().flat_map(|value| value.bits().to_le_bytes()));
}

impl Number for i64 {
    fn bits(self) -> u64 {
        self.cast_unsigned()
    }

    /// A time is near the one before it. A count is not, and zstd takes its zeros out, as it does a time that repeats.
    fn encoding(first: &[Self], are_times: bool) -> Encoding {
        let changes = first.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let are_steps_smaller = first.len() < LEAST_FOR_A_DICTIONARY || (are_times && 2 * changes > first.len());
        if are_steps_smaller { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN }
    }

    fn encode(values: &[Self], encoding: Encoding, out: &mut Vec<u8>) -> Repeats {
        if encoding == Encoding::PLAIN {
            plain(values, out)
        } else {
            bits::deltas(values, out)
        }
        Repeats::Near
    }

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let (min, max) = bounds.unzip();
        Statistics::int64(min, max, None, Some(nulls), false)
    }
}

impl Number for f64 {
    fn bits(self) -> u64 {
        self.to_bits()
    }

    fn encode(values: &[Self], _: Encoding, out: &mut Vec<u8>) -> Repeats {
        plain(values, out);
        Repeats::ShortAndFar
    }

    /// The format has a bound of zero take in both of its signs.
    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let signed = |bound: Self, zero: Self| if bound == 0.0 { zero } else { bound };
        let (min, max) = bounds.map(|(min, max)| (signed(min, -0.0), signed(max, 0.0))).unzip();
        Statistics::double(min, max, None, Some(nulls), false)
    }
}

impl Number for bool {
    const HAS_DICTIONARY: bool = false;

    fn bits(self) -> u64 {
        self.into()
    }

    fn encode(values: &[Self], _: Encoding, out: &mut Vec<u8>) -> Repeats {
        bits::booleans(values, out);
        Repeats::Anywhere
    }

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let (min, max) = bounds.unzip();
        Statistics::boolean(min, max, None, Some(nulls), false)
    }
}
