//! Cuts one column into pages.

use arrow::array::{Array, AsArray, BinaryArray, BooleanBufferBuilder};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page};
use parquet::errors::{ParquetError, Result};

use super::bits;
use super::chunk::{Chunk, Compressor, Draft, Repeats};
use super::numbers::Numbers;
use super::texts::Texts;

const PAGE_ROWS: usize = 16 * 1024;
const PAGE_BYTES: usize = 1 << 20;
/// For the bytes of a whole column. Setting zstd up costs a reader more than all else in a small file.
const LEAST_COMPRESSED: usize = 512;

enum Values {
    Integers(Numbers<i64>),
    Reals(Numbers<f64>),
    Booleans(Numbers<bool>),
    Texts(Box<Texts>),
}

pub(super) struct Column {
    values: Values,
    /// For each row of the page that is being filled.
    is_known: BooleanBufferBuilder,
    known_in_page: usize,
    nulls: u64,
    pages: Vec<CompressedPage>,
}

impl Column {
    pub(super) fn new(data_type: &DataType, texts: impl FnOnce() -> Result<Texts>) -> Result<Self> {
        let values = match data_type {
            DataType::Int64 => Values::Integers(Numbers::default()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Values::Integers(Numbers::of_times()),
            DataType::Float64 => Values::Reals(Numbers::default()),
            DataType::Boolean => Values::Booleans(Numbers::default()),
            DataType::Utf8 | DataType::Binary | DataType::Dictionary(..) => Values::Texts(texts()?.into()),
            other => return Err(ParquetError::NYI(format!("a column of {other}"))),
        };
        Ok(Self { values, is_known: BooleanBufferBuilder::new(0), known_in_page: 0, nulls: 0, pages: Vec::new() })
    }

    /// The array has the type that the column was made for.
    pub(super) fn write(&mut self, array: &dyn Array, compressor: &mut Compressor) -> Result<()> {
        self.nulls += array.null_count() as u64;
        if array.null_count() == array.len() {
            self.is_known.append_n(array.len(), false);
            return Ok(());
        }
        let texts = as_bytes(array);
        let array = texts.as_ref().map_or(array, |texts| texts);
        let mut start = 0;
        while start < array.len() {
            let rows = texts.as_ref().map_or(array.len() - start, |texts| rows_within_page(texts, start));
            let rows = rows.min(PAGE_ROWS);
            self.add(&array.slice(start, rows));
            start += rows;
            let is_full = self.is_known.len() >= PAGE_ROWS
                || matches!(&self.values, Values::Texts(texts) if texts.fills_page(PAGE_BYTES));
            // So only the last page can be without values, and then it is in the encoding that every reader knows.
            if is_full && self.known_in_page > 0 {
                let page = self.take_page();
                self.pages.push(compressor.compress(page)?);
            }
        }
        Ok(())
    }

    fn add(&mut self, array: &dyn Array) {
        let nulls = array.nulls();
        match nulls {
            Some(nulls) => self.is_known.append_buffer(nulls.inner()),
            None => self.is_known.append_n(array.len(), true),
        }
        self.known_in_page += array.len() - array.null_count();
        match &mut self.values {
            Values::Integers(numbers) => match array.as_primitive_opt::<Int64Type>() {
                Some(integers) => numbers.add(integers.values(), nulls),
                None => numbers.add(array.as_primitive::<TimestampMicrosecondType>().values(), nulls),
            },
            Values::Reals(numbers) => numbers.add(array.as_primitive::<Float64Type>().values(), nulls),
            Values::Booleans(numbers) => numbers.add(&Vec::from_iter(array.as_boolean().values()), nulls),
            Values::Texts(texts) => match array.as_dictionary_opt() {
                Some(coded) => texts.add_coded(coded),
                None => texts.add(array.as_binary()),
            },
        }
    }

    fn take_page(&mut self) -> Draft {
        let is_known = self.is_known.finish();
        let mut bytes = Vec::with_capacity(8 * self.known_in_page + 4096);
        bits::levels(&is_known, &mut bytes);
        if let Values::Texts(texts) = &mut self.values {
            texts.take_lengths(&mut bytes);
        }
        let (head, known) = (bytes.len(), std::mem::take(&mut self.known_in_page));
        let (encoding, repeats) = match &mut self.values {
            _ if known == 0 => (Encoding::PLAIN, Repeats::Anywhere),
            Values::Integers(numbers) => numbers.take_page(&mut bytes),
            Values::Reals(numbers) => numbers.take_page(&mut bytes),
            Values::Booleans(numbers) => numbers.take_page(&mut bytes),
            Values::Texts(texts) => texts.take_page(known, &mut bytes),
        };
        let page = Page::DataPage {
            buf: bytes.into(),
            num_values: is_known.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Draft { page, head, repeats }
    }

    pub(super) fn finish(mut self, compressor: &mut Compressor) -> Result<Chunk> {
        let has_values = self.known_in_page > 0 || !self.pages.is_empty();
        let last = (!self.is_known.is_empty()).then(|| self.take_page());
        let (statistics, dictionary, filter) = match self.values {
            Values::Integers(numbers) => (numbers.statistics(self.nulls), numbers.dictionary_page(), None),
            Values::Reals(numbers) => (numbers.statistics(self.nulls), numbers.dictionary_page(), None),
            Values::Booleans(numbers) => (numbers.statistics(self.nulls), None, None),
            Values::Texts(texts) => (texts.statistics(self.nulls), texts.dictionary_page(), texts.into_filter()),
        };
        let dictionary = dictionary.map(|(page, repeats)| Draft { page, head: 0, repeats });
        let bytes: usize = dictionary.iter().chain(&last).map(|draft| draft.page.buffer().len()).sum();
        let is_compressed = !self.pages.is_empty() || bytes >= LEAST_COMPRESSED;
        let mut close = |draft: Draft| match draft.page.buffer().len() {
            _ if is_compressed => compressor.compress(draft),
            size => Ok(CompressedPage::new(draft.page, size)),
        };
        let dictionary = dictionary.map(&mut close).transpose()?;
        let last = last.map(close).transpose()?;
        let pages = dictionary.into_iter().chain(self.pages).chain(last).collect();
        Ok(Chunk { pages, is_compressed, has_values, statistics, filter })
    }
}

fn as_bytes(array: &dyn Array) -> Option<BinaryArray> {
    array.as_string_opt::<i32>().map(|texts| texts.clone().into()).or_else(|| array.as_binary_opt().cloned())
}

/// At least one.
fn rows_within_page(texts: &BinaryArray, start: usize) -> usize {
    let offsets = &texts.value_offsets()[start..];
    offsets[1..].partition_point(|end| (end - offsets[0]) as usize <= PAGE_BYTES).max(1)
}
