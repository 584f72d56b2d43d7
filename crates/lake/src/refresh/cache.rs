//! What a refresher remembers of data files: which traces each holds, and the rows of small ones.
//!
//! Files never change, so nothing here can go stale, and all of it can be read again.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use foldhash::{HashMap, HashSet};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::Span;

use crate::error::Result;
use crate::table::KeyTest;
use crate::{DataFile, Table};

pub(super) const INDEX_BUDGET_BYTES: usize = 256 << 20;
const ROWS_BUDGET_BYTES: usize = 128 << 20;
const MOST_ROWS_OF_A_CACHED_FILE: u64 = 32 * 1024;

/// A trace id's hash. Traces that share one are merely reassembled together.
pub(super) type TraceKey = u64;
pub(super) type TraceSet = HashSet<TraceKey>;

pub(super) fn key_of(trace_id: &str) -> TraceKey {
    xxhash_rust::xxh3::xxh3_64(trace_id.as_bytes())
}

pub(super) fn trace_test(passes: impl Fn(TraceKey) -> bool + Send + Sync + 'static) -> KeyTest {
    KeyTest { column: "trace_id", passes: Arc::new(move |trace_id| passes(key_of(trace_id))) }
}

/// The traces in one file, in order, with their numbers of rows.
pub(super) struct FileIndex {
    pub(super) keys: Vec<TraceKey>,
    rows: Vec<u32>,
}

impl FileIndex {
    /// The rows that have a trace id.
    pub(super) fn row_count(&self) -> u64 {
        self.rows.iter().map(|rows| u64::from(*rows)).sum()
    }

    pub(super) fn find(&self, traces: &TraceSet) -> Vec<(TraceKey, u32)> {
        if traces.len() * 8 < self.keys.len() {
            traces.iter().filter_map(|key| Some((*key, self.rows[self.keys.binary_search(key).ok()?]))).collect()
        } else {
            self.keys.iter().copied().zip(self.rows.iter().copied()).filter(|(key, _)| traces.contains(key)).collect()
        }
    }
}

#[derive(Default)]
pub(super) struct FileCache {
    indexes: Shelf<Arc<FileIndex>>,
    rows: Shelf<Vec<RecordBatch>>,
}

impl FileCache {
    pub(super) async fn index(&mut self, table: &Table, file: &DataFile) -> Result<Arc<FileIndex>> {
        if let Some(index) = self.indexes.get(file) {
            return Ok(index);
        }
        let (mut all_keys, mut batches) = (Vec::new(), table.scan(file, |column| column == "trace_id", None).await?);
        while let Some(batch) = batches.try_next().await? {
            let trace_ids = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
            all_keys.extend(trace_ids.flatten().flatten().map(key_of));
        }
        all_keys.sort_unstable();
        let (keys, rows): (Vec<_>, Vec<_>) =
            all_keys.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).unzip();
        let bytes = keys.capacity() * 8 + rows.capacity() * 4;
        Ok(self.indexes.put(file, Arc::new(FileIndex { keys, rows }), bytes, INDEX_BUDGET_BYTES))
    }

    /// Streams the rows that pass the test, without the payload columns.
    pub(super) async fn scan(
        &mut self,
        table: &Table,
        file: &DataFile,
        test: KeyTest,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let is_wanted = |column: &str| !Span::PAYLOAD_COLUMNS.contains(&column);
        if file.rows > MOST_ROWS_OF_A_CACHED_FILE {
            return table.scan(file, is_wanted, Some(test)).await;
        }
        let batches = match self.rows.get(file) {
            Some(batches) => batches,
            None => {
                let batches: Vec<RecordBatch> = table.scan(file, is_wanted, None).await?.try_collect().await?;
                let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum();
                self.rows.put(file, batches, bytes, ROWS_BUDGET_BYTES)
            }
        };
        Ok(futures::stream::iter(batches)
            .map(move |batch| Ok(filter_record_batch(&batch, &test.apply(&batch))?))
            .boxed())
    }

    /// Forgets the files that no table has any more.
    pub(super) fn keep_only<'a>(&mut self, live: impl Iterator<Item = &'a Arc<DataFile>>) {
        let live: HashSet<&str> = live.map(|file| file.path.as_str()).collect();
        self.indexes.retain(|path, _| live.contains(path));
        self.rows.retain(|path, _| live.contains(path));
    }
}

/// Values by file, of which the least recently used go when they outgrow a budget.
struct Shelf<T> {
    entries: HashMap<String, Entry<T>>,
    bytes: usize,
    uses: u64,
}

struct Entry<T> {
    value: T,
    bytes: usize,
    last_use: u64,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { entries: HashMap::default(), bytes: 0, uses: 0 }
    }
}

impl<T: Clone> Shelf<T> {
    fn get(&mut self, file: &DataFile) -> Option<T> {
        self.uses += 1;
        let entry = self.entries.get_mut(&file.path)?;
        entry.last_use = self.uses;
        Some(entry.value.clone())
    }

    fn put(&mut self, file: &DataFile, value: T, bytes: usize, budget: usize) -> T {
        while self.bytes + bytes > budget
            && let Some(oldest) = self.entries.values().map(|entry| entry.last_use).min()
        {
            self.retain(|_, entry| entry.last_use != oldest);
        }
        self.bytes += bytes;
        self.entries.insert(file.path.clone(), Entry { value: value.clone(), bytes, last_use: self.uses });
        value
    }

    fn retain(&mut self, keep: impl Fn(&str, &Entry<T>) -> bool) {
        self.entries.retain(|path, entry| keep(path, entry));
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
    }
}
