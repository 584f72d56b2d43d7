//! Replaces some traces' rows in `tasks` or `calls`.
//!
//! A small file is rewritten at once. Rewriting a large one for a late score would be most of the work, so such rows
//! wait in a pending file that queries lay over the table, until a sweep folds them in. A `txn` names the pending
//! file, so it changes in the same commit as the table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tracelake_model::{Call, Row, Task};

use super::RefreshSettings;
use super::cache::{FileCache, TraceKey, TraceSet, key_of, trace_test};
use crate::error::Result;
use crate::table::{Change, RowWriter};
use crate::{DataFile, Lake, Snapshot, Table};

pub(crate) const PENDING_FOLDER: &str = "pending";
pub(super) const PENDING_MARKER: &str = "tracelake/pending";
const MOST_PENDING_TRACES: usize = 20_000;

pub(super) trait Derived: Row {
    fn key(&self) -> TraceKey;
}

impl Derived for Task {
    fn key(&self) -> TraceKey {
        key_of(&self.trace_id)
    }
}

impl Derived for Call {
    fn key(&self) -> TraceKey {
        key_of(&self.trace_id)
    }
}

impl Lake {
    /// Rows of `tasks` or `calls` that replace all the rows of their traces in the snapshot's files.
    pub async fn pending_rows(&self, snapshot: &Snapshot) -> Result<Vec<RecordBatch>> {
        let Some(name) = pending_note(snapshot).await? else { return Ok(Vec::new()) };
        let bytes = self.notes.get(&name.into()).await?.bytes().await?;
        Ok(ParquetRecordBatchReader::try_new(bytes, 8192)?.collect::<std::result::Result<_, _>>()?)
    }
}

pub(crate) async fn pending_note(snapshot: &Snapshot) -> Result<Option<String>> {
    Ok(snapshot.marker(PENDING_MARKER).await?.filter(|id| *id != 0).map(pending_name))
}

fn pending_name(id: i64) -> String {
    format!("{PENDING_FOLDER}/{id}.parquet")
}

pub(super) async fn read_pending<R: Row>(lake: &Lake, snapshot: &Snapshot) -> Result<Vec<R>> {
    let mut rows = Vec::new();
    for batch in lake.pending_rows(snapshot).await? {
        rows.extend(R::from_batch(&batch)?);
    }
    Ok(rows)
}

pub(super) struct Revision<R> {
    table: Table,
    writer: RowWriter<R>,
    replaced: Arc<TraceSet>,
    small_files: Vec<Arc<DataFile>>,
    /// The replaced traces that are in large files and have no new rows yet; `None` if nothing is to be put off.
    awaited: Option<TraceSet>,
    pending: Vec<R>,
    has_changed_pending: bool,
}

impl<R: Derived> Revision<R> {
    /// `pending` is the table's pending rows so far.
    pub(super) async fn begin(
        cache: &mut FileCache,
        table: &Table,
        files: &[Arc<DataFile>],
        mut pending: Vec<R>,
        replaced: Arc<TraceSet>,
        settings: &RefreshSettings,
    ) -> Result<Self> {
        let mut awaited: TraceSet =
            pending.extract_if(.., |row| replaced.contains(&row.key())).map(|row| row.key()).collect();
        let mut small_files = Vec::new();
        for file in files.iter().filter(|_| !replaced.is_empty()) {
            let found = cache.index(table, file).await?.find(&replaced);
            if file.rows > settings.most_rows_rewritten_at_once {
                awaited.extend(found.iter().map(|(key, _)| key));
            } else if !found.is_empty() {
                small_files.push(file.clone());
            }
        }
        Ok(Self {
            table: table.clone(),
            writer: RowWriter::new(table),
            replaced,
            small_files,
            has_changed_pending: !awaited.is_empty(),
            awaited: (awaited.len() + pending.len() <= MOST_PENDING_TRACES).then_some(awaited),
            pending,
        })
    }

    /// Takes all the new rows of one trace.
    pub(super) async fn add(&mut self, rows: Vec<R>) -> Result<()> {
        let is_awaited =
            rows.first().zip(self.awaited.as_mut()).is_some_and(|(row, awaited)| awaited.remove(&row.key()));
        if is_awaited {
            self.pending.extend(rows);
            Ok(())
        } else {
            self.writer.extend(rows).await
        }
    }

    /// `settled` is every file that could hold a row that a pending one replaces.
    pub(super) async fn finish(
        mut self,
        lake: &Lake,
        cache: &mut FileCache,
        settled: &[Arc<DataFile>],
        sweep: bool,
    ) -> Result<Change> {
        let mut change = Change::default();
        // The overlay can only hide a trace's old rows behind new ones, so a trace left with none forces a sweep.
        let must_sweep = self.awaited.as_ref().is_none_or(|awaited| !awaited.is_empty());
        let mut obsolete = self.replaced.clone();
        if must_sweep || (sweep && !self.pending.is_empty()) {
            Arc::make_mut(&mut obsolete).extend(self.pending.iter().map(Derived::key));
            self.writer.extend(std::mem::take(&mut self.pending)).await?;
            change.markers.push((PENDING_MARKER.into(), 0));
            for file in settled {
                if !cache.index(&self.table, file).await?.find(&obsolete).is_empty() {
                    change.removed.push(file.clone());
                }
            }
        } else {
            change.removed = self.small_files;
            if self.has_changed_pending {
                let id = (uuid::Uuid::new_v4().as_u64_pair().1 >> 2) as i64;
                let bytes = self.table.encode(&[R::to_batch(&self.pending)])?;
                lake.notes.put(&pending_name(id).into(), bytes.into()).await?;
                change.markers.push((PENDING_MARKER.into(), id));
            }
        }
        let survives = trace_test(move |key| !obsolete.contains(&key));
        for file in &change.removed {
            let mut batches = self.table.scan_whole(file, Some(survives.clone())).await?;
            while let Some(batch) = batches.try_next().await? {
                self.writer.files.push(batch).await?;
            }
        }
        change.added = self.writer.finish().await?;
        Ok(change)
    }
}
