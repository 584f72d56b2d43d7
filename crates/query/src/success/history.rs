//! The history of labels in all of `tasks`. A file is read for it once, so the work follows new files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::{Row, Task};
use tracelake_stats::success::History;
use tracelake_store::{DataFile, KeyTest, Lake, Shards, Snapshot, Table};
use xxhash_rust::xxh3::xxh3_64;

use super::sightings::{COLUMNS, sightings};
use crate::error::Result;

const FILES_READ_AT_ONCE: usize = 8;
const ROWS_PER_BATCH: usize = 8192;

/// A file's name, and a digest of the ids of the pending rows that may stand in for some of its own.
type Key = (String, u64);

#[derive(Default)]
pub(crate) struct HistoryCache(tokio::sync::Mutex<HashMap<Key, History>>);

impl HistoryCache {
    pub(crate) async fn history(&self, lake: &Lake, snapshot: &Snapshot) -> Result<History> {
        let mut whole = History::default();
        let mut revised = Vec::new();
        for batch in lake.tasks.pending_rows(snapshot, Shards::ALL).await? {
            add(&mut whole, &batch)?;
            revised.extend(Task::from_batch(&projected(&batch, &["trace_id", "start_time"])?)?);
        }

        let mut known = self.0.lock().await;
        let mut keys = Vec::new();
        let mut reads = Vec::new();
        for file in snapshot.files() {
            let may_hold = |task: &&Task| {
                task.start_time.is_none_or(|start| file.may_hold(Some(start), Some(start.plus(MICROSECOND))))
            };
            let replaced: Vec<&str> = revised.iter().filter(may_hold).map(|task| task.trace_id.as_str()).collect();
            let key = (file.name().to_owned(), replaced.iter().fold(0, |digest, id| digest ^ xxh3_64(id.as_bytes())));
            if !known.contains_key(&key) {
                let read = read(lake.tasks.clone(), file.clone(), replaced.into_iter().map(str::to_owned).collect());
                let key = key.clone();
                reads.push(async move { Result::Ok((key, tokio::spawn(read).await.map_err(external)??)) });
            }
            keys.push(key);
        }
        let mut reads = futures::stream::iter(reads).buffer_unordered(FILES_READ_AT_ONCE);
        while let Some((key, history)) = reads.try_next().await? {
            known.insert(key, history);
        }
        let mut kept = HashMap::new();
        for (key, history) in keys.iter().filter_map(|key| known.remove_entry(key)) {
            whole.merge(&history);
            kept.insert(key, history);
        }
        *known = kept;
        Ok(whole)
    }
}

const MICROSECOND: std::time::Duration = std::time::Duration::from_micros(1);

fn external(error: impl std::error::Error + Send + Sync + 'static) -> datafusion::error::DataFusionError {
    datafusion::error::DataFusionError::External(Box::new(error))
}

async fn read(table: Table, file: Arc<DataFile>, replaced: foldhash::HashSet<String>) -> Result<History> {
    let schema = projected(&RecordBatch::new_empty(table.schema()), &COLUMNS)?.schema();
    let is_current = (!replaced.is_empty())
        .then(|| KeyTest { column: "trace_id", passes: Arc::new(move |id| !replaced.contains(id)) });
    let mut batches = table.scan_as(&file, schema, is_current, ROWS_PER_BATCH).await?;
    let mut history = History::default();
    while let Some(batch) = batches.try_next().await? {
        add(&mut history, &batch)?;
    }
    Ok(history)
}

fn projected(batch: &RecordBatch, columns: &[&str]) -> Result<RecordBatch> {
    let positions = columns.iter().map(|name| batch.schema_ref().index_of(name));
    Ok(batch.project(&positions.collect::<std::result::Result<Vec<_>, _>>()?)?)
}

fn add(history: &mut History, batch: &RecordBatch) -> Result<()> {
    for task in sightings(projected(batch, &COLUMNS)?.columns()).flatten() {
        history.add(&task);
    }
    Ok(())
}
