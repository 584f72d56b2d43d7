//! Revised rows that wait to be folded into large files. Queries lay them over the table.
//!
//! A marker for each shard names its pending file, so that changes in the same commit as the table. The name holds that
//! commit's version, so once the table has reached it, a file that is not in use never will be.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use object_store::{ObjectStoreExt, PutMode};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};
use tracelake_model::Time;

use super::memory::in_fewer_batches;
use super::{DataFile, Snapshot, Table, conformed};
use crate::error::Result;
use crate::marker::Marker;
use crate::objects::{delete_all, list};
use crate::shard::{Shard, Shards, rows_where};

/// These set apart the files of two writers that try for the same version.
const RANDOM_BITS: u32 = 24;
/// In the file's footer.
const REACH_KEY: &str = "tracelake.reach";
const ROWS_PER_BATCH: usize = 8192;

/// All the pending rows that some shards are to have after a commit.
pub struct Pending {
    pub shards: Shards,
    pub rows: Vec<RecordBatch>,
    pub reach: Reach,
}

/// The ranges of times of the files that hold the rows which pending ones replace. However those files are merged or
/// rewritten, such a row stays in a file that reaches into one of the ranges. The default is every file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reach(Option<Vec<(Time, Time)>>);

impl Reach {
    pub fn of<'a>(holders: impl IntoIterator<Item = &'a DataFile>) -> Self {
        Self(holders.into_iter().map(|file| file.times).collect())
    }

    pub fn includes(&self, file: &DataFile) -> bool {
        let overlaps = |(first, last): &(Time, Time)| file.may_hold(Some(*first), Some(Time(last.0.saturating_add(1))));
        self.0.as_ref().is_none_or(|ranges| ranges.iter().any(overlaps))
    }
}

/// What one pending file holds.
#[derive(Clone)]
pub(super) struct Contents {
    rows: Vec<RecordBatch>,
    reach: Reach,
}

impl Snapshot {
    pub fn has_pending(&self, shards: Shards) -> bool {
        !self.pending_ids(shards).is_empty()
    }

    fn pending_id(&self, shard: Shard) -> Option<i64> {
        self.marker(&Marker::Pending(shard)).filter(|id| *id != 0)
    }

    fn pending_ids(&self, shards: Shards) -> BTreeSet<i64> {
        shards.iter().filter_map(|shard| self.pending_id(shard)).collect()
    }
}

impl Table {
    /// The rows that replace all the rows of their traces in the snapshot's files. Those of a shard come oldest first.
    pub async fn pending_rows(&self, snapshot: &Snapshot, shards: Shards) -> Result<Vec<RecordBatch>> {
        let in_use = snapshot.pending_ids(Shards::ALL);
        self.0.pending.lock().retain(|id, _| in_use.contains(id));
        let mut rows = Vec::new();
        for id in snapshot.pending_ids(shards) {
            // A file may also have the rows of shards that have moved on to another.
            let current = shards.those_where(|shard| snapshot.pending_id(shard) == Some(id));
            for batch in self.read_pending(id).await?.rows {
                rows.push(if current == Shards::ALL { batch } else { rows_where(&batch, |key| current.holds(key))? });
            }
        }
        rows.retain(|batch| batch.num_rows() > 0);
        Ok(rows)
    }

    /// The files in which pending rows may replace some.
    pub async fn pending_reach(&self, snapshot: &Snapshot) -> Result<Reach> {
        let mut ranges = Vec::new();
        for id in snapshot.pending_ids(Shards::ALL) {
            ranges.push(self.read_pending(id).await?.reach.0);
        }
        Ok(Reach(ranges.into_iter().collect::<Option<Vec<_>>>().map(|ranges| ranges.concat())))
    }

    async fn read_pending(&self, id: i64) -> Result<Contents> {
        if let Some(known) = self.0.pending.lock().get(&id) {
            return Ok(known.clone());
        }
        let bytes = self.log().notes.store.get(&self.pending_name(id).into()).await?.bytes().await?;
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
        let mut notes = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let reach = notes.find(|note| note.key == REACH_KEY).and_then(|note| note.value.as_deref());
        let mut contents =
            Contents { reach: reach.map(serde_json::from_str).transpose()?.unwrap_or_default(), rows: Vec::new() };
        for batch in reader.with_batch_size(ROWS_PER_BATCH).build()? {
            contents.rows.push(conformed(&batch?, &self.schema())?);
        }
        self.0.pending.lock().insert(id, contents.clone());
        Ok(contents)
    }

    /// Gives the markers for the commit of that version.
    pub(super) async fn write_pending(&self, version: i64, pending: &Pending) -> Result<Vec<(Marker, i64)>> {
        let mut id = 0;
        if pending.rows.iter().any(|batch| batch.num_rows() > 0) {
            let random = uuid::Uuid::new_v4().as_u64_pair().1 as i64 & ((1 << RANDOM_BITS) - 1);
            id = version << RANDOM_BITS | random;
            let rows = in_fewer_batches(pending.rows.clone())?;
            let name = self.pending_name(id).into();
            let reach = KeyValue::new(REACH_KEY.into(), serde_json::to_string(&pending.reach)?);
            self.log().notes.store.put_opts(&name, self.encode(&rows, reach)?.into(), PutMode::Create.into()).await?;
            self.0.pending.lock().insert(id, Contents { rows, reach: pending.reach.clone() });
        }
        Ok(pending.shards.iter().map(|shard| (Marker::Pending(shard), id)).collect())
    }

    pub(crate) async fn delete_unused_pending(&self, cutoff: Time) -> Result<u64> {
        let store = &self.log().notes.store;
        let snapshot = self.snapshot().await?;
        let in_use = snapshot.pending_ids(Shards::ALL);
        let mut unused = Vec::new();
        for note in list(store, &self.pending_folder()).await? {
            let id = note.location.filename().and_then(|name| name.strip_suffix(".parquet")?.parse::<i64>().ok());
            let is_past = id.is_some_and(|id| id >> RANDOM_BITS <= snapshot.version && !in_use.contains(&id));
            if is_past && Time::from(note.last_modified) <= cutoff {
                unused.push(note.location);
            }
        }
        delete_all(store, unused).await
    }

    fn pending_folder(&self) -> String {
        format!("pending/{}", self.kind())
    }

    fn pending_name(&self, id: i64) -> String {
        format!("{}/{id}.parquet", self.pending_folder())
    }
}
