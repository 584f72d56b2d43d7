//! The history of labels in all of `tasks`. A file is read for it once, so the work follows new files.

use std::collections::{HashMap, HashSet};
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

/// What one file adds.
struct Part {
    history: History,
    /// How many of its rows the pending ones stood in for.
    replaced: u64,
}

#[derive(Default)]
pub(crate) struct HistoryCache(tokio::sync::Mutex<HashMap<Key, Part>>);

impl HistoryCache {
    pub(crate) async fn history(&self, lake: &Lake, snapshot: &Snapshot) -> Result<History> {
        let mut whole = History::default();
        let mut revised = Vec::new();
        for batch in lake.tasks.pending_rows(snapshot, Shards::ALL).await? {
            add(&mut whole, &batch)?;
            revised.extend(Task::from_batch(&projected(&batch, &["trace_id", "start_time"])?)?);
        }

        let mut known = self.0.lock().await;
        // Going by their starts, a new pending row has only one file read again.
        let by_start = |file: &DataFile, task: &Task| {
            task.start_time.is_none_or(|start| file.may_hold(Some(start), Some(start.plus(MICROSECOND))))
        };
        let tried = learn(&mut known, (&lake.tasks, snapshot), &revised, by_start).await?;
        let replaced: u64 = tried.iter().filter_map(|key| known.get(key)).map(|part| part.replaced).sum();
        let mut keys = tried.clone();
        // A late span has moved a task's start out of its file.
        if replaced < revised.len() as u64 {
            let reach = lake.tasks.pending_reach(snapshot).await?;
            keys = learn(&mut known, (&lake.tasks, snapshot), &revised, |file, _| reach.includes(file)).await?;
        }
        keys.iter().filter_map(|key| known.get(key)).for_each(|part| whole.merge(&part.history));
        let used: HashSet<Key> = tried.into_iter().chain(keys).collect();
        known.retain(|key, _| used.contains(key));
        Ok(whole)
    }
}

/// Reads the parts that are not known, and gives the key of each file's.
async fn learn(
    known: &mut HashMap<Key, Part>,
    (table, snapshot): (&Table, &Snapshot),
    revised: &[Task],
    may_hold: impl Fn(&DataFile, &Task) -> bool,
) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    let mut reads = Vec::new();
    for file in snapshot.files() {
        let replaced: Vec<&str> =
            revised.iter().filter(|task| may_hold(file, task)).map(|task| task.trace_id.as_str()).collect();
        let key = (file.name().to_owned(), replaced.iter().fold(0, |digest, id| digest ^ xxh3_64(id.as_bytes())));
        if !known.contains_key(&key) {
            let read = read(table.clone(), file.clone(), replaced.into_iter().map(str::to_owned).collect());
            let key = key.clone();
            reads.push(async move { Result::Ok((key, tokio::spawn(read).await.map_err(external)??)) });
        }
        keys.push(key);
    }
    let mut reads = futures::stream::iter(reads).buffer_unordered(FILES_READ_AT_ONCE);
    while let Some((key, part)) = reads.try_next().await? {
        known.insert(key, part);
    }
    Ok(keys)
}

const MICROSECOND: std::time::Duration = std::time::Duration::from_micros(1);

fn external(error: impl std::error::Error + Send + Sync + 'static) -> datafusion::error::DataFusionError {
    datafusion::error::DataFusionError::External(Box::new(error))
}

async fn read(table: Table, file: Arc<DataFile>, replaced: foldhash::HashSet<String>) -> Result<Part> {
    let schema = projected(&RecordBatch::new_empty(table.schema()), &COLUMNS)?.schema();
    let is_current = (!replaced.is_empty())
        .then(|| KeyTest { column: "trace_id", passes: Arc::new(move |id| !replaced.contains(id)) });
    let mut batches = table.scan_as(&file, schema, is_current, ROWS_PER_BATCH).await?;
    let mut part = Part { history: History::default(), replaced: file.rows };
    while let Some(batch) = batches.try_next().await? {
        add(&mut part.history, &batch)?;
        part.replaced = part.replaced.saturating_sub(batch.num_rows() as u64);
    }
    Ok(part)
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
