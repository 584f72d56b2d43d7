//! The segments that cover one table's settled files. It makes, merges and deletes them as it is used.
//!
//! Any process may do so beside any other. A file that no segment covers is simply a candidate for every key, so a
//! segment that is missing, doubled or damaged only costs time.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt};
use tracelake_model::Time;
use tracelake_store::shard::Key;
use tracelake_store::{DataFile, Lake, Notes, Piece, Result, Snapshot, Table};

use super::segment::{Digest, Entry, Listed, MOST_PIECES, Segment, entry, position_in};
use super::{By, Depth, FileIndex, FileIndexes, Files, Keys};
use crate::refresh::RefreshSettings;

pub(super) const FOLDER: &str = "index";
/// A segment is made once this many settled files lack one.
const LEAST_FILES: usize = 8;
const LEAST_MERGED: usize = 4;
/// Bounds the memory and the time that making one segment takes.
const MOST_ENTRIES: u64 = 4 << 20;
/// A request costs about as much as reading this much more.
const REQUEST_BYTES: u64 = 256 << 10;
const REQUESTS_AT_ONCE: usize = 16;

pub(super) struct Directory {
    notes: Notes,
    table: Table,
    by: By,
    settings: RefreshSettings,
    /// The newest is first.
    parts: Vec<Part>,
    /// The names of the files that they cover.
    covered: HashSet<String>,
    /// The version of the table that they were last brought up to.
    version: Option<i64>,
}

pub(super) struct Candidate {
    pub(super) piece: Piece,
    /// The keys that a segment lists for it, of which one in millions is wrong. `None` if no segment covers it.
    pub(super) listed: Option<Vec<Key>>,
}

struct Part {
    segment: Segment,
    digest: Option<Digest>,
    /// Whether its digest is within the budget, after those of the newer ones.
    fits: bool,
    /// What ranged reads of it have cost so far, in bytes.
    spent: u64,
    live_pieces: usize,
}

impl Part {
    fn new(segment: Segment, digest: Option<Digest>) -> Self {
        Self { live_pieces: segment.header.pieces.len(), segment, digest, fits: false, spent: 0 }
    }

    /// One for each piece.
    fn files(&self) -> impl Iterator<Item = &String> {
        self.segment.header.pieces.iter().map(|piece| &piece.file)
    }

    fn live_entries(&self) -> u64 {
        self.segment.header.entries * self.live_pieces as u64 / self.segment.header.pieces.len().max(1) as u64
    }

    /// For each of its pieces, the keys that it may hold. `None` if the segment is gone or damaged.
    async fn hits(&mut self, notes: &Notes, keys: &Keys) -> Result<Option<Vec<Vec<Key>>>> {
        let mut hits = vec![Vec::new(); MOST_PIECES];
        let mut passing = None;
        if self.digest.is_none() {
            // A command that looks for a few keys reads little, and a server soon holds it all.
            let cost = keys.len() as u64 * self.segment.bytes_of_a_look().max(REQUEST_BYTES);
            self.spent = if self.fits { self.spent + cost } else { cost };
            if self.spent < self.segment.bytes() {
                let looks: Vec<_> = keys.iter().map(|key| self.segment.look_up(notes, *key)).collect();
                let mut looks = futures::stream::iter(looks).buffered(REQUESTS_AT_ONCE);
                for key in keys {
                    let Some(positions) = looks.try_next().await?.flatten() else { return Ok(None) };
                    positions.into_iter().for_each(|position| hits[usize::from(position)].push(*key));
                }
                return Ok(Some(hits));
            }
            let Some(entries) = self.segment.read_whole(notes).await? else { return Ok(None) };
            *(if self.fits { &mut self.digest } else { &mut passing }) = Some(Digest::of(&entries));
        }
        for digest in self.digest.iter().chain(&passing) {
            for key in keys {
                digest.look_up(*key).for_each(|position| hits[usize::from(position)].push(*key));
            }
        }
        Ok(Some(hits))
    }
}

impl Directory {
    pub(super) fn new(lake: &Lake, table: &Table, by: By, settings: &RefreshSettings) -> Self {
        Self {
            notes: lake.notes.clone(),
            table: table.clone(),
            by,
            settings: settings.clone(),
            parts: Vec::new(),
            covered: HashSet::default(),
            version: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| part.segment.header.entries == 0)
    }

    pub(super) fn has_outgrown_memory(&self) -> bool {
        self.parts.iter().any(|part| !part.fits)
    }

    pub(super) async fn candidates(
        &mut self,
        indexes: &mut FileIndexes,
        snapshot: &Snapshot,
        keys: &Keys,
        depth: Depth,
    ) -> Result<Vec<Candidate>> {
        self.bring_up_to(indexes, snapshot).await?;
        let mut hit = HashMap::<String, Vec<(Range<u64>, Vec<Key>)>>::default();
        let mut unsound = Vec::new();
        for part in self.parts.iter_mut().filter(|part| part.fits || depth == Depth::Whole) {
            let Some(hits) = part.hits(&self.notes, keys).await? else {
                unsound.push(part.segment.name.clone());
                continue;
            };
            for (piece, keys) in part.segment.header.pieces.iter().zip(hits).filter(|(_, keys)| !keys.is_empty()) {
                hit.entry(piece.file.clone()).or_default().push((piece.starts.clone(), keys));
            }
        }
        if !unsound.is_empty() {
            // Usually another process has merged them, and the next listing finds what it made.
            self.delete(&unsound).await?;
            self.adopt_stored(snapshot).await?;
            self.version = None;
            return Box::pin(self.candidates(indexes, snapshot, keys, depth)).await;
        }
        let is_candidate = |name: &str| !self.covered.contains(name) || hit.contains_key(name);
        let files = snapshot.files().iter().filter(|file| !file.holds_running && is_candidate(file.name()));
        let mut candidates = Vec::new();
        for piece in indexes.pieces_of(files) {
            // Another build may have cut the file elsewhere.
            let overlaps = |other: &Range<u64>| other.start < piece.starts.end && piece.starts.start < other.end;
            let listed: Option<Vec<Key>> = hit.get(piece.file.name()).map(|hits| {
                hits.iter().filter(|(starts, _)| overlaps(starts)).flat_map(|(_, keys)| keys).copied().collect()
            });
            if listed.as_ref().is_none_or(|keys| !keys.is_empty()) {
                candidates.push(Candidate { piece, listed });
            }
        }
        Ok(candidates)
    }

    fn uncovered(&self, snapshot: &Snapshot) -> Files {
        snapshot
            .files()
            .iter()
            .filter(|file| self.settings.is_settled(file) && !self.covered.contains(file.name()))
            .cloned()
            .collect()
    }

    pub(super) async fn bring_up_to(&mut self, indexes: &mut FileIndexes, snapshot: &Snapshot) -> Result<()> {
        if self.version.replace(snapshot.version) == Some(snapshot.version)
            || self.uncovered(snapshot).len() < LEAST_FILES
        {
            return Ok(());
        }
        self.adopt_stored(snapshot).await?;
        let uncovered = self.uncovered(snapshot);
        let mut rest = uncovered.as_slice();
        while rest.len() >= LEAST_FILES {
            let covered = self.cover_first_of(indexes, rest, snapshot.version).await?;
            rest = &rest[covered..];
        }
        while let Some(names) = self.due_for_merging() {
            self.merge(&names, snapshot).await?;
        }
        Ok(())
    }

    /// Takes in the segments that other processes have made, and deletes those that no longer serve.
    async fn adopt_stored(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut known: HashMap<String, Part> =
            self.parts.drain(..).map(|part| (part.segment.name.clone(), part)).collect();
        self.covered.clear();
        let mut stored = Vec::new();
        let mut useless = Vec::new();
        for (name, size) in self.notes.sizes_in(&self.folder()).await? {
            if let Some(part) = known.remove(&name) {
                stored.push(part);
            } else if let Some(segment) = Segment::open(&self.notes, name.clone(), size).await? {
                stored.push(Part::new(segment, None));
            } else {
                useless.push(name);
            }
        }
        let live = snapshot.paths();
        for part in &mut stored {
            part.live_pieces = part.files().filter(|name| live.contains(name.as_str())).count();
        }
        stored.sort_by(|a, b| b.live_pieces.cmp(&a.live_pieces).then(a.segment.name.cmp(&b.segment.name)));
        for part in stored {
            let adds_a_file = |name: &String| live.contains(name.as_str()) && !self.covered.contains(name);
            if part.files().any(adds_a_file) {
                self.add(part);
            } else if part.segment.header.version <= snapshot.version {
                useless.push(part.segment.name);
            }
        }
        self.delete(&useless).await
    }

    /// Makes a segment of as many of the files as one takes, and gives their number.
    async fn cover_first_of(
        &mut self,
        indexes: &mut FileIndexes,
        files: &[Arc<DataFile>],
        version: i64,
    ) -> Result<usize> {
        let mut entries = Vec::new();
        let mut listed = Vec::new();
        let mut count = 0;
        let mut newest = Time::default();
        for some in files.chunks(LEAST_FILES) {
            let pieces = indexes.pieces_of(some);
            if listed.len() + pieces.len() > MOST_PIECES || entries.len() as u64 >= MOST_ENTRIES {
                break;
            }
            let add = |Piece { file, starts }: &Piece, index: &FileIndex| {
                entries.extend(index.keys.iter().map(|key| entry(*key, listed.len() as u8)));
                listed.push(Listed { file: file.name().into(), starts: starts.clone() });
                newest = newest.max(file.newest().map_or(file.added_at, |time| time.min(file.added_at)));
            };
            indexes.each(&self.table, self.by, &pieces, add).await?;
            count += some.len();
        }
        self.store(listed, (version, newest), entries).await?;
        Ok(count)
    }

    /// The smallest segments, once they outweigh the largest of them, so that an entry is rewritten only a few times.
    fn due_for_merging(&self) -> Option<Vec<String>> {
        if let Some(part) = self.parts.iter().find(|part| 2 * part.live_pieces < part.segment.header.pieces.len()) {
            return Some(vec![part.segment.name.clone()]);
        }
        let mut by_size: Vec<&Part> = self.parts.iter().collect();
        by_size.sort_by_key(|part| part.live_pieces);
        let mut pieces = 0;
        let mut entries = 0;
        let mut taken = 0;
        for (position, part) in by_size.iter().enumerate() {
            let is_outweighed = 2 * part.live_pieces <= pieces;
            pieces += part.live_pieces;
            entries += part.live_entries();
            if pieces <= MOST_PIECES && entries <= MOST_ENTRIES && is_outweighed {
                taken = position + 1;
            }
        }
        (taken >= LEAST_MERGED).then(|| by_size[..taken].iter().map(|part| part.segment.name.clone()).collect())
    }

    async fn merge(&mut self, merged: &[String], snapshot: &Snapshot) -> Result<()> {
        let live = snapshot.paths();
        let mut listed = Vec::new();
        let mut entries = Vec::new();
        let mut newest = Time::default();
        for Part { segment, .. } in self.parts.iter().filter(|part| merged.contains(&part.segment.name)) {
            let Some(own) = segment.read_whole(&self.notes).await? else { continue };
            let mut new_positions = [None; MOST_PIECES];
            for (piece, new_position) in segment.header.pieces.iter().zip(&mut new_positions) {
                if live.contains(piece.file.as_str()) {
                    *new_position = Some(listed.len() as u8);
                    listed.push(piece.clone());
                }
            }
            entries.extend(
                own.into_iter().filter_map(|old| Some(entry(old, new_positions[usize::from(position_in(old))]?))),
            );
            newest = newest.max(segment.header.newest);
        }
        if !listed.is_empty() {
            self.store(listed, (snapshot.version, newest), entries).await?;
        }
        self.delete(merged).await
    }

    async fn store(
        &mut self,
        pieces: Vec<Listed>,
        (version, newest): (i64, Time),
        mut entries: Vec<Entry>,
    ) -> Result<()> {
        // They are runs that are each in order, which this sort makes use of.
        entries.sort();
        let digest_of_names = xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&(version, &pieces))?);
        let name = format!("{}/{digest_of_names:032x}", self.folder());
        let segment = Segment::write(&self.notes, name, pieces, (version, newest), &entries).await?;
        self.add(Part::new(segment, Some(Digest::of(&entries))));
        Ok(())
    }

    fn add(&mut self, part: Part) {
        self.covered.extend(part.files().cloned());
        self.parts.push(part);
        self.share_out_memory();
    }

    async fn delete(&mut self, names: &[String]) -> Result<()> {
        self.parts.retain(|part| !names.contains(&part.segment.name));
        self.covered = self.parts.iter().flat_map(|part| part.files().cloned()).collect();
        self.share_out_memory();
        for name in names {
            self.notes.delete(name).await?;
        }
        Ok(())
    }

    fn share_out_memory(&mut self) {
        self.parts.sort_by_key(|part| std::cmp::Reverse(part.segment.header.newest));
        let mut needed = 0;
        for part in &mut self.parts {
            needed += Digest::bytes_for(part.segment.header.entries);
            part.fits = needed <= self.settings.directory_bytes;
            part.digest.take_if(|_| !part.fits);
        }
    }

    fn folder(&self) -> String {
        let key = if self.by == By::Trace { "traces" } else { "responses" };
        format!("{FOLDER}/{}-{key}", self.table.kind())
    }
}
