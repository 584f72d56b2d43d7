//! The keys that one piece of a file holds.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tracelake_model::{Span, TableKind};
use tracelake_store::shard::{Key, key_of};
use tracelake_store::{DataFile, Piece, Result, Table};

use super::{By, Keys};

/// At 12 bytes for each trace in a file, this is more than one round of a backlog needs.
const BUDGET_BYTES: u64 = 96 << 20;
/// What an entry of the cache takes beside its keys.
const ENTRY_BYTES: u64 = 256;
const MOST_ROWS_OF_A_TINY_FILE: u64 = 1024;
const FILES_AT_ONCE: usize = 16;

/// The keys are in order, and each has its number of rows.
pub(crate) struct FileIndex {
    pub(crate) keys: Vec<Key>,
    rows: Vec<u32>,
    /// Those whose tasks are sealed, in order.
    sealed: Vec<Key>,
    /// With those that have no key.
    pub(crate) all_rows: u64,
}

impl FileIndex {
    pub(crate) fn is_sealed(&self, key: Key) -> bool {
        self.sealed.binary_search(&key).is_ok()
    }

    pub(crate) fn find(&self, wanted: &Keys) -> Vec<(Key, u32)> {
        if wanted.len() * 8 < self.keys.len() {
            wanted.iter().filter_map(|key| Some((*key, self.rows[self.keys.binary_search(key).ok()?]))).collect()
        } else {
            self.keys.iter().copied().zip(self.rows.iter().copied()).filter(|(key, _)| wanted.contains(key)).collect()
        }
    }

    async fn read(table: &Table, by: By, piece: &Piece) -> Result<Self> {
        let mut batches = if piece.is_whole() && piece.file.rows <= MOST_ROWS_OF_A_TINY_FILE {
            // Its rows are likely to be wanted next, and keeping them spares asking the store again.
            table.recall_and_keep(&piece.file, assembled_columns(table), None).await?
        } else {
            let is_needed = |name: &str| match by {
                By::Trace => ["trace_id", "is_sealed"].contains(&name),
                By::Response => ["trace_id", "response_id"].contains(&name),
            };
            table.recall_piece(piece, table.columns_where(is_needed), None).await?
        };
        let mut all = Vec::new();
        let mut sealed = Vec::new();
        let mut all_rows = 0;
        while let Some(batch) = batches.try_next().await? {
            all_rows += batch.num_rows() as u64;
            let traces = || ids_in(&batch, "trace_id");
            if by == By::Response {
                let counts = |trace: Option<&str>| table.kind() != TableKind::Scores || trace.is_none();
                let responses = ids_in(&batch, "response_id").zip(traces()).filter(|(_, trace)| counts(*trace));
                all.extend(runs_of(responses.filter_map(|(id, _)| id)));
                continue;
            }
            all.extend(runs_of(traces().flatten()));
            if let Some(flags) = batch.column_by_name("is_sealed").and_then(|flags| flags.as_boolean_opt()) {
                let is_sealed = |row: usize| flags.is_valid(row) && flags.value(row);
                sealed.extend(traces().enumerate().filter_map(|(row, id)| id.filter(|_| is_sealed(row))).map(key_of));
            }
        }
        all.sort_unstable_by_key(|(key, _)| *key);
        sealed.sort_unstable();
        let (mut keys, mut rows): (Vec<_>, Vec<_>) = all
            .chunk_by(|a, b| a.0 == b.0)
            .map(|runs| (runs[0].0, runs.iter().map(|(_, rows)| rows).sum::<u32>()))
            .unzip();
        keys.shrink_to_fit();
        rows.shrink_to_fit();
        Ok(Self { keys, rows, sealed, all_rows })
    }
}

/// A trace's rows mostly lie together, and then need only one hash and one place in the sort.
fn runs_of<'a>(ids: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (Key, u32)> {
    ids.dedup_with_count().map(|(rows, id)| (key_of(id), rows as u32))
}

fn ids_in<'a>(batch: &'a RecordBatch, column: &str) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
    batch.column_by_name(column).and_then(|ids| ids.as_string_opt::<i32>()).into_iter().flatten()
}

/// Every column but the payload.
pub(crate) fn assembled_columns(table: &Table) -> SchemaRef {
    table.columns_where(|name| !Span::PAYLOAD_COLUMNS.contains(&name))
}

/// A file's name, and where its piece starts.
type Name = (String, u64, By);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Name, Arc<FileIndex>> for ByBytes {
    fn weight(&self, _: &Name, index: &Arc<FileIndex>) -> u64 {
        ENTRY_BYTES + (12 * index.keys.len() + 8 * index.sealed.len()) as u64
    }
}

/// The indexes that were lately used.
pub(crate) struct FileIndexes {
    known: Cache<Name, Arc<FileIndex>, ByBytes>,
    rows_in_a_piece: u64,
}

impl FileIndexes {
    pub(super) fn new(rows_in_a_piece: u64) -> Self {
        Self { known: Cache::with_weighter(BUDGET_BYTES, ByBytes), rows_in_a_piece }
    }

    pub(crate) fn pieces_of<'a>(&self, files: impl IntoIterator<Item = &'a Arc<DataFile>>) -> Vec<Piece> {
        files.into_iter().flat_map(|file| Piece::all_of(file, self.rows_in_a_piece)).collect()
    }

    /// Visits each piece's index, in order. Missing ones are read several at a time: after an outage thousands of small
    /// files may wait, each a request to a far store.
    pub(crate) async fn each(
        &mut self,
        table: &Table,
        by: By,
        pieces: &[Piece],
        mut visit: impl FnMut(&Piece, &FileIndex),
    ) -> Result<()> {
        let name_of = |piece: &Piece| (piece.file.name().to_owned(), piece.starts.start, by);
        let known: Vec<_> = pieces.iter().map(|piece| (piece, self.known.get(&name_of(piece)).cloned())).collect();
        let missing = known.iter().filter(|(_, index)| index.is_none());
        let reads: Vec<_> = missing.map(|(piece, _)| FileIndex::read(table, by, piece)).collect();
        let mut reads = futures::stream::iter(reads).buffered(FILES_AT_ONCE);
        for (piece, index) in known {
            if let Some(index) = index {
                visit(piece, &index);
            } else if let Some(index) = reads.try_next().await? {
                visit(piece, &index);
                self.known.insert(name_of(piece), index.into());
            }
        }
        Ok(())
    }

    /// Visits the indexes of all the files' pieces, by trace.
    pub(crate) async fn each_of(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        mut visit: impl FnMut(&FileIndex),
    ) -> Result<()> {
        self.each(table, By::Trace, &self.pieces_of(files), |_, index| visit(index)).await
    }

    /// Those of the pieces that hold any of the keys, with the keys that each holds.
    pub(crate) async fn find(
        &mut self,
        table: &Table,
        by: By,
        pieces: &[Piece],
        keys: &Keys,
    ) -> Result<Vec<(Piece, Vec<Key>)>> {
        let mut found = Vec::new();
        let note = |piece: &Piece, index: &FileIndex| {
            let held: Vec<Key> = index.find(keys).into_iter().map(|(key, _)| key).collect();
            if !held.is_empty() {
                found.push((piece.clone(), held));
            }
        };
        self.each(table, by, if keys.is_empty() { &[] } else { pieces }, note).await?;
        Ok(found)
    }

    /// The same among all the pieces of some files, by trace.
    pub(crate) async fn find_in(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        traces: &Keys,
    ) -> Result<Vec<(Piece, Vec<Key>)>> {
        self.find(table, By::Trace, &self.pieces_of(files), traces).await
    }

    pub(crate) async fn traces_in(&mut self, table: &Table, files: &[Arc<DataFile>]) -> Result<Keys> {
        let mut traces = Keys::default();
        self.each_of(table, files, |index| traces.extend(&index.keys)).await?;
        Ok(traces)
    }

    /// Forgets the indexes of the files that are gone.
    pub(crate) fn keep_only(&mut self, is_live: impl Fn(&str) -> bool) {
        self.known.retain(|(name, ..), _| is_live(name));
    }
}
