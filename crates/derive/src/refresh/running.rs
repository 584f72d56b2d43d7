//! The rows of the running tasks. Every round writes them all again, so they stay in Arrow.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use futures::TryStreamExt;
use tracelake_assemble::{LearnedTimeouts, Timeouts};
use tracelake_model::Time;
use tracelake_store::{DataFile, Snapshot, Table};

use super::cache::{TraceKey, TraceSet, keys_in};
use super::silences::{texts, times};
use crate::error::Result;

const ROWS_PER_BATCH: usize = 8192;
/// A smaller batch is mostly overhead.
const FEW_ROWS: usize = 256;

#[derive(Default)]
pub(super) struct Running(Vec<RecordBatch>);

impl Running {
    pub(super) async fn read(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        let mut batches = Vec::new();
        for file in snapshot.files().iter().filter(|file| file.holds_running) {
            let read = table.scan_as(file, table.schema(), None, ROWS_PER_BATCH).await?;
            batches.extend(read.try_collect::<Vec<_>>().await?);
        }
        Ok(Self(batches))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = TraceKey> {
        self.0.iter().flat_map(keys_in)
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    pub(super) fn timed_out(
        &self,
        timeouts: &Timeouts,
        learned: &LearnedTimeouts,
        watermark: Time,
    ) -> Result<TraceSet> {
        let mut traces = TraceSet::default();
        for batch in &self.0 {
            let names = texts(batch, "agent")?.iter().zip(texts(batch, "service")?);
            for ((key, last_active), (agent, service)) in
                keys_in(batch).zip(times(batch, "last_active_time")?).zip(names)
            {
                if last_active.is_none_or(|time| time.plus(timeouts.of(agent, service, learned)) <= watermark) {
                    traces.insert(key);
                }
            }
        }
        Ok(traces)
    }

    pub(super) fn remove(&mut self, traces: &TraceSet) -> Result<()> {
        for batch in &mut self.0 {
            let stays: BooleanArray = keys_in(batch).map(|key| Some(!traces.contains(&key))).collect();
            *batch = filter_record_batch(batch, &stays)?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, rows: RecordBatch) -> Result<()> {
        match self.0.last_mut() {
            _ if rows.num_rows() == 0 => {}
            Some(last) if last.num_rows() < FEW_ROWS => *last = concat_batches(rows.schema_ref(), [&*last, &rows])?,
            _ => self.0.push(rows),
        }
        Ok(())
    }

    /// `None` if no task is running.
    pub(super) async fn write(self, table: &Table) -> Result<Option<DataFile>> {
        if self.count() == 0 {
            return Ok(None);
        }
        let mut file = table.write_file(self.0).await?;
        file.holds_running = true;
        Ok(Some(file))
    }
}
