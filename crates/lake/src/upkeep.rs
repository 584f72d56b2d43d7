//! Keeps tables quick to open and to query while small files and log entries arrive every second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deltalake_core::DeltaTable;
use foldhash::HashSet;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use serde::Deserialize;
use tracelake_model::Time;

use crate::error::Result;
use crate::lake::{found, read_json};
use crate::refresh::{PENDING_FOLDER, SCORES_CURSOR, SPANS_CURSOR, pending_note};
use crate::table::{Change, FULL_FILE_ROWS, FileWriter};
use crate::{DataFile, Lake, Table};

/// Files of a like size are merged this many at a time, so a row is rewritten only a few times in its life.
const MERGE_WIDTH: usize = 8;
const FULL_FILE_BYTES: u64 = 4 << 20;
const COMMITS_PER_CHECKPOINT: i64 = 100;
/// How long a replaced file stays for the queries that began before it was replaced.
const GRACE: Duration = Duration::from_secs(3600);

const DELETION_INTERVAL: Duration = Duration::from_secs(600);
const LAST_DELETION: &str = "last-deletion";

impl Lake {
    /// Merges small files, writes checkpoints and deletes replaced files, where each is due. For the lease holder.
    pub async fn tidy(&self) -> Result<()> {
        let tasks = self.tasks.snapshot().await?;
        for table in self.tables() {
            // Merging a file that the refresh has yet to read would make it read the others again.
            let newest = match table.name() {
                "spans" => tasks.marker(SPANS_CURSOR).await?,
                "scores" => tasks.marker(SCORES_CURSOR).await?,
                _ => Some(i64::MAX),
            };
            let snapshot = table.snapshot().await?;
            for files in merges(snapshot.files().iter().filter(|file| !file.is_after(newest))) {
                merge(table, files).await?;
            }
            checkpoint_if_due(table, snapshot.version).await?;
        }
        if self.read_note::<Time>(LAST_DELETION).await?.is_none_or(|last| last.plus(DELETION_INTERVAL) <= self.now()) {
            self.write_note(LAST_DELETION, &self.now()).await?;
            self.delete_replaced_files().await?;
        }
        Ok(())
    }

    async fn delete_replaced_files(&self) -> Result<()> {
        let cutoff = self.now().minus(GRACE);
        for table in self.tables() {
            if table.snapshot().await?.version < 2 {
                continue;
            }
            let delta = load(table).await?;
            let tombstones: Vec<_> = delta.snapshot()?.all_tombstones(table.log()).try_collect().await?;
            let is_old = |deleted_at: Option<i64>| deleted_at.is_some_and(|millis| Time(millis * 1000) < cutoff);
            let mut replaced: HashSet<String> = tombstones
                .iter()
                .filter(|file| is_old(file.deletion_timestamp()))
                .map(|file| file.path().into_owned())
                .collect();
            // A restore brings replaced files back.
            for file in table.snapshot().await?.files() {
                replaced.remove(&file.path);
            }
            for object in table.store().list_with_delimiter(None).await?.objects {
                if replaced.contains(object.location.as_ref()) {
                    found(table.store().delete(&object.location).await)?;
                }
            }
        }
        let in_use =
            [pending_note(&self.tasks.snapshot().await?).await?, pending_note(&self.calls.snapshot().await?).await?];
        for note in self.list_notes(PENDING_FOLDER).await? {
            if Time::from(note.last_modified) < cutoff && !in_use.contains(&Some(note.location.to_string())) {
                self.delete_note(note.location.as_ref()).await?;
            }
        }
        self.forget_old_progress().await
    }
}

fn merges<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Vec<Arc<DataFile>>> {
    let is_small = |file: &&Arc<DataFile>| {
        !file.holds_running && !file.is_full && file.rows < FULL_FILE_ROWS as u64 / 4 && file.size < FULL_FILE_BYTES
    };
    let mut by_size: BTreeMap<u32, Vec<Arc<DataFile>>> = BTreeMap::new();
    for file in files.filter(is_small) {
        by_size.entry(file.rows.max(1).ilog(MERGE_WIDTH as u64)).or_default().push(file.clone());
    }
    by_size.into_values().filter(|files| files.len() >= MERGE_WIDTH).collect()
}

async fn merge(table: &Table, files: Vec<Arc<DataFile>>) -> Result<()> {
    let mut writer = FileWriter::new(table);
    for file in &files {
        let mut batches = table.scan_whole(file, None).await?;
        while let Some(batch) = batches.try_next().await? {
            writer.push(batch).await?;
        }
    }
    let sequence = files.iter().filter_map(|file| file.sequence).max();
    let added: Vec<_> = writer.finish().await?.into_iter().map(|file| DataFile { sequence, ..file }).collect();
    table.commit_if(&Change { added, removed: files, is_compaction: true, ..Change::default() }, &[]).await.map(drop)
}

async fn checkpoint_if_due(table: &Table, version: i64) -> Result<()> {
    #[derive(Deserialize)]
    struct LastCheckpoint {
        version: i64,
    }
    let last: Option<LastCheckpoint> = read_json(table.store(), "_delta_log/_last_checkpoint").await?;
    if version - last.map_or(0, |last| last.version) >= COMMITS_PER_CHECKPOINT {
        deltalake_core::checkpoints::create_checkpoint(&load(table).await?, None).await?;
    }
    Ok(())
}

async fn load(table: &Table) -> Result<DeltaTable> {
    let mut delta = DeltaTable::new(table.log().clone());
    delta.load().await?;
    Ok(delta)
}
