//! What a refresher remembers of data files: which traces each holds, and the rows that it will need again.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use foldhash::HashSet;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::{Call, Row, Span, Task, Text};
use tracelake_store::Result;
use tracelake_store::{DataFile, KeyTest, Table};

use super::RefreshSettings;
use super::excerpt::{Excerpt, is_among};
use super::kept::{FileValues, Kept, file_values, has_room};

const ROWS_BUDGET_BYTES: usize = 128 << 20;
const ROWS_PER_BATCH: usize = 4096;
const ROUNDS_THAT_ROWS_STAY: u64 = 20;
const MOST_ROWS_OF_AN_EXCERPT: u64 = 128 * 1024;
const MOST_ROWS_OF_A_TINY_FILE: u64 = 1024;
const FILES_AT_ONCE: usize = 16;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A trace id's hash. Traces that share one are merely reassembled together.
pub(crate) type TraceKey = u64;
pub(crate) type TraceSet = HashSet<TraceKey>;

pub(super) fn key_of(trace_id: &str) -> TraceKey {
    xxhash_rust::xxh3::xxh3_64(trace_id.as_bytes())
}

/// A row that belongs to a trace.
pub(crate) trait Traced: Row {
    fn trace_id(&self) -> &Text;

    fn key(&self) -> TraceKey {
        key_of(self.trace_id())
    }
}

impl Traced for Span {
    fn trace_id(&self) -> &Text {
        &self.trace_id
    }
}

impl Traced for Task {
    fn trace_id(&self) -> &Text {
        &self.trace_id
    }
}

impl Traced for Call {
    fn trace_id(&self) -> &Text {
        &self.trace_id
    }
}

/// The key of each row.
pub(super) fn keys_in(batch: &RecordBatch) -> impl Iterator<Item = TraceKey> {
    let ids = batch.column_by_name("trace_id").and_then(|ids| ids.as_string_opt::<i32>());
    ids.into_iter().flatten().map(|id| key_of(id.unwrap_or_default()))
}

pub(super) fn trace_test(passes: impl Fn(TraceKey) -> bool + Send + Sync + 'static) -> KeyTest {
    KeyTest { column: "trace_id", passes: Arc::new(move |trace_id| passes(key_of(trace_id))) }
}

/// The traces in one file, in order, with their numbers of rows.
pub(crate) struct FileIndex {
    pub(crate) keys: Vec<TraceKey>,
    rows: Vec<u32>,
    /// For each key, whether its task is sealed; empty if none is.
    sealed: Vec<bool>,
}

impl FileIndex {
    /// The rows that have a trace id.
    pub(super) fn row_count(&self) -> u64 {
        self.rows.iter().map(|rows| u64::from(*rows)).sum()
    }

    pub(super) fn has_sealed(&self) -> bool {
        !self.sealed.is_empty()
    }

    pub(super) fn sealed_among(&self, traces: &TraceSet) -> Vec<TraceKey> {
        let found = if self.has_sealed() { self.find(traces) } else { Vec::new() };
        let is_sealed = |key: &TraceKey| self.keys.binary_search(key).is_ok_and(|position| self.sealed[position]);
        found.into_iter().map(|(key, _)| key).filter(is_sealed).collect()
    }

    pub(crate) fn find(&self, traces: &TraceSet) -> Vec<(TraceKey, u32)> {
        if traces.len() * 8 < self.keys.len() {
            traces.iter().filter_map(|key| Some((*key, self.rows[self.keys.binary_search(key).ok()?]))).collect()
        } else {
            self.keys.iter().copied().zip(self.rows.iter().copied()).filter(|(key, _)| traces.contains(key)).collect()
        }
    }
}

/// Files never change, so nothing in it can go stale.
pub struct FileCache {
    indexes: FileValues<FileIndex>,
    rows: FileValues<Excerpt>,
    most_rows_of_a_cached_file: u64,
    round: u64,
    /// Like `round`, but it counts only the rounds that used an index. An idle round says nothing of what is needed.
    index_round: u64,
    has_used_an_index: bool,
    has_overflowed: bool,
    /// No new excerpt is made for this many more rounds.
    rounds_without_room: u64,
}

/// Every column but the payload.
fn assembled_columns(table: &Table) -> SchemaRef {
    let mut fields = table.schema().fields().to_vec();
    fields.retain(|field| !Span::PAYLOAD_COLUMNS.contains(&field.name().as_str()));
    Arc::new(Schema::new(fields))
}

async fn stream_rows(table: &Table, file: &DataFile, test: Option<KeyTest>) -> Result<Batches> {
    table.scan_as(file, assembled_columns(table), test, ROWS_PER_BATCH).await
}

async fn read_rows(table: &Table, file: &DataFile) -> Result<Vec<RecordBatch>> {
    stream_rows(table, file, None).await?.try_collect().await
}

/// A tiny file's rows come too, which spares asking the store for it again.
async fn read_index(table: &Table, file: &DataFile, is_tiny: bool) -> Result<(FileIndex, Option<Vec<RecordBatch>>)> {
    let rows = if is_tiny { Some(read_rows(table, file).await?) } else { None };
    let mut batches = match rows.clone() {
        Some(rows) => futures::stream::iter(rows).map(Ok).boxed(),
        None => table.scan(file, |column| ["trace_id", "is_sealed"].contains(&column), None).await?,
    };
    let mut all_keys = Vec::new();
    let mut sealed_keys = TraceSet::default();
    while let Some(batch) = batches.try_next().await? {
        let trace_ids =
            || batch.column_by_name("trace_id").and_then(|ids| ids.as_string_opt::<i32>()).into_iter().flatten();
        let flags = batch.column_by_name("is_sealed").and_then(|flags| flags.as_boolean_opt()).into_iter().flatten();
        all_keys.extend(trace_ids().flatten().map(key_of));
        sealed_keys.extend(
            trace_ids().zip(flags).filter_map(|(id, is_sealed)| id.filter(|_| is_sealed == Some(true))).map(key_of),
        );
    }
    all_keys.sort_unstable();
    let (mut keys, mut counts): (Vec<_>, Vec<_>) =
        all_keys.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).unzip();
    keys.shrink_to_fit();
    counts.shrink_to_fit();
    let sealed = keys.iter().filter(|_| !sealed_keys.is_empty()).map(|key| sealed_keys.contains(key)).collect();
    Ok((FileIndex { keys, rows: counts, sealed }, rows))
}

impl FileCache {
    pub(crate) fn new(settings: &RefreshSettings) -> Self {
        Self {
            indexes: file_values(settings.index_bytes),
            rows: file_values(ROWS_BUDGET_BYTES),
            most_rows_of_a_cached_file: settings.most_rows_of_a_cached_file,
            round: 0,
            index_round: 0,
            has_used_an_index: false,
            has_overflowed: false,
            rounds_without_room: 0,
        }
    }

    /// Visits each file's index, in order. Missing ones are read several at a time: after an outage thousands of small
    /// files may wait, each a request to a far store.
    pub(crate) async fn each_index(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        mut visit: impl FnMut(&Arc<DataFile>, &FileIndex),
    ) -> Result<()> {
        let known: Vec<_> = files.iter().map(|file| (file, self.known_index(file))).collect();
        let missing = known.iter().filter(|(_, index)| index.is_none());
        let most_rows_if_tiny = MOST_ROWS_OF_A_TINY_FILE.min(self.most_rows_of_a_cached_file);
        let reads: Vec<_> = missing.map(|(file, _)| read_index(table, file, file.rows <= most_rows_if_tiny)).collect();
        let mut reads = futures::stream::iter(reads).buffered(FILES_AT_ONCE);
        for (file, index) in known {
            if let Some(index) = index {
                visit(file, &index);
            } else if let Some(read) = reads.try_next().await? {
                visit(file, &self.keep_index(file, read));
            }
        }
        Ok(())
    }

    /// The files whose indexes pass the test.
    pub(super) async fn files_where(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        passes: impl Fn(&DataFile, &FileIndex) -> bool,
    ) -> Result<Vec<Arc<DataFile>>> {
        let mut passed = Vec::new();
        self.each_index(table, files, |file, index| passed.extend(passes(file, index).then(|| file.clone()))).await?;
        Ok(passed)
    }

    /// The files that hold a row of any of the traces.
    pub(crate) async fn files_with(
        &mut self,
        table: &Table,
        files: &[Arc<DataFile>],
        traces: &TraceSet,
    ) -> Result<Vec<Arc<DataFile>>> {
        let files = if traces.is_empty() { &[] } else { files };
        self.files_where(table, files, |_, index| !index.find(traces).is_empty()).await
    }

    pub(crate) async fn traces_in(&mut self, table: &Table, files: &[Arc<DataFile>]) -> Result<TraceSet> {
        let mut traces = TraceSet::default();
        self.each_index(table, files, |_, index| traces.extend(&index.keys)).await?;
        Ok(traces)
    }

    fn keep_index(&mut self, file: &DataFile, (index, rows): (FileIndex, Option<Vec<RecordBatch>>)) -> Arc<FileIndex> {
        if let Some(rows) = rows {
            self.keep_rows(file, rows);
        }
        let bytes = index.keys.capacity() * 8 + index.rows.capacity() * 4 + index.sealed.capacity();
        let index = Arc::new(index);
        // Each round goes through the same files, so evicting those in use would leave it none that it wants.
        if !has_room(&self.indexes, bytes) {
            self.indexes.retain(|_, kept| kept.last_round + 1 >= self.index_round);
        }
        if has_room(&self.indexes, bytes) {
            self.indexes.insert(file.name().into(), Kept::new(index.clone(), bytes, self.index_round));
        } else if !self.has_overflowed {
            self.has_overflowed = true;
            tracing::warn!(
                "the index of traces is full, which slows every refresh; raise tasks.index_mib, or shorten tasks.revision_window"
            );
        }
        index
    }

    fn keep_rows(&mut self, file: &DataFile, batches: Vec<RecordBatch>) -> Arc<Excerpt> {
        let whole = Arc::new(Excerpt { traces: None, batches });
        self.rows.insert(file.name().into(), Kept::new(whole.clone(), whole.bytes(), self.round));
        whole
    }

    fn known_index(&mut self, file: &DataFile) -> Option<Arc<FileIndex>> {
        self.has_used_an_index = true;
        Some(self.indexes.get_mut(file.name())?.use_in(self.index_round))
    }

    fn known_rows(&mut self, file: &DataFile) -> Option<Arc<Excerpt>> {
        Some(self.rows.get_mut(file.name())?.use_in(self.round))
    }

    /// Streams the rows that pass the test, without the payload columns.
    pub(super) async fn scan(&mut self, table: &Table, file: &DataFile, test: Option<KeyTest>) -> Result<Batches> {
        if file.rows > self.most_rows_of_a_cached_file {
            return stream_rows(table, file, test).await;
        }
        let whole = match self.known_rows(file).filter(|kept| kept.traces.is_none()) {
            Some(whole) => whole,
            None => self.keep_rows(file, read_rows(table, file).await?),
        };
        Ok(whole.stream(test))
    }

    /// Streams the `wanted` traces' rows. A running task is assembled again with each span that it gets, so of a large
    /// file it keeps the rows of those that are `running`.
    pub(super) async fn scan_traces(
        &mut self,
        table: &Table,
        file: &DataFile,
        wanted: &Arc<TraceSet>,
        running: &TraceSet,
    ) -> Result<Batches> {
        let is_large = file.rows > self.most_rows_of_a_cached_file;
        if let Some(index) = self.known_index(file).filter(|_| is_large && !running.is_empty())
            && let wanted_here = index.find(wanted)
            && wanted_here.iter().any(|(key, _)| running.contains(key))
            && let Some(excerpt) = self.excerpt(table, file, &index.find(running)).await?
        {
            let at_hand = excerpt.stream(Some(is_among(wanted)));
            let others: TraceSet =
                wanted_here.iter().map(|(key, _)| *key).filter(|key| !excerpt.covers(*key)).collect();
            return Ok(match others.is_empty() {
                true => at_hand,
                false => at_hand.chain(stream_rows(table, file, Some(is_among(&others.into()))).await?).boxed(),
            });
        }
        self.scan(table, file, Some(is_among(wanted))).await
    }

    /// One that covers these traces, which come with their numbers of rows. `None` if there is no room for it.
    async fn excerpt(
        &mut self,
        table: &Table,
        file: &DataFile,
        traces: &[(TraceKey, u32)],
    ) -> Result<Option<Arc<Excerpt>>> {
        let kept = self.known_rows(file).filter(|kept| traces.iter().all(|(key, _)| kept.covers(*key)));
        let is_mostly_needed =
            |kept: &Arc<Excerpt>| kept.traces.as_ref().is_some_and(|all| all.len() <= 2 * traces.len());
        let rows: u64 = traces.iter().map(|(_, rows)| u64::from(*rows)).sum();
        let may_fit = self.rounds_without_room == 0 && rows <= MOST_ROWS_OF_AN_EXCERPT;
        if kept.as_ref().map_or(!may_fit, is_mostly_needed) {
            return Ok(kept);
        }
        let traces = Arc::new(traces.iter().map(|(key, _)| *key).collect());
        let batches = match kept {
            Some(kept) => kept.stream(Some(is_among(&traces))),
            None => stream_rows(table, file, Some(is_among(&traces))).await?,
        };
        let excerpt = Arc::new(Excerpt { batches: batches.try_collect().await?, traces: Some(traces) });
        // Each round goes through the same files, so one that evicted another would be gone before its next use.
        self.rows.remove(file.name());
        if has_room(&self.rows, excerpt.bytes()) {
            self.rows.insert(file.name().into(), Kept::new(excerpt.clone(), excerpt.bytes(), self.round));
        } else {
            self.rounds_without_room = ROUNDS_THAT_ROWS_STAY;
        }
        Ok(Some(excerpt))
    }

    /// Begins a round: forgets the files that no table has any more, and the rows that no recent round has needed.
    pub(super) fn keep_only<'a>(&mut self, live: impl Iterator<Item = &'a Arc<DataFile>>) {
        let live: HashSet<&str> = live.map(|file| file.name()).collect();
        self.round += 1;
        if self.has_used_an_index {
            self.index_round += 1;
            self.has_used_an_index = false;
        }
        self.rounds_without_room = self.rounds_without_room.saturating_sub(1);
        self.indexes.retain(|name, _| live.contains(name.as_str()));
        self.rows
            .retain(|name, kept| live.contains(name.as_str()) && kept.last_round + ROUNDS_THAT_ROWS_STAY >= self.round);
    }
}
