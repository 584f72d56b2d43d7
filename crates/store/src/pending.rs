//! Revised rows that wait to be folded into large files. Queries lay them over the table.
//!
//! A marker names the pending file, so it changes in the same commit as the table. The name holds that commit's
//! version, so once the table has reached it, a file that is not in use never will be.

use arrow::array::RecordBatch;
use object_store::{ObjectStoreExt, PutMode};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tracelake_model::{Row, Time};

use crate::error::Result;
use crate::lake::Lake;
use crate::marker::Marker;
use crate::objects::{delete_all, list};
use crate::table::{Snapshot, Table, conformed};

/// These set apart the files of two writers that try for the same version.
const RANDOM_BITS: u32 = 24;

pub fn has_pending(snapshot: &Snapshot) -> bool {
    pending_id(snapshot).is_some()
}

fn pending_id(snapshot: &Snapshot) -> Option<i64> {
    snapshot.marker(&Marker::Pending).filter(|id| *id != 0)
}

fn folder(snapshot: &Snapshot) -> String {
    format!("pending/{}", snapshot.kind)
}

/// The rows that replace all the rows of their traces in the snapshot's files.
pub async fn pending_rows(lake: &Lake, snapshot: &Snapshot) -> Result<Vec<RecordBatch>> {
    let Some(id) = pending_id(snapshot) else { return Ok(Vec::new()) };
    let bytes = lake.notes.store.get(&format!("{}/{id}.parquet", folder(snapshot)).into()).await?.bytes().await?;
    let (schema, _) = snapshot.kind.shape();
    let mut batches = Vec::new();
    for batch in ParquetRecordBatchReader::try_new(bytes, 8192)? {
        batches.push(conformed(&batch?, &schema)?);
    }
    Ok(batches)
}

pub async fn read_pending<R: Row>(lake: &Lake, snapshot: &Snapshot) -> Result<Vec<R>> {
    let mut rows = Vec::new();
    for batch in pending_rows(lake, snapshot).await? {
        rows.extend(R::from_batch(&batch)?);
    }
    Ok(rows)
}

/// Gives the value of [`Marker::Pending`] for the commit after `snapshot`.
pub async fn write_pending(lake: &Lake, table: &Table, snapshot: &Snapshot, rows: RecordBatch) -> Result<i64> {
    let random = uuid::Uuid::new_v4().as_u64_pair().1 as i64 & ((1 << RANDOM_BITS) - 1);
    let id = (snapshot.version + 1) << RANDOM_BITS | random;
    let name = format!("{}/{id}.parquet", folder(snapshot)).into();
    lake.notes.store.put_opts(&name, table.encode(rows)?.into(), PutMode::Create.into()).await?;
    Ok(id)
}

pub(crate) async fn delete_unused(lake: &Lake, cutoff: Time) -> Result<u64> {
    let mut unused = Vec::new();
    for table in lake.tables().into_iter().filter(|table| table.kind().is_derived()) {
        let snapshot = table.snapshot().await?;
        for note in list(&lake.notes.store, &folder(&snapshot)).await? {
            let id = note.location.filename().and_then(|name| name.strip_suffix(".parquet")?.parse::<i64>().ok());
            let is_past = id.is_some_and(|id| id >> RANDOM_BITS <= snapshot.version) && id != pending_id(&snapshot);
            if is_past && Time::from(note.last_modified) <= cutoff {
                unused.push(note.location);
            }
        }
    }
    delete_all(&lake.notes.store, unused).await
}
