//! Numbers the distinct texts of a column.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::basic::Encoding;
use parquet::column::page::Page;

const SHORT: usize = 32;
/// A window that starts `n` before the middle keeps `n` bytes.
const MASKS: [[u8; SHORT]; 2] = [[u8::MAX; SHORT], [0; SHORT]];
const RECENT_BITS: u32 = 8;

/// All of a short text, as nearly every one is. Being of one size, it is compared without a call or a loop.
#[derive(Clone, Copy)]
struct Head {
    /// The first bytes, and zeros after the last.
    words: [u64; SHORT / 8],
    length: usize,
}

fn words(bytes: &[u8; SHORT]) -> [u64; SHORT / 8] {
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}

#[cold]
fn padded(end: &[u8]) -> [u8; SHORT] {
    std::array::from_fn(|at| end.get(at).copied().unwrap_or(0))
}

impl Head {
    #[inline(always)]
    fn of(bytes: &[u8], range: Range<usize>) -> Self {
        let mut spare = None;
        let window =
            words(bytes[range.start..].first_chunk().unwrap_or_else(|| spare.insert(padded(&bytes[range.start..]))));
        let mask =
            MASKS.as_flattened()[SHORT.saturating_sub(range.len())..].first_chunk().map(words).unwrap_or_default();
        Self { words: std::array::from_fn(|word| window[word] & mask[word]), length: range.len() }
    }

    /// In registers. `==` would compare them in memory, and wait for them to get there.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        let differences = self.words.iter().zip(other.words).map(|(ours, theirs)| ours ^ theirs);
        differences.fold((self.length ^ other.length) as u64, |any, difference| any | difference) == 0
    }

    /// Texts that share one are merely looked for in the table.
    fn slot(&self) -> usize {
        let mixed = self.words.iter().fold(self.length as u64, |mixed, word| mixed.rotate_left(5) ^ word);
        (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - RECENT_BITS)) as usize
    }
}

/// Parquet's plain encoding: the text after its length.
#[inline]
pub(super) fn add_plain(text: &[u8], page: &mut Vec<u8>) {
    page.extend_from_slice(&(text.len() as u32).to_le_bytes());
    page.extend_from_slice(text);
}

/// `None` for a dictionary without entries.
pub(super) fn page_of(plain: Vec<u8>, entries: usize) -> Option<Page> {
    let page = || Page::DictionaryPage {
        buf: plain.into(),
        num_values: entries as u32,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    };
    (entries > 0).then(page)
}

pub(super) struct Dictionary {
    page: Vec<u8>,
    /// For each text, with where it starts in the page.
    heads: Vec<(Head, usize)>,
    /// A guess at a text's position. Most texts are one of a few, or came a moment ago.
    recent: [u32; 1 << RECENT_BITS],
    /// Each with half of its text's hash, so that the table grows without reading the texts.
    positions: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Default for Dictionary {
    fn default() -> Self {
        let (page, heads, positions, hasher) = Default::default();
        Self { page, heads, recent: [0; 1 << RECENT_BITS], positions, hasher }
    }
}

impl Dictionary {
    #[inline(always)]
    pub(super) fn position(&mut self, bytes: &[u8], range: Range<usize>) -> u32 {
        let head = Head::of(bytes, range.clone());
        let slot = head.slot();
        let text = &bytes[range.clone()];
        let is_text = |(known, start): &(Head, usize)| {
            known.is(&head) && (text.len() <= SHORT || self.page[*start..].starts_with(text))
        };
        if !self.heads.get(self.recent[slot] as usize).is_some_and(is_text) {
            self.recent[slot] = self.find_or_add(bytes, range);
        }
        self.recent[slot]
    }

    #[inline(never)]
    fn find_or_add(&mut self, bytes: &[u8], range: Range<usize>) -> u32 {
        let head = Head::of(bytes, range.clone());
        let text = &bytes[range];
        let Self { page, heads, positions, .. } = self;
        let hash = self.hasher.hash_one(text) as u32;
        let widen = |half: u32| u64::from(half) << 32 | u64::from(half);
        let is_text = |(_, position): &(u32, u32)| {
            let (known, start) = heads[*position as usize];
            known.is(&head) && (text.len() <= SHORT || page[start..].starts_with(text))
        };
        let entry = positions.entry(widen(hash), is_text, |(hash, _)| widen(*hash));
        let add = || {
            add_plain(text, page);
            heads.push((head, page.len() - text.len()));
            (hash, heads.len() as u32 - 1)
        };
        entry.or_insert_with(add).get().1
    }

    pub(super) fn len(&self) -> usize {
        self.heads.len()
    }

    pub(super) fn page(&self) -> &[u8] {
        &self.page
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.heads.iter().map(|(head, start)| &self.page[*start..][..head.length])
    }
}
