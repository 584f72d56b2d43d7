//! Appends to `spans`, `scores` and `rejects`, each record exactly once.
//!
//! Delta commits one table at a time, so each table keeps its own offset for every source. `scores` and `rejects`
//! go first and drop what they already hold. `spans` goes last, and its offset is where a consumer resumes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use tracelake_model::{Reject, Row, Score};

use crate::error::Result;
use crate::table::{Change, FileWriter, RowWriter};
use crate::{DataFile, Lake, Table};

/// Consecutive records from some partitions, with the offsets that they take those partitions from and to.
#[derive(Default)]
pub struct StreamBatch {
    pub ranges: Vec<SourceRange>,
    pub spans: Vec<RecordBatch>,
    pub scores: Vec<Positioned<Score>>,
    pub rejects: Vec<Positioned<Reject>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SourceRange {
    /// Names the partition for good, whichever group reads it.
    pub source: String,
    /// The offset that the lake held when the records were read.
    pub stored: Option<i64>,
    /// The offset after the last record.
    pub next: i64,
}

pub struct Positioned<R> {
    /// An index into [`StreamBatch::ranges`].
    pub range: usize,
    pub offset: i64,
    pub row: R,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Stored,
    /// Another consumer has moved an offset. Seek to the stored offsets and read again.
    Fenced,
}

impl Lake {
    /// The offset of the first record of a source that is not yet stored.
    pub async fn stored_offset(&self, source: &str) -> Result<Option<i64>> {
        Ok(self.spans.snapshot().await?.marker(source))
    }

    /// After an error, call it again with the same batch.
    pub async fn commit_stream(&self, batch: &StreamBatch) -> Result<Commit> {
        let stored = offsets_in(&self.spans, &batch.ranges).await?;
        if stored.iter().zip(&batch.ranges).all(|((_, stored), range)| *stored == Some(range.next)) {
            return Ok(Commit::Stored);
        }
        if stored.iter().zip(&batch.ranges).any(|((_, stored), range)| *stored != range.stored) {
            return Ok(Commit::Fenced);
        }
        let write_spans = async {
            let mut writer = FileWriter::new(&self.spans);
            for spans in &batch.spans {
                writer.push(spans.clone()).await?;
            }
            writer.finish().await
        };
        let (added, (), ()) = futures::try_join!(
            write_spans,
            append_unseen(&self.scores, &batch.scores, &batch.ranges),
            append_unseen(&self.rejects, &batch.rejects, &batch.ranges)
        )?;
        let markers = batch.ranges.iter().map(|range| (range.source.clone(), range.next)).collect();
        let change = Change { added, markers, offsets: batch.ranges.clone(), ..Change::default() };
        let is_stored = self.spans.commit_if(&change, &stored).await?;
        Ok(if is_stored { Commit::Stored } else { Commit::Fenced })
    }

    pub fn start_load(&self) -> Load {
        let (scores, rejects) = (RowWriter::new(&self.scores), RowWriter::new(&self.rejects));
        Load { spans: FileWriter::new(&self.spans), scores, rejects, replayed: Vec::new(), lake: self.clone() }
    }
}

async fn offsets_in(table: &Table, ranges: &[SourceRange]) -> Result<Vec<(String, Option<i64>)>> {
    let snapshot = table.snapshot().await?;
    Ok(ranges.iter().map(|range| (range.source.clone(), snapshot.marker(&range.source))).collect())
}

async fn append_unseen<R: Row + Clone + Sync>(
    table: &Table,
    rows: &[Positioned<R>],
    ranges: &[SourceRange],
) -> Result<()> {
    while !rows.is_empty() {
        let stored = offsets_in(table, ranges).await?;
        let unseen: Vec<R> =
            rows.iter().filter(|row| Some(row.offset) >= stored[row.range].1).map(|row| row.row.clone()).collect();
        if unseen.is_empty() {
            break;
        }
        let added = vec![table.write_file(vec![R::to_batch(&unseen)]).await?];
        let never_lower = |(range, (_, stored)): (&SourceRange, &(String, Option<i64>))| {
            (range.source.clone(), stored.unwrap_or(0).max(range.next))
        };
        let markers = ranges.iter().zip(&stored).map(never_lower).collect();
        if table.commit_if(&Change { added, markers, ..Change::default() }, &stored).await? {
            break;
        }
    }
    Ok(())
}

/// Records that have no offsets, such as a file's. None of them is visible before [`Load::commit`].
pub struct Load {
    lake: Lake,
    spans: FileWriter,
    scores: RowWriter<Score>,
    rejects: RowWriter<Reject>,
    replayed: Vec<Arc<DataFile>>,
}

impl Load {
    pub async fn add(&mut self, spans: RecordBatch, scores: Vec<Score>, rejects: Vec<Reject>) -> Result<()> {
        self.spans.push(spans).await?;
        self.scores.extend(scores).await?;
        self.rejects.extend(rejects).await
    }

    /// Marks a file of `rejects` whose every record has been added again, as a span, a score or a reject.
    pub fn replaces_rejects(&mut self, file: Arc<DataFile>) {
        self.replayed.push(file);
    }

    /// Rejects go last, so that a replayed one is never removed before what it became is stored. If their files were
    /// compacted meanwhile they stay as they were, and replaying them again is harmless.
    pub async fn commit(self) -> Result<()> {
        let (scores, spans, rejects) =
            futures::try_join!(self.scores.finish(), self.spans.finish(), self.rejects.finish())?;
        let changes = [
            (&self.lake.scores, scores, Vec::new()),
            (&self.lake.spans, spans, Vec::new()),
            (&self.lake.rejects, rejects, self.replayed),
        ];
        for (table, added, removed) in changes {
            if !added.is_empty() || !removed.is_empty() {
                table.commit_if(&Change { added, removed, ..Change::default() }, &[]).await?;
            }
        }
        Ok(())
    }
}
