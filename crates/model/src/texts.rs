//! Builds and reads a column of text.
//!
//! The texts of a *dimension*, such as a model or a resource, are few. Its array holds each of them once, and a code for
//! each row, so that they are copied, checked and hashed once for a batch and not once for a row.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BinaryArray, DictionaryArray, Int32Array, StringArray};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::column::Store;

/// A column's first text is a guess at the others, which spares the copying as it grows. These bound the guess.
const USUAL_TEXT_BYTES: RangeInclusive<usize> = 16..=128;
const RECENT: usize = 32;

pub(crate) fn dimension_type() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

#[derive(Default)]
pub(crate) struct Strings {
    /// A zero, and then for each row the length of its text or, in a dimension, its code.
    numbers: Vec<i32>,
    /// In a dimension, each text is here once.
    bytes: Vec<u8>,
    is_dimension: bool,
    /// Made with a dimension's first text.
    codes: Option<Box<Codes>>,
}

#[derive(Default)]
struct Codes {
    /// Where each text is among the bytes.
    ranges: Vec<(usize, usize)>,
    /// Guesses at a text's code, by its length and its last byte.
    recent: [i32; RECENT],
    table: HashTable<i32>,
    hasher: RandomState,
}

impl Codes {
    #[inline(always)]
    fn code_of(&mut self, text: &[u8], bytes: &mut Vec<u8>) -> i32 {
        let slot = (3 * text.len() + usize::from(text.last().copied().unwrap_or(0))) % RECENT;
        let is_text = |(start, end): &(usize, usize)| bytes[*start..*end] == *text;
        if !self.ranges.get(self.recent[slot] as usize).is_some_and(is_text) {
            self.recent[slot] = self.find_or_add(text, bytes);
        }
        self.recent[slot]
    }

    #[inline(never)]
    fn find_or_add(&mut self, text: &[u8], bytes: &mut Vec<u8>) -> i32 {
        let Self { ranges, table, hasher, .. } = self;
        let text_of = |code: &i32| &bytes[ranges[*code as usize].0..ranges[*code as usize].1];
        let entry =
            table.entry(hasher.hash_one(text), |code| text_of(code) == text, |code| hasher.hash_one(text_of(code)));
        let add = || {
            ranges.push((bytes.len(), bytes.len() + text.len()));
            bytes.extend_from_slice(text);
            ranges.len() as i32 - 1
        };
        *entry.or_insert_with(add).get()
    }
}

impl Store for Strings {
    fn of_dimension() -> Self {
        Self { is_dimension: true, ..Self::default() }
    }

    fn resize(&mut self, rows: usize) {
        self.numbers.resize(rows + 1, 0);
    }
}

impl Strings {
    #[inline(always)]
    pub(crate) fn put(&mut self, row: usize, text: &[u8]) {
        if self.is_dimension {
            self.numbers[row + 1] = self.codes.get_or_insert_default().code_of(text, &mut self.bytes);
            return;
        }
        self.numbers[row + 1] = text.len() as i32;
        if self.bytes.capacity() == 0 {
            self.make_room(self.numbers.len() - row, text.len());
        }
        self.bytes.extend_from_slice(text);
    }

    #[cold]
    fn make_room(&mut self, rows: usize, first_length: usize) {
        self.bytes.reserve(rows * first_length.clamp(*USUAL_TEXT_BYTES.start(), *USUAL_TEXT_BYTES.end()));
    }

    pub(crate) fn into_texts(self, nulls: Option<NullBuffer>) -> ArrayRef {
        let Some(codes) = self.codes else {
            let (offsets, bytes) = laid_out(self.numbers, self.bytes);
            return Arc::new(StringArray::new(offsets, bytes, nulls));
        };
        let lengths = codes.ranges.iter().map(|(start, end)| (end - start) as i32);
        let (offsets, bytes) = laid_out([0].into_iter().chain(lengths).collect(), self.bytes);
        let rows = self.numbers.len() - 1;
        let keys = Int32Array::new(arrow_buffer::ScalarBuffer::from(self.numbers).slice(1, rows), nulls);
        Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::new(offsets, bytes, None))))
    }

    pub(crate) fn into_bytes(self, nulls: Option<NullBuffer>) -> ArrayRef {
        let (offsets, bytes) = laid_out(self.numbers, self.bytes);
        Arc::new(BinaryArray::new(offsets, bytes, nulls))
    }
}

/// The lengths come after a zero.
fn laid_out(mut lengths: Vec<i32>, mut bytes: Vec<u8>) -> (OffsetBuffer<i32>, Buffer) {
    assert!(i32::try_from(bytes.len()).is_ok(), "the decoders' limits keep a batch below 2 GiB");
    let mut end = 0;
    for length in &mut lengths {
        end += *length;
        *length = end;
    }
    bytes.shrink_to_fit();
    (OffsetBuffer::new(lengths.into()), bytes.into())
}

/// An array of text, whether or not it is a dimension's.
#[derive(Clone, Copy)]
pub struct TextColumn<'a> {
    texts: &'a StringArray,
    codes: Option<&'a [i32]>,
    nulls: Option<&'a NullBuffer>,
    rows: usize,
}

impl<'a> TextColumn<'a> {
    /// `None` if the array has another type.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        let (texts, codes) = match array.as_dictionary_opt::<Int32Type>() {
            Some(coded) => (coded.values().as_string_opt()?, Some(&**coded.keys().values())),
            None => (array.as_string_opt()?, None),
        };
        Some(Self { texts, codes, nulls: array.nulls(), rows: array.len() })
    }

    /// The row's value is known.
    #[inline(always)]
    pub(crate) fn text(self, row: usize) -> &'a str {
        self.texts.value(self.codes.map_or(row, |codes| codes[row] as usize))
    }

    pub fn get(self, row: usize) -> Option<&'a str> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| self.text(row))
    }

    pub fn iter(self) -> impl Iterator<Item = Option<&'a str>> {
        (0..self.rows).map(move |row| self.get(row))
    }
}
