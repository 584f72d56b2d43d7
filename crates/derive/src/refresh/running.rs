//! The rows of the running tasks. They have files of their own, and a round rewrites only those that it touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use foldhash::HashMap;
use futures::TryStreamExt;
use tracelake_assemble::{LearnedTimeouts, Timeouts};
use tracelake_model::Time;
use tracelake_store::shard::{keys_in, rows_where};
use tracelake_store::{Change, DataFile, Shards, Table};

use super::silences::{texts, times};
use crate::error::Result;
use crate::find::{FileIndexes, Keys};

/// An agent with this many rows gets files of its own, so that a flood of its traces does not slow other agents' rounds.
const LEAST_ROWS_APART: usize = 4096;
const MOST_ROWS_IN_A_FILE: usize = 32 * 1024;

async fn read(table: &Table, file: &DataFile) -> Result<Vec<RecordBatch>> {
    Ok(table.recall_and_keep(file, table.schema(), None).await?.try_collect().await?)
}

/// When the first of each file's tasks times out, so that a file is not read again until then.
#[derive(Default)]
pub(super) struct Deadlines {
    by_file: HashMap<String, Time>,
    /// What they were found under.
    basis: Option<(Shards, Arc<LearnedTimeouts>)>,
}

impl Deadlines {
    pub(super) async fn timed_out(
        &mut self,
        (table, files): (&Table, &[Arc<DataFile>]),
        shards: Shards,
        (timeouts, learned): (&Timeouts, Arc<LearnedTimeouts>),
        watermark: Time,
    ) -> Result<Keys> {
        let basis = Some((shards, learned.clone()));
        let known = if self.basis == basis { std::mem::take(&mut self.by_file) } else { HashMap::default() };
        *self = Self { by_file: HashMap::default(), basis };
        let mut traces = Keys::default();
        for file in files {
            if let Some(first) = known.get(file.name()).filter(|first| **first > watermark) {
                self.by_file.insert(file.name().into(), *first);
                continue;
            }
            let mut first = Time(i64::MAX);
            for batch in read(table, file).await? {
                let names = texts(&batch, "agent")?.iter().zip(texts(&batch, "service")?.iter());
                let rows = keys_in(&batch).zip(times(&batch, "last_active_time")?).zip(names);
                for ((key, last_active), (agent, service)) in rows.filter(|((key, _), _)| shards.holds(*key)) {
                    let deadline = last_active.unwrap_or(Time(i64::MIN)).plus(timeouts.of(agent, service, &learned));
                    first = first.min(deadline);
                    if deadline <= watermark {
                        traces.insert(key);
                    }
                }
            }
            self.by_file.insert(file.name().into(), first);
        }
        Ok(traces)
    }
}

/// Adds to the change what it takes for `new_rows` to stand in for the running rows of the `replaced` traces.
pub(super) async fn replace(
    indexes: &mut FileIndexes,
    (table, files): (&Table, &[Arc<DataFile>]),
    shards: Shards,
    replaced: &Keys,
    mut new_rows: Vec<RecordBatch>,
    change: &mut Change,
) -> Result<()> {
    let touched = indexes.find_in(table, files, replaced).await?;
    new_rows.retain(|batch| batch.num_rows() > 0);
    if touched.is_empty() && new_rows.is_empty() {
        return Ok(());
    }
    let mut own = Vec::new();
    for file in files {
        if file.rows >= LEAST_ROWS_APART as u64 && !touched.iter().any(|(piece, _)| piece.file == *file) {
            continue;
        }
        let others_shards = file.shards.without(shards);
        let mut others = Vec::new();
        for batch in read(table, file).await? {
            own.push(rows_where(&batch, |key| shards.holds(key) && !replaced.contains(&key))?);
            if others_shards != Shards::NONE {
                others.push(rows_where(&batch, |key| !shards.holds(key))?);
            }
        }
        change.added.extend(write(table, others, others_shards).await?);
        change.removed.push(file.clone());
    }
    own.extend(new_rows);
    change.added.extend(write(table, own, shards).await?);
    Ok(())
}

async fn write(table: &Table, batches: Vec<RecordBatch>, shards: Shards) -> Result<Vec<DataFile>> {
    let mut by_agent = BTreeMap::<Option<&str>, Vec<(usize, usize)>>::new();
    for (number, batch) in batches.iter().enumerate() {
        for (row, agent) in texts(batch, "agent")?.iter().enumerate() {
            by_agent.entry(agent).or_default().push((number, row));
        }
    }
    let (mut groups, few): (Vec<_>, Vec<_>) = by_agent.into_values().partition(|rows| rows.len() >= LEAST_ROWS_APART);
    groups.push(few.concat());
    let batches: Vec<&RecordBatch> = batches.iter().collect();
    let mut files = Vec::new();
    for places in groups.iter().flat_map(|group| group.chunks(MOST_ROWS_IN_A_FILE)) {
        let mut file = table.write_file(vec![interleave_record_batch(&batches, places)?]).await?;
        file.holds_running = true;
        file.shards = shards;
        files.push(file);
    }
    Ok(files)
}
