//! Replaces some traces' rows in `tasks` or `calls`.
//!
//! A small file is rewritten at once. Rewriting a large one for a late score would be most of the work, so such rows
//! are left pending until a sweep folds them in.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use futures::TryStreamExt;
use tracelake_model::{Call, Task};
use tracelake_store::pending::{has_pending, read_pending, write_pending};
use tracelake_store::{Change, DataFile, FileWriter, Lake, Marker, Snapshot, Table};

use super::cache::{FileCache, FileIndex, TraceSet, Traced, keys_in, trace_test};
use crate::error::Result;

/// Every round holds them, at about a kilobyte each. More force a sweep.
const MOST_PENDING_ROWS: usize = 20_000;

/// Sweeps without deriving anything, so under whatever rules. Another process may leave new pending rows at once.
pub(crate) async fn fold_pending(lake: &Lake, cache: &mut FileCache) -> Result<()> {
    fold::<Call>(lake, cache, &lake.calls).await?;
    fold::<Task>(lake, cache, &lake.tasks).await
}

async fn fold<R: Traced>(lake: &Lake, cache: &mut FileCache, table: &Table) -> Result<()> {
    let snapshot = table.snapshot().await?;
    if has_pending(&snapshot) {
        let settled: Vec<_> = snapshot.files().iter().filter(|file| !file.holds_running).cloned().collect();
        let pending = read_pending::<R>(lake, &snapshot).await?;
        let revision = Revision::begin(cache, table, &settled, pending, Arc::default(), 0).await?;
        let change = revision.finish(lake, cache, &snapshot, &settled, true).await?;
        // Every caller looks again at whether rows are pending.
        let _ = table.commit_after(&snapshot, &change).await?;
    }
    Ok(())
}

pub(super) struct Revision<R> {
    table: Table,
    writer: FileWriter,
    replaced: Arc<TraceSet>,
    small_files: Vec<Arc<DataFile>>,
    /// The replaced traces that are in large files and have no new rows yet; `None` if nothing is to be put off.
    awaited: Option<TraceSet>,
    pending: Vec<R>,
    has_changed_pending: bool,
}

impl<R: Traced> Revision<R> {
    /// `pending` is the table's pending rows so far.
    pub(super) async fn begin(
        cache: &mut FileCache,
        table: &Table,
        files: &[Arc<DataFile>],
        mut pending: Vec<R>,
        replaced: Arc<TraceSet>,
        most_rows_rewritten_at_once: u64,
    ) -> Result<Self> {
        let mut awaited: TraceSet =
            pending.extract_if(.., |row| replaced.contains(&row.key())).map(|row| row.key()).collect();
        let mut small_files = Vec::new();
        let sort = |file: &Arc<DataFile>, index: &FileIndex| {
            let found = index.find(&replaced);
            if file.rows > most_rows_rewritten_at_once {
                awaited.extend(found.iter().map(|(key, _)| key));
            } else if !found.is_empty() {
                small_files.push(file.clone());
            }
        };
        cache.each_index(table, if replaced.is_empty() { &[] } else { files }, sort).await?;
        Ok(Self {
            table: table.clone(),
            writer: FileWriter::new(table),
            replaced,
            small_files,
            has_changed_pending: !awaited.is_empty(),
            awaited: (awaited.len() + pending.len() <= MOST_PENDING_ROWS).then_some(awaited),
            pending,
        })
    }

    /// Takes all the new rows of some traces.
    pub(super) async fn add(&mut self, rows: RecordBatch) -> Result<()> {
        let Some(awaited) = self.awaited.as_mut().filter(|awaited| !awaited.is_empty()) else {
            return Ok(self.writer.push(rows).await?);
        };
        let is_awaited: BooleanArray = keys_in(&rows).map(|key| Some(awaited.contains(&key))).collect();
        for row in R::from_batch(&filter_record_batch(&rows, &is_awaited)?)? {
            awaited.remove(&row.key());
            self.pending.push(row);
        }
        self.awaited.take_if(|_| self.pending.len() > MOST_PENDING_ROWS);
        Ok(self.writer.push(filter_record_batch(&rows, &not(&is_awaited)?)?).await?)
    }

    /// `settled` is every file that could hold a row that a pending one replaces.
    pub(super) async fn finish(
        mut self,
        lake: &Lake,
        cache: &mut FileCache,
        snapshot: &Snapshot,
        settled: &[Arc<DataFile>],
        sweep: bool,
    ) -> Result<Change> {
        let mut change = Change::default();
        // The overlay can only hide a trace's old rows behind new ones, so a trace left with none forces a sweep.
        let must_sweep = self.awaited.as_ref().is_none_or(|awaited| !awaited.is_empty());
        let mut obsolete = self.replaced.clone();
        if must_sweep || (sweep && !self.pending.is_empty()) {
            Arc::make_mut(&mut obsolete).extend(self.pending.iter().map(Traced::key));
            self.writer.push(R::to_batch(&self.pending)).await?;
            change.markers.push((Marker::Pending, 0));
            change.removed = cache.files_with(&self.table, settled, &obsolete).await?;
        } else {
            change.removed = self.small_files;
            if self.has_changed_pending {
                let id = write_pending(lake, &self.table, snapshot, R::to_batch(&self.pending)).await?;
                change.markers.push((Marker::Pending, id));
            }
        }
        let survives = trace_test(move |key| !obsolete.contains(&key));
        for file in &change.removed {
            let mut batches = self.table.scan_whole(file, Some(survives.clone())).await?;
            while let Some(batch) = batches.try_next().await? {
                self.writer.push(batch).await?;
            }
        }
        change.added = self.writer.finish().await?;
        Ok(change)
    }
}
