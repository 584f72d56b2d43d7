//! Values that were read from data files, within a budget of memory.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;

/// `quick_cache` takes no value that is larger than this share of its capacity.
const LARGEST_PERCENT: u64 = 97;

/// Each value goes under the name of its file.
pub(super) type FileValues<V> = Cache<String, Kept<V>, ByBytes>;

pub(super) struct Kept<V> {
    value: Arc<V>,
    bytes: usize,
    pub(super) last_round: u64,
}

impl<V> Kept<V> {
    pub(super) fn new(value: Arc<V>, bytes: usize, round: u64) -> Self {
        Self { value, bytes, last_round: round }
    }

    pub(super) fn use_in(&mut self, round: u64) -> Arc<V> {
        self.last_round = round;
        self.value.clone()
    }
}

#[derive(Clone)]
pub(super) struct ByBytes;

impl<V> Weighter<String, Kept<V>> for ByBytes {
    fn weight(&self, _: &String, kept: &Kept<V>) -> u64 {
        kept.bytes as u64
    }
}

pub(super) fn file_values<V>(budget_bytes: usize) -> FileValues<V> {
    Cache::with_weighter(budget_bytes as u64, ByBytes)
}

/// Whether a value of that size would be kept without another having to go.
pub(super) fn has_room<V>(values: &FileValues<V>, bytes: usize) -> bool {
    let bytes = bytes as u64;
    bytes <= values.capacity() / 100 * LARGEST_PERCENT && values.weight() + bytes <= values.capacity()
}
