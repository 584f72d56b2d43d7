//! The keys that one file holds.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tracelake_model::{Span, TableKind};
use tracelake_store::shard::{Key, key_of};
use tracelake_store::{DataFile, Result, Table};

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

    async fn read(table: &Table, by: By, file: &DataFile) -> Result<Self> {
        let mut batches = if file.rows <= MOST_ROWS_OF_A_TINY_FILE {
            // Its rows are likely to be wanted next, and keeping them spares asking the store again.
            table.recall_and_keep(file, assembled_columns(table), None).await?
        } else {
            let is_needed = |name: &str| match by {
                By::Trace => ["trace_id", "is_sealed"].contains(&name),
                By::Response => ["trace_id", "response_id"].contains(&name),
            };
            table.recall(file, table.columns_where(is_needed), None).await?
        };
        let mut all = Vec::new();
        let mut sealed = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let traces = || ids_in(&batch, "trace_id");
            if by == By::Response {
                let counts = |trace: Option<&str>| table.kind() != TableKind::Scores || trace.is_none();
                let responses = ids_in(&batch, "response_id").zip(traces()).filter(|(_, trace)| counts(*trace));
                all.extend(responses.filter_map(|(id, _)| id).map(key_of));
                continue;
            }
            all.extend(traces().flatten().map(key_of));
            if let Some(flags) = batch.column_by_name("is_sealed").and_then(|flags| flags.as_boolean_opt()) {
                let is_sealed = |row: usize| flags.is_valid(row) && flags.value(row);
                sealed.extend(traces().enumerate().filter_map(|(row, id)| id.filter(|_| is_sealed(row))).map(key_of));
            }
        }
        all.sort_unstable();
        sealed.sort_unstable();
        let (mut keys, mut rows): (Vec<_>, Vec<_>) =
            all.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).unzip();
        keys.shrink_to_fit();
        rows.shrink_to_fit();
        Ok(Self { keys, rows, sealed })
    }
}

fn ids_in<'a>(batch: &'a RecordBatch, column: &str) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
    batch.column_by_name(column).and_then(|ids| ids.as_string_opt::<i32>()).into_iter().flatten()
}

/// Every column but the payload.
pub(crate) fn assembled_columns(table: &Table) -> SchemaRef {
    table.columns_where(|name| !Span::PAYLOAD_COLUMNS.contains(&name))
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<(String, By), Arc<FileIndex>> for ByBytes {
    fn weight(&self, _: &(String, By), index: &Arc<FileIndex>) -> u64 {
        ENTRY_BYTES + (12 * index.keys.len() + 8 * index.sealed.len()) as u64
    }
}

/// The indexes that were lately used, by their files' names.
pub(crate) struct FileIndexes(Cache<(String, By), Arc<FileIndex>, ByBytes>);

impl FileIndexes {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter(BUDGET_BYTES, ByBytes))
    }

    /// Visits each file's index, in order. Missing ones are read several at a time: after an outage thousands of small
    /// files may wait, each a request to a far store.
    pub(crate) async fn each(
        &mut self,
        table: &Table,
        by: By,
        files: &[Arc<DataFile>],
        mut visit: impl FnMut(&Arc<DataFile>, &FileIndex),
    ) -> Result<()> {
        let known: Vec<_> =
            files.iter().map(|file| (file, self.0.get(&(file.name().to_owned(), by)).cloned())).collect();
        let missing = known.iter().filter(|(_, index)| index.is_none());
        let reads: Vec<_> = missing.map(|(file, _)| FileIndex::read(table, by, file)).collect();
        let mut reads = futures::stream::iter(reads).buffered(FILES_AT_ONCE);
        for (file, index) in known {
            if let Some(index) = index {
                visit(file, &index);
            } else if let Some(index) = reads.try_next().await? {
                visit(file, &index);
                self.0.insert((file.name().into(), by), index.into());
            }
        }
        Ok(())
    }

    /// Those of the files that hold any of the keys, with the keys that each holds.
    pub(crate) async fn find(
        &mut self,
        table: &Table,
        by: By,
        files: &[Arc<DataFile>],
        keys: &Keys,
    ) -> Result<Vec<(Arc<DataFile>, Vec<Key>)>> {
        let mut found = Vec::new();
        let note = |file: &Arc<DataFile>, index: &FileIndex| {
            let held: Vec<Key> = index.find(keys).into_iter().map(|(key, _)| key).collect();
            if !held.is_empty() {
                found.push((file.clone(), held));
            }
        };
        self.each(table, by, if keys.is_empty() { &[] } else { files }, note).await?;
        Ok(found)
    }

    pub(crate) async fn traces_in(&mut self, table: &Table, files: &[Arc<DataFile>]) -> Result<Keys> {
        let mut traces = Keys::default();
        self.each(table, By::Trace, files, |_, index| traces.extend(&index.keys)).await?;
        Ok(traces)
    }

    /// Forgets the indexes of the files that are gone.
    pub(crate) fn keep_only(&mut self, is_live: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _), _| is_live(name));
    }
}
