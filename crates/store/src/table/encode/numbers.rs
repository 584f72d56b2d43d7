//! The known values of a column of numbers, times or booleans.

use arrow::buffer::NullBuffer;
use parquet::basic::Encoding;
use parquet::file::statistics::Statistics;

use super::bits;

pub(super) trait Number: Copy + PartialOrd {
    /// There is at least one.
    fn encode(values: &[Self], out: &mut Vec<u8>) -> Encoding;

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics;
}

#[derive(Default)]
pub(super) struct Numbers<N> {
    page: Vec<N>,
    /// Of the pages that have been taken.
    bounds: Option<(N, N)>,
    /// A NaN lies within no bounds.
    has_unordered: bool,
}

impl<N: Number> Numbers<N> {
    pub(super) fn add(&mut self, values: &[N], nulls: Option<&NullBuffer>) {
        match nulls {
            Some(nulls) => self.page.extend(nulls.valid_indices().map(|row| values[row])),
            None => self.page.extend_from_slice(values),
        }
    }

    pub(super) fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        let (mut min, mut max) = self.bounds.unwrap_or((self.page[0], self.page[0]));
        for &value in &self.page {
            (min, max) = (if value < min { value } else { min }, if value > max { value } else { max });
            self.has_unordered |= value.partial_cmp(&value).is_none();
        }
        self.bounds = Some((min, max));
        let encoding = N::encode(&self.page, out);
        self.page.clear();
        encoding
    }

    pub(super) fn statistics(&self, nulls: u64) -> Statistics {
        N::statistics(self.bounds.filter(|_| !self.has_unordered), nulls)
    }
}

impl Number for i64 {
    fn encode(values: &[Self], out: &mut Vec<u8>) -> Encoding {
        bits::deltas(values, out);
        Encoding::DELTA_BINARY_PACKED
    }

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let (min, max) = bounds.unzip();
        Statistics::int64(min, max, None, Some(nulls), false)
    }
}

impl Number for f64 {
    fn encode(values: &[Self], out: &mut Vec<u8>) -> Encoding {
        out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        Encoding::PLAIN
    }

    /// The format has a bound of zero take in both of its signs.
    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let signed = |bound: Self, zero: Self| if bound == 0.0 { zero } else { bound };
        let (min, max) = bounds.map(|(min, max)| (signed(min, -0.0), signed(max, 0.0))).unzip();
        Statistics::double(min, max, None, Some(nulls), false)
    }
}

impl Number for bool {
    fn encode(values: &[Self], out: &mut Vec<u8>) -> Encoding {
        bits::booleans(values, out);
        Encoding::PLAIN
    }

    fn statistics(bounds: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let (min, max) = bounds.unzip();
        Statistics::boolean(min, max, None, Some(nulls), false)
    }
}
