//! A table's log: its entries, its checkpoints, and the horizon below which both are deleted.
//!
//! A deleted entry's name is free again, so a process that slept through a trim could "commit" there, or take the gap
//! for the end of the log. The horizon is raised before anything is deleted, and such a process checks it afterwards.

use arrow::array::RecordBatch;
use deltalake_core::DeltaTable;
use deltalake_core::kernel::{Add, Remove, Transaction};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Deserialize;
use tracelake_model::Time;

use super::Table;
use crate::SourceRange;
use crate::error::Result;
use crate::notes::{REQUESTS_AT_ONCE, delete_all, list, numbers_in, read_bytes, read_json};

const FOLDER: &str = "_delta_log";
const COMMITS_PER_CHECKPOINT: i64 = 100;
/// What a snapshot needs from a checkpoint.
const STATE: [&str; 3] = ["add", "txn", "metaData"];

/// A line of an entry or a row of a checkpoint. Kinds that tracelake has no use for read as empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Action {
    pub(crate) add: Option<Add>,
    pub(crate) remove: Option<Remove>,
    pub(crate) txn: Option<Transaction>,
    pub(crate) meta_data: Option<Metadata>,
    pub(crate) commit_info: Option<CommitInfo>,
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) id: String,
}

#[derive(Deserialize)]
pub(crate) struct CommitInfo {
    #[serde(default)]
    pub(crate) offsets: Vec<SourceRange>,
}

/// An entry or a checkpoint, as the store lists it.
pub(crate) struct LogObject {
    pub(crate) version: i64,
    pub(crate) is_entry: bool,
    pub(crate) written_at: Time,
    path: Path,
}

#[derive(Default, Deserialize)]
struct LastCheckpoint {
    version: i64,
    parts: Option<u32>,
}

pub(super) fn entry_path(version: i64) -> String {
    format!("{FOLDER}/{version:020}.json")
}

fn parse(lines: &[u8]) -> Result<Vec<Action>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<serde_json::Result<_>>()?)
}

impl Table {
    /// `None` if there is no such entry.
    pub(crate) async fn entry(&self, version: i64) -> Result<Option<Vec<Action>>> {
        read_bytes(&self.0.store, &entry_path(version)).await?.map(|lines| parse(&lines)).transpose()
    }

    /// Reads ahead, and gives each version in turn.
    pub(crate) fn entries(
        &self,
        versions: std::ops::RangeInclusive<i64>,
    ) -> BoxStream<'static, Result<(i64, Option<Vec<Action>>)>> {
        let table = self.clone();
        let read = move |version| {
            let table = table.clone();
            async move { Ok((version, table.entry(version).await?)) }
        };
        futures::stream::iter(versions).map(read).buffered(REQUESTS_AT_ONCE).boxed()
    }

    /// The files that these entries took out of the table.
    pub(crate) async fn removed_by(&self, versions: std::ops::RangeInclusive<i64>) -> Result<Vec<String>> {
        let paths = |(_, entry): (i64, Option<Vec<Action>>)| {
            entry.into_iter().flatten().filter_map(|action| Some(action.remove?.path)).collect::<Vec<_>>()
        };
        self.entries(versions).map_ok(paths).try_concat().await
    }

    /// By version.
    pub(crate) async fn log_objects(&self) -> Result<Vec<LogObject>> {
        let describe = |object: object_store::ObjectMeta| {
            let (version, kind) = object.location.filename()?.split_once('.')?;
            let (version, is_entry) = (version.parse().ok()?, kind == "json");
            let is_known = is_entry || kind == "checkpoint.parquet";
            is_known.then(|| LogObject {
                version,
                is_entry,
                written_at: object.last_modified.into(),
                path: object.location,
            })
        };
        let mut objects: Vec<_> = list(&self.0.store, FOLDER).await?.into_iter().filter_map(describe).collect();
        objects.sort_by_key(|object| object.version);
        Ok(objects)
    }

    /// The oldest version that is kept. Unless it is 0, it has a checkpoint.
    pub(crate) async fn horizon(&self) -> Result<i64> {
        Ok(numbers_in(&self.0.notes, &self.horizon_folder()).await?.into_iter().max().unwrap_or(0))
    }

    fn horizon_folder(&self) -> String {
        format!("horizon/{}", self.0.name)
    }

    async fn last_checkpoint(&self) -> Result<LastCheckpoint> {
        Ok(read_json(&self.0.store, &format!("{FOLDER}/_last_checkpoint")).await?.unwrap_or_default())
    }

    /// The newest checkpoint, else the first entry. `None` if it is gone.
    pub(super) async fn newest_state(&self) -> Result<Option<(i64, Vec<Action>)>> {
        let (horizon, last) = futures::try_join!(self.horizon(), self.last_checkpoint())?;
        let (version, parts) = if last.version >= horizon { (last.version, last.parts) } else { (horizon, None) };
        Ok(self.state_at(version, parts).await?.map(|actions| (version, actions)))
    }

    /// The actions that make up the table at a version that has a checkpoint, or at 0.
    pub(crate) async fn state_at(&self, version: i64, parts: Option<u32>) -> Result<Option<Vec<Action>>> {
        if version == 0 {
            return self.entry(0).await;
        }
        let mut actions = Vec::new();
        for part in 1..=parts.unwrap_or(1) {
            let part =
                parts.filter(|parts| *parts > 1).map_or_else(String::new, |parts| format!(".{part:010}.{parts:010}"));
            let name = format!("{FOLDER}/{version:020}.checkpoint{part}.parquet");
            let Some(bytes) = read_bytes(&self.0.store, &name).await? else { return Ok(None) };
            let reader = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
            let columns = ProjectionMask::columns(reader.parquet_schema(), STATE);
            for batch in reader.with_projection(columns).build()? {
                actions.extend(as_actions(&batch?)?);
            }
        }
        Ok(Some(actions))
    }

    pub(crate) async fn checkpoint_if_due(&self) -> Result<()> {
        if self.snapshot().await?.version - self.last_checkpoint().await?.version >= COMMITS_PER_CHECKPOINT {
            let mut delta = DeltaTable::new(self.0.log.clone());
            delta.load().await?;
            deltalake_core::checkpoints::create_checkpoint(&delta, None).await?;
        }
        Ok(())
    }

    /// Deletes what lies before the newest sound checkpoint that is not after `version`. Gives how much that was.
    pub(crate) async fn trim_log(&self, objects: Vec<LogObject>, version: i64) -> Result<u64> {
        let (folder, checkpoint) =
            (self.horizon_folder(), objects.iter().rfind(|object| !object.is_entry && object.version <= version));
        let earlier = numbers_in(&self.0.notes, &folder).await?;
        let mut horizon = earlier.iter().copied().max().unwrap_or(0);
        if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.version > horizon)
            && self.state_at(checkpoint.version, None).await?.is_some()
        {
            horizon = checkpoint.version;
            self.0.notes.put(&format!("{folder}/{horizon}").into(), "null".into()).await?;
        }
        // A listing may miss a note that is created while it runs, so the one before stays too.
        let passed = earlier.iter().filter(|number| earlier.iter().any(|later| number < &later && *later < horizon));
        delete_all(&self.0.notes, passed.map(|earlier| format!("{folder}/{earlier}").into()).collect()).await?;
        let trimmed = objects.into_iter().filter(|object| object.version < horizon).map(|object| object.path);
        delete_all(&self.0.store, trimmed.collect()).await
    }
}

/// A checkpoint's rows have the shape of an entry's lines.
fn as_actions(batch: &RecordBatch) -> Result<Vec<Action>> {
    let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
    lines.write(batch)?;
    parse(&lines.into_inner())
}
