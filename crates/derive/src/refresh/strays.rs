//! Queries rule files out by their ranges of times, and one task with no time or a wrong one would spoil its file's.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use tracelake_model::Time;
use tracelake_store::{DataFile, FileWriter, STRAYS_AFTER, Table};

use super::silences::times;
use crate::error::Result;

/// Writes the rows that have no time, or one far from those of the rows around them, to files of their own.
pub(super) struct SortingWriter {
    time_column: &'static str,
    usual: FileWriter,
    strays: FileWriter,
}

impl SortingWriter {
    pub(super) fn new(table: &Table) -> Self {
        Self { time_column: table.time_column(), usual: FileWriter::new(table), strays: FileWriter::new(table) }
    }

    pub(super) async fn push(&mut self, rows: RecordBatch) -> Result<()> {
        let all: Vec<Option<Time>> = times(&rows, self.time_column)?.collect();
        let mut known: Vec<Time> = all.iter().flatten().copied().collect();
        let middle = known.len() / 2;
        let median = (!known.is_empty()).then(|| *known.select_nth_unstable(middle).1);
        let is_near = |(time, median): (Time, Time)| time.since(median).max(median.since(time)) <= STRAYS_AFTER;
        let is_usual: BooleanArray = all.iter().map(|time| Some(time.zip(median).is_some_and(is_near))).collect();
        if is_usual.false_count() > 0 {
            self.strays.push(filter_record_batch(&rows, &not(&is_usual)?)?).await?;
        }
        Ok(self.usual.push(filter_record_batch(&rows, &is_usual)?).await?)
    }

    pub(super) async fn finish(self) -> Result<Vec<DataFile>> {
        let (usual, strays) = futures::try_join!(self.usual.finish(), self.strays.finish())?;
        Ok([usual, strays].concat())
    }
}
