//! The known values of a column of text or bytes.

use arrow::array::{Array, AsArray, BinaryArray, Int32DictionaryArray};
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;

use super::bits;
use super::chunk::Repeats;
use super::dictionary::{Dictionary, add_plain, page_of};

/// After this, the column's texts are written out in full.
const MOST_DICTIONARY_BYTES: usize = 1 << 20;
const LONGEST_BOUND: usize = 64;
const LONGEST_ID: usize = 40;
/// These two are shares of a column's first texts that are distinct.
const MOST_DISTINCT_IN_A_DICTIONARY: f64 = 0.25;
const NEARLY_ALL: f64 = 0.9;
/// Fewer would not repay the headers of their lengths.
const LEAST_IDS: usize = 256;
const FALSE_POSITIVES: f64 = 0.01;

/// How a column's texts are written.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Style {
    /// Until it is full. It is not taken up again, since readers expect a dictionary's pages first.
    Dictionary,
    #[default]
    Plain,
    /// The lengths, and then the bytes. Hexadecimal digits with nothing between them take exactly four bits each.
    LengthsFirst,
}

impl Style {
    /// For a column that begins with these texts.
    pub(super) fn suiting(sample: &[&str]) -> Self {
        let distinct = sample.iter().collect::<foldhash::HashSet<_>>().len() as f64;
        let is_id = |text: &&str| text.len() <= LONGEST_ID && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        match distinct / sample.len().max(1) as f64 {
            ..=MOST_DISTINCT_IN_A_DICTIONARY => Self::Dictionary,
            NEARLY_ALL.. if sample.len() >= LEAST_IDS && sample.iter().all(is_id) => Self::LengthsFirst,
            _ => Self::Plain,
        }
    }
}

#[derive(Default)]
pub(super) struct Texts {
    style: Style,
    dictionary: Dictionary,
    filter: Option<Sbbf>,
    has_text_outside_dictionary: bool,
    positions: Vec<u32>,
    lengths: Vec<i64>,
    bytes: Vec<u8>,
}

impl Texts {
    /// With `filtered`, it keeps a bloom filter for about that many texts.
    pub(super) fn new(style: Style, filtered: Option<usize>) -> Result<Self> {
        let filter = filtered.map(|count| Sbbf::new_with_ndv_fpp(count.max(1) as u64, FALSE_POSITIVES)).transpose()?;
        Ok(Self { style, filter, ..Self::default() })
    }

    pub(super) fn add(&mut self, texts: &BinaryArray) {
        match texts.nulls() {
            Some(nulls) => self.add_rows(texts, nulls.valid_indices()),
            None => self.add_rows(texts, 0..texts.len()),
        }
    }

    /// Only the texts that its rows have are written. Its dictionary may have others, such as those of forgotten rows.
    pub(super) fn add_coded(&mut self, coded: &Int32DictionaryArray) {
        let keys = coded.keys().values();
        let texts = coded.values().as_string::<i32>().clone().into();
        match coded.nulls() {
            Some(nulls) => self.add_codes(&texts, nulls.valid_indices().map(|row| keys[row] as usize)),
            None => self.add_codes(&texts, keys.iter().map(|key| *key as usize)),
        }
    }

    fn add_codes(&mut self, texts: &BinaryArray, codes: impl Iterator<Item = usize>) {
        if self.style != Style::Dictionary {
            return self.add_rows(texts, codes);
        }
        let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
        let mut positions = vec![None; texts.len()];
        self.positions.extend(codes.map(|code| {
            let find = || self.dictionary.position(bytes, offsets[code] as usize..offsets[code + 1] as usize);
            *positions[code].get_or_insert_with(find)
        }));
    }

    fn add_rows(&mut self, texts: &BinaryArray, rows: impl Iterator<Item = usize>) {
        let offsets = texts.value_offsets();
        let bytes = texts.value_data();
        let ranges = rows.map(|row| offsets[row] as usize..offsets[row + 1] as usize);
        if self.style == Style::Dictionary {
            for range in ranges {
                self.positions.push(self.dictionary.position(bytes, range));
            }
            return;
        }
        for text in ranges.map(|range| &bytes[range]) {
            self.filter.iter_mut().for_each(|filter| filter.insert(text));
            if self.style == Style::Plain {
                add_plain(text, &mut self.bytes);
            } else {
                self.lengths.push(text.len() as i64);
                self.bytes.extend_from_slice(text);
            }
        }
        self.has_text_outside_dictionary = true;
    }

    pub(super) fn fills_page(&self, page_bytes: usize) -> bool {
        self.bytes.len() >= page_bytes || self.has_filled_dictionary()
    }

    fn has_filled_dictionary(&self) -> bool {
        self.style == Style::Dictionary && self.dictionary.page().len() > MOST_DICTIONARY_BYTES
    }

    /// Writes what comes before the values of a page.
    pub(super) fn take_lengths(&mut self, out: &mut Vec<u8>) {
        if !self.lengths.is_empty() {
            // No text shares a prefix. `DELTA_LENGTH_BYTE_ARRAY` would not need to say so, but fewer readers know it.
            bits::deltas(&vec![0; self.lengths.len()], out);
            bits::deltas(&std::mem::take(&mut self.lengths), out);
        }
    }

    pub(super) fn take_page(&mut self, count: usize, out: &mut Vec<u8>) -> (Encoding, Repeats) {
        let encoded = match self.style {
            Style::Dictionary => (Encoding::RLE_DICTIONARY, bits::positions(&std::mem::take(&mut self.positions), out)),
            Style::Plain => (Encoding::PLAIN, repeats_among(count, &self.bytes)),
            Style::LengthsFirst => (Encoding::DELTA_BYTE_ARRAY, Repeats::Hardly),
        };
        out.append(&mut self.bytes);
        if self.has_filled_dictionary() {
            self.style = Style::Plain;
        }
        encoded
    }

    pub(super) fn dictionary_page(&self) -> Option<(Page, Repeats)> {
        let (count, plain) = (self.dictionary.len(), self.dictionary.page());
        page_of(plain.to_vec(), count).map(|page| (page, repeats_among(count, plain)))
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

fn repeats_among(count: usize, plain: &[u8]) -> Repeats {
    if plain.len() <= (size_of::<u32>() + LONGEST_ID) * count { Repeats::Near } else { Repeats::Anywhere }
}
