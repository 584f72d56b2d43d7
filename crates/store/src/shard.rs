//! A lake's traces fall into a fixed number of shards, by the hashes of their ids, so that processes can divide them.

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use crate::error::Result;

/// It is part of the lake's format.
pub const SHARD_COUNT: usize = 8;

/// An id's hash. Traces that share one are merely handled together.
pub type Key = u64;

pub fn key_of(id: &str) -> Key {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

fn shard_of(key: Key) -> Key {
    key >> (Key::BITS - SHARD_COUNT.ilog2())
}

pub fn are_in_one_shard(id: &str, other: &str) -> bool {
    shard_of(key_of(id)) == shard_of(key_of(other))
}

/// The key of each row's trace.
pub fn keys_in(batch: &RecordBatch) -> impl Iterator<Item = Key> {
    let ids = batch.column_by_name("trace_id").and_then(|ids| ids.as_string_opt::<i32>());
    ids.into_iter().flatten().map(|id| key_of(id.unwrap_or_default()))
}

/// The rows whose traces pass the test.
pub fn rows_where(batch: &RecordBatch, passes: impl Fn(Key) -> bool) -> Result<RecordBatch> {
    let chosen: BooleanArray = keys_in(batch).map(|key| Some(passes(key))).collect();
    Ok(filter_record_batch(batch, &chosen)?)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard(pub(crate) u8);

/// A set of shards, as one bit for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shards(pub(crate) u8);

impl Shards {
    pub const ALL: Self = Self(u8::MAX);
    pub const NONE: Self = Self(0);

    /// The part of the process at `place`, when `count` processes divide the lake.
    pub fn share(place: usize, count: usize) -> Self {
        Self::ALL.those_where(|shard| usize::from(shard.0) % count.max(1) == place)
    }

    pub fn iter(self) -> impl Iterator<Item = Shard> {
        (0..SHARD_COUNT as u8).filter(move |number| self.0 >> number & 1 == 1).map(Shard)
    }

    pub fn holds(self, key: Key) -> bool {
        self.0 >> shard_of(key) & 1 == 1
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Of the processes that divide a lake, exactly one has the first of some shards.
    pub fn has_first_of(self, other: Self) -> bool {
        other.iter().next().is_some_and(|first| self.iter().any(|own| own == first))
    }

    pub(crate) fn those_where(self, passes: impl Fn(Shard) -> bool) -> Self {
        Self(self.iter().filter(|shard| passes(*shard)).fold(0, |bits, shard| bits | 1 << shard.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_many_processes_divide_a_lake_each_trace_has_one() {
        for count in 1..=SHARD_COUNT {
            for key in (0..100).map(|number| key_of(&number.to_string())) {
                assert_eq!((0..count).filter(|place| Shards::share(*place, count).holds(key)).count(), 1);
            }
        }
    }

    /// The value is XXH3's published one for no input. Under another hash, a lake's markers would be of other traces.
    #[test]
    fn keys_and_shards_are_those_that_lakes_have_stored() {
        assert_eq!(key_of(""), 0x2d06_8005_38d3_94c2);
        assert!(Shards(0b10).holds(key_of("")));
    }
}
