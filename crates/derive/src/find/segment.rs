//! One stored object that says, for some files, which of their pieces holds each key.
//!
//! It is a sorted array of 8-byte entries, a JSON header, and the header's length in 4 bytes. An entry is a key whose
//! lowest byte has been replaced by a piece's position in the header. Keys are spread evenly, so one lies close to the
//! place that its value suggests, and a single ranged read finds it.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_store::shard::Key;
use tracelake_store::{Notes, Result};

pub(super) const MOST_PIECES: usize = 256;
const ENTRY_BYTES: u64 = 8;
const LENGTH_BYTES: u64 = 4;
const POSITION_BITS: u32 = 8;
/// More than a header of [`MOST_PIECES`] takes.
const TAIL_BYTES: u64 = 64 << 10;
/// In memory, an entry keeps this many bits beyond those that choose its bucket.
const PRINT_BITS: u32 = 24;
const ENTRIES_IN_A_BUCKET: usize = 8;

pub(super) type Entry = u64;

pub(super) fn entry(key: Key, position: u8) -> Entry {
    key >> POSITION_BITS << POSITION_BITS | u64::from(position)
}

pub(super) fn position_in(entry: Entry) -> u8 {
    entry as u8
}

/// A piece, by its file's name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) file: String,
    pub(super) starts: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    /// Every piece of each of its files.
    pub(super) pieces: Vec<Listed>,
    /// That of the table, when it had all those files.
    pub(super) version: i64,
    /// When the newest of the files' rows came.
    pub(super) newest: Time,
    pub(super) entries: u64,
    /// No entry is further than this from the place that its value suggests.
    reach: u64,
    checksum: u64,
}

pub(super) struct Segment {
    pub(super) name: String,
    pub(super) header: Header,
}

fn suggested_place(key: Key, entries: u64) -> u64 {
    ((u128::from(entry(key, 0)) * u128::from(entries)) >> Key::BITS) as u64
}

fn entries_in(bytes: &[u8]) -> impl Iterator<Item = Entry> {
    bytes.as_chunks().0.iter().map(|bytes| Entry::from_le_bytes(*bytes))
}

impl Segment {
    /// The entries must be in order.
    pub(super) async fn write(
        notes: &Notes,
        name: String,
        pieces: Vec<Listed>,
        (version, newest): (i64, Time),
        entries: &[Entry],
    ) -> Result<Self> {
        let count = entries.len() as u64;
        let distances = entries.iter().zip(0..).map(|(entry, place)| suggested_place(*entry, count).abs_diff(place));
        let mut bytes: Vec<u8> = entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
        let checksum = xxhash_rust::xxh3::xxh3_64(&bytes);
        let header = Header { pieces, version, newest, entries: count, reach: distances.max().unwrap_or(0), checksum };
        let described = serde_json::to_vec(&header)?;
        bytes.extend(&described);
        bytes.extend((described.len() as u32).to_le_bytes());
        notes.write_bytes(&name, bytes).await?;
        Ok(Self { name, header })
    }

    /// Like the other reads, it gives `None` if the segment is gone or damaged.
    pub(super) async fn open(notes: &Notes, name: String, size: u64) -> Result<Option<Self>> {
        if size < LENGTH_BYTES {
            return Ok(None);
        }
        let Some(tail) = notes.read_range(&name, size.saturating_sub(TAIL_BYTES)..size).await? else { return Ok(None) };
        let header = || {
            let (rest, length) = tail.split_last_chunk()?;
            let length = u32::from_le_bytes(*length) as usize;
            let header: Header = serde_json::from_slice(rest.get(rest.len().checked_sub(length)?..)?).ok()?;
            let body = header.entries.checked_mul(ENTRY_BYTES)?;
            (body.checked_add(length as u64 + LENGTH_BYTES)? == size).then_some(header)
        };
        Ok(header().map(|header| Self { name, header }))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.header.entries * ENTRY_BYTES
    }

    /// What [`Self::look_up`] reads.
    pub(super) fn bytes_of_a_look(&self) -> u64 {
        (2 * self.header.reach + 1) * ENTRY_BYTES
    }

    pub(super) async fn read_whole(&self, notes: &Notes) -> Result<Option<Vec<Entry>>> {
        if self.header.entries == 0 {
            return Ok(Some(Vec::new()));
        }
        let bytes = notes.read_range(&self.name, 0..self.bytes()).await?;
        let sound = bytes.filter(|bytes| xxhash_rust::xxh3::xxh3_64(bytes) == self.header.checksum);
        Ok(sound.map(|bytes| entries_in(&bytes).collect()))
    }

    /// The positions of the pieces that hold the key.
    pub(super) async fn look_up(&self, notes: &Notes, key: Key) -> Result<Option<Vec<u8>>> {
        let Header { entries, reach, .. } = self.header;
        let place = suggested_place(key, entries);
        let Range { start, end } = place.saturating_sub(reach)..(place + reach + 1).min(entries);
        let Some(bytes) = notes.read_range(&self.name, start * ENTRY_BYTES..end * ENTRY_BYTES).await? else {
            return Ok(None);
        };
        let near: Vec<Entry> = entries_in(&bytes).collect();
        let matching = near.iter().filter(|found| entry(**found, 0) == entry(key, 0));
        let is_in_reach = |(found, place): (&Entry, u64)| suggested_place(*found, entries).abs_diff(place) <= reach;
        let is_sound = near.is_sorted() && near.iter().zip(start..).all(is_in_reach);
        Ok(is_sound.then(|| matching.map(|found| position_in(*found)).collect()))
    }
}

/// A segment in memory, in a little over half the room. It names a wrong piece for about one key in two million.
pub(super) struct Digest {
    bucket_bits: u32,
    /// Where each bucket starts among the prints, and where the last ends.
    starts: Vec<u32>,
    /// The next bits of each key, and its piece's position.
    prints: Vec<u32>,
}

impl Digest {
    pub(super) fn bytes_for(entries: u64) -> u64 {
        4 * (entries + entries / ENTRIES_IN_A_BUCKET as u64)
    }

    pub(super) fn of(entries: &[Entry]) -> Self {
        let bucket_bits = (entries.len() / ENTRIES_IN_A_BUCKET).max(2).ilog2();
        let mut digest =
            Self { bucket_bits, starts: vec![0; (1 << bucket_bits) + 1], prints: Vec::with_capacity(entries.len()) };
        for entry in entries {
            let (bucket, print) = digest.split(*entry);
            digest.starts[bucket + 1] += 1;
            digest.prints.push(print << POSITION_BITS | u32::from(position_in(*entry)));
        }
        for bucket in 1..digest.starts.len() {
            digest.starts[bucket] += digest.starts[bucket - 1];
        }
        digest
    }

    fn split(&self, key: Key) -> (usize, u32) {
        ((key >> (Key::BITS - self.bucket_bits)) as usize, (key << self.bucket_bits >> (Key::BITS - PRINT_BITS)) as u32)
    }

    /// The positions of the pieces that may hold the key.
    pub(super) fn look_up(&self, key: Key) -> impl Iterator<Item = u8> {
        let (bucket, print) = self.split(key);
        let prints = &self.prints[self.starts[bucket] as usize..self.starts[bucket + 1] as usize];
        prints.iter().filter(move |found| **found >> POSITION_BITS == print).map(|found| *found as u8)
    }
}
