//! Rows that lie one after another in memory. In columns, the spans of one trace are in hundreds of places, and waiting
//! for memory was then most of the cost of assembling it.

use crate::{Text, Time};

/// A length of this or more is this byte, and then the length in four.
const LONG: u8 = u8::MAX - 1;
/// A text that has been packed before is this byte, and then its start and its length in four each.
const REPEATED: u8 = u8::MAX;
/// Every span of a trace has its resource, so texts of this length are looked for among the latest few.
const WORTH_SHARING: usize = 64;

/// Some rows of one table, without their unknown values. [`crate::Lend`] adds and reads them.
#[derive(Default)]
pub struct Packed {
    /// For each row, a bit for each of its known fields, and then each one's value or the length of its text.
    numbers: Vec<u8>,
    texts: String,
    rows: usize,
    /// The start and the length of each, the latest first.
    recent_texts: [(u32, u32); 3],
}

impl Packed {
    /// Makes room for that many usual spans.
    pub fn expecting(rows: usize) -> Self {
        Self { numbers: Vec::with_capacity(96 * rows), texts: String::with_capacity(256 * rows), ..Self::default() }
    }

    pub fn row_count(&self) -> usize {
        self.rows
    }

    pub fn memory(&self) -> usize {
        self.numbers.capacity() + self.texts.capacity()
    }

    /// Reads the places that the next row will be compared with and added at, so that they are in the processor's cache.
    #[inline(always)]
    pub fn warm(&self) {
        let texts = self.texts.as_bytes();
        let shared = texts.get(self.recent_texts[0].0 as usize);
        std::hint::black_box([self.numbers.last(), texts.last(), shared].map(|byte| byte.copied()));
    }

    /// `add_fields` gives the bits of the fields that it added.
    #[inline(always)]
    pub(crate) fn add_row<E>(&mut self, add_fields: impl FnOnce(&mut Self) -> Result<u128, E>) -> Result<(), E> {
        let start = self.numbers.len();
        self.numbers.extend_from_slice(&[0; size_of::<u128>()]);
        let known = add_fields(self)?;
        self.numbers[start..][..size_of::<u128>()].copy_from_slice(&known.to_le_bytes());
        self.rows += 1;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn add<const N: usize>(&mut self, bytes: [u8; N]) {
        self.numbers.extend_from_slice(&bytes);
    }

    /// Gives false if the text is none of the recent ones, and takes it to be the next that is added.
    fn refer_to(&mut self, text: &str) -> bool {
        let is_same = |(start, length): &(u32, u32)| {
            self.texts.get(*start as usize..).and_then(|rest| rest.get(..*length as usize)) == Some(text)
        };
        let Some(position) = self.recent_texts.iter().position(is_same) else {
            self.recent_texts.rotate_right(1);
            self.recent_texts[0] = (self.texts.len() as u32, text.len() as u32);
            return false;
        };
        self.recent_texts[..=position].rotate_right(1);
        let (start, length) = self.recent_texts[0];
        self.add([REPEATED]);
        self.add(start.to_le_bytes());
        self.add(length.to_le_bytes());
        true
    }

    pub(crate) fn unread(&self) -> Unread<'_> {
        Unread { numbers: &self.numbers, texts: &self.texts, all_texts: &self.texts }
    }
}

pub(crate) struct Unread<'a> {
    numbers: &'a [u8],
    texts: &'a str,
    all_texts: &'a str,
}

impl Unread<'_> {
    #[inline(always)]
    pub(crate) fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.numbers.split_first_chunk()?;
        self.numbers = rest;
        Some(*bytes)
    }
}

pub(crate) trait Pack: crate::column::Value {
    fn pack(value: Self::Lent<'_>, into: &mut Packed);

    fn unpack<'a>(from: &mut Unread<'a>) -> Option<Self::Lent<'a>>;
}

impl Pack for Text {
    #[inline(always)]
    fn pack(text: &str, into: &mut Packed) {
        if text.len() >= WORTH_SHARING && into.refer_to(text) {
            return;
        }
        into.add([text.len().min(LONG.into()) as u8]);
        if text.len() >= LONG.into() {
            into.add((text.len() as u32).to_le_bytes());
        }
        into.texts.push_str(text);
    }

    #[inline(always)]
    fn unpack<'a>(from: &mut Unread<'a>) -> Option<&'a str> {
        let length = match from.take()? {
            [REPEATED] => {
                let start = u32::from_le_bytes(from.take()?) as usize;
                return from.all_texts.get(start..)?.get(..u32::from_le_bytes(from.take()?) as usize);
            }
            [LONG] => u32::from_le_bytes(from.take()?) as usize,
            [short] => short.into(),
        };
        let (text, rest) = from.texts.split_at_checked(length)?;
        from.texts = rest;
        Some(text)
    }
}

macro_rules! packed_as_bytes {
    ($type:ty, $to_bytes:expr, $from_bytes:expr) => {
        impl $crate::packed::Pack for $type {
            #[inline(always)]
            fn pack(value: Self, into: &mut $crate::Packed) {
                into.add($to_bytes(value));
            }

            #[inline(always)]
            fn unpack<'a>(from: &mut $crate::packed::Unread<'a>) -> Option<Self> {
                from.take().map($from_bytes)
            }
        }
    };
}

packed_as_bytes!(bool, |flag| [u8::from(flag)], |[byte]: [u8; 1]| byte != 0);
packed_as_bytes!(i64, i64::to_le_bytes, i64::from_le_bytes);
packed_as_bytes!(f64, f64::to_le_bytes, f64::from_le_bytes);
packed_as_bytes!(Time, |time: Time| time.0.to_le_bytes(), |bytes| Time(i64::from_le_bytes(bytes)));

pub(crate) use packed_as_bytes;
