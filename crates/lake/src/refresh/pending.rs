//! Revised rows that wait to be folded into large files. Queries lay them over the table.
//!
//! A `txn` names the pending file, so it changes in the same commit as the table. The name holds that commit's
//! version, so once the table has reached it, a file that is not in use never will be.

use arrow::array::RecordBatch;
use object_store::{ObjectStoreExt, PutMode};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tracelake_model::{Row, Time};

use crate::error::Result;
use crate::notes::{delete_all, list};
use crate::{Lake, Snapshot, Table};

pub(super) const PENDING_MARKER: &str = "tracelake/pending";
/// Set apart the files of two refreshers that try for the same version.
const RANDOM_BITS: u32 = 24;

pub(crate) fn has_pending(snapshot: &Snapshot) -> bool {
    pending_id(snapshot).is_some()
}

fn pending_id(snapshot: &Snapshot) -> Option<i64> {
    snapshot.marker(PENDING_MARKER).filter(|id| *id != 0)
}

fn folder(snapshot: &Snapshot) -> String {
    format!("pending/{}", snapshot.table_name)
}

impl Lake {
    /// Rows of `tasks` or `calls` that replace all the rows of their traces in the snapshot's files.
    pub async fn pending_rows(&self, snapshot: &Snapshot) -> Result<Vec<RecordBatch>> {
        let Some(id) = pending_id(snapshot) else { return Ok(Vec::new()) };
        let bytes = self.notes.get(&format!("{}/{id}.parquet", folder(snapshot)).into()).await?.bytes().await?;
        Ok(ParquetRecordBatchReader::try_new(bytes, 8192)?.collect::<std::result::Result<_, _>>()?)
    }

    pub(crate) async fn read_pending<R: Row>(&self, snapshot: &Snapshot) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        for batch in self.pending_rows(snapshot).await? {
            rows.extend(R::from_batch(&batch)?);
        }
        Ok(rows)
    }

    /// Gives the marker for the commit after `snapshot`.
    pub(super) async fn write_pending(&self, table: &Table, snapshot: &Snapshot, rows: RecordBatch) -> Result<i64> {
        let random = uuid::Uuid::new_v4().as_u64_pair().1 as i64 & ((1 << RANDOM_BITS) - 1);
        let id = (snapshot.version + 1) << RANDOM_BITS | random;
        let name = format!("{}/{id}.parquet", folder(snapshot)).into();
        self.notes.put_opts(&name, table.encode(rows)?.into(), PutMode::Create.into()).await?;
        Ok(id)
    }

    pub(crate) async fn delete_old_pending(&self, cutoff: Time) -> Result<u64> {
        let mut unused = Vec::new();
        for table in [&self.tasks, &self.calls] {
            let snapshot = table.snapshot().await?;
            for note in list(&self.notes, &folder(&snapshot)).await? {
                let id = note.location.filename().and_then(|name| name.strip_suffix(".parquet")?.parse::<i64>().ok());
                let is_past = id.is_some_and(|id| id >> RANDOM_BITS <= snapshot.version) && id != pending_id(&snapshot);
                unused.extend((is_past && Time::from(note.last_modified) <= cutoff).then_some(note.location));
            }
        }
        delete_all(&self.notes, unused).await
    }
}
