//! The known values of a column of text or bytes.

use arrow::array::{Array, BinaryArray};
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;

use super::bits;
use super::dictionary::{Dictionary, add_plain};

/// After this, the column's texts are written out in full.
const MOST_DICTIONARY_BYTES: usize = 1 << 20;
const LONGEST_BOUND: usize = 64;
const FALSE_POSITIVES: f64 = 0.01;

#[derive(Default)]
pub(super) struct Texts {
    dictionary: Dictionary,
    filter: Option<Sbbf>,
    /// Once false it stays so, since readers expect a dictionary's pages first.
    uses_dictionary: bool,
    has_text_outside_dictionary: bool,
    positions: Vec<u32>,
    bytes: Vec<u8>,
}

impl Texts {
    /// With `filtered`, it keeps a bloom filter for about that many texts.
    pub(super) fn new(uses_dictionary: bool, filtered: Option<usize>) -> Result<Self> {
        let filter = filtered.map(|count| Sbbf::new_with_ndv_fpp(count.max(1) as u64, FALSE_POSITIVES)).transpose()?;
        Ok(Self { uses_dictionary, filter, ..Self::default() })
    }

    pub(super) fn add(&mut self, texts: &BinaryArray) {
        match texts.nulls() {
            Some(nulls) => self.add_rows(texts, nulls.valid_indices()),
            None => self.add_rows(texts, 0..texts.len()),
        }
    }

    fn add_rows(&mut self, texts: &BinaryArray, rows: impl Iterator<Item = usize>) {
        let offsets = texts.value_offsets();
        let bytes = texts.value_data();
        let ranges = rows.map(|row| offsets[row] as usize..offsets[row + 1] as usize);
        if self.uses_dictionary {
            for range in ranges {
                self.positions.push(self.dictionary.position(bytes, range));
            }
            return;
        }
        // `DELTA_LENGTH_BYTE_ARRAY` would be a little smaller, but older Spark and some of pyarrow's paths cannot read it.
        for text in ranges.map(|range| &bytes[range]) {
            self.filter.iter_mut().for_each(|filter| filter.insert(text));
            add_plain(text, &mut self.bytes);
        }
        self.has_text_outside_dictionary = true;
    }

    pub(super) fn fills_page(&self, page_bytes: usize) -> bool {
        self.bytes.len() >= page_bytes || (self.uses_dictionary && self.dictionary.page().len() > MOST_DICTIONARY_BYTES)
    }

    pub(super) fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        if self.uses_dictionary {
            bits::positions(&self.positions, out);
            self.positions.clear();
            self.uses_dictionary = self.dictionary.page().len() <= MOST_DICTIONARY_BYTES;
            return Encoding::RLE_DICTIONARY;
        }
        out.append(&mut self.bytes);
        Encoding::PLAIN
    }

    pub(super) fn dictionary_page(&self) -> Option<Page> {
        (self.dictionary.len() > 0).then(|| Page::DictionaryPage {
            buf: self.dictionary.page().to_vec().into(),
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })
    }

    pub(super) fn into_filter(self) -> Option<Sbbf> {
        let mut filter = self.filter?;
        self.dictionary.texts().for_each(|text| filter.insert(text));
        filter.fold_to_target_fpp(FALSE_POSITIVES);
        Some(filter)
    }

    /// Texts that do not repeat are ids or prose, whose range rules no file out.
    pub(super) fn statistics(&self, nulls: u64) -> Statistics {
        let texts = || self.dictionary.texts();
        let bounds = texts().min().zip(texts().max());
        let bounds = bounds.filter(|(min, max)| min.len().max(max.len()) <= LONGEST_BOUND);
        let (min, max) = bounds.filter(|_| !self.has_text_outside_dictionary).unzip();
        let owned = |text: Option<&[u8]>| text.map(|text| text.to_vec().into());
        Statistics::byte_array(owned(min), owned(max), None, Some(nulls), false)
    }
}
