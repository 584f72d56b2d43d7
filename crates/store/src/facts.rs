//! Appends to `spans`, `scores` and `rejects`, each record exactly once.
//!
//! Delta commits one table at a time, so each table keeps its own offset for every source. `scores` and `rejects`
//! go first and drop what they already hold. `spans` goes last, and its offset is where a consumer resumes.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::min;
use arrow::datatypes::TimestampMicrosecondType;
use tracelake_model::{Reject, Row, Score, Span, Time};

use crate::error::Result;
use crate::lake::Lake;
use crate::log::{Commit, SourceRange};
use crate::marker::Marker;
use crate::table::{Change, Choice, DataFile, FileWriter, RowWriter, Table};

/// Consecutive records from some partitions, with the offsets that they take those partitions from and to.
#[derive(Default)]
pub struct StreamBatch {
    pub ranges: Vec<SourceRange>,
    pub spans: Vec<RecordBatch>,
    pub scores: Vec<Positioned<Score>>,
    pub rejects: Vec<Positioned<Reject>>,
}

pub struct Positioned<R> {
    /// An index into [`StreamBatch::ranges`].
    pub range: usize,
    pub offset: i64,
    pub row: R,
}

/// The offset of the first record of a source that is not yet stored.
pub async fn stored_offset(lake: &Lake, source: &str) -> Result<Option<i64>> {
    Ok(lake.spans.snapshot().await?.marker(&Marker::Offset(source.into())))
}

impl StreamBatch {
    /// The commit is lost if another consumer has moved an offset: seek to the stored offsets and read again. After an
    /// error, commit the same batch again.
    pub async fn commit(&self, lake: &Lake) -> Result<Commit> {
        let stored = offsets_in(&lake.spans, &self.ranges).await?;
        if stored.iter().zip(&self.ranges).all(|((_, stored), range)| *stored == Some(range.next)) {
            return Ok(Commit::Landed);
        }
        if stored.iter().zip(&self.ranges).any(|((_, stored), range)| *stored != range.stored) {
            return Ok(Commit::Lost);
        }
        let write_spans = async {
            let mut writer = FileWriter::new(&lake.spans);
            for spans in &self.spans {
                writer.push(spans.clone()).await?;
            }
            let sent_at = self.spans.iter().filter_map(first_sent).min();
            Ok(writer.finish().await?.into_iter().map(|file| DataFile { sent_at, ..file }).collect())
        };
        let (added, (), ()) = futures::try_join!(
            write_spans,
            append_unseen(&lake.scores, &self.scores, &self.ranges),
            append_unseen(&lake.rejects, &self.rejects, &self.ranges)
        )?;
        let markers = self.ranges.iter().map(|range| (marker_of(range), range.next)).collect();
        let change = Change { added, markers, offsets: self.ranges.clone(), ..Change::default() };
        lake.spans.commit_if(&change, &stored).await
    }
}

fn first_sent(spans: &RecordBatch) -> Option<Time> {
    min(spans.column_by_name("sent_at")?.as_primitive_opt::<TimestampMicrosecondType>()?).map(Time)
}

fn marker_of(range: &SourceRange) -> Marker {
    Marker::Offset(range.source.clone())
}

async fn offsets_in(table: &Table, ranges: &[SourceRange]) -> Result<Vec<(Marker, Option<i64>)>> {
    let snapshot = table.snapshot().await?;
    Ok(ranges.iter().map(|range| (marker_of(range), snapshot.marker(&marker_of(range)))).collect())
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
        let mut markers = Vec::new();
        for (range, (marker, stored)) in ranges.iter().zip(&stored) {
            // A consumer that was fenced may have taken this table further, and an offset never falls.
            markers.push((marker.clone(), stored.unwrap_or(0).max(range.next)));
        }
        if table.commit_if(&Change { added, markers, ..Change::default() }, &stored).await?.has_landed() {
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
    pub fn new(lake: &Lake) -> Self {
        Self {
            lake: lake.clone(),
            spans: FileWriter::new(&lake.spans),
            scores: RowWriter::new(FileWriter::new(&lake.scores)),
            rejects: RowWriter::new(FileWriter::new(&lake.rejects)),
            replayed: Vec::new(),
        }
    }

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
                let _ = table.commit_if(&Change { added, removed, ..Change::default() }, &[]).await?;
            }
        }
        Ok(())
    }

    /// Commits it in place of the rows of an earlier load. The mark that has every task derived anew goes last.
    pub async fn commit_in_place_of(self, earlier: Earlier<'_>) -> Result<()> {
        let (scores, spans, rejects) =
            futures::try_join!(self.scores.finish(), self.spans.finish(), self.rejects.finish())?;
        replace(&self.lake.scores, &earlier.scores, scores, None).await?;
        replace(&self.lake.rejects, &earlier.rejects, rejects, None).await?;
        replace(&self.lake.spans, &earlier.spans, spans, Some((Marker::Withdrawn, self.lake.now().0))).await
    }
}

/// The rows that an earlier load stored.
pub struct Earlier<'a> {
    pub spans: Choice<'a, Span>,
    pub scores: Choice<'a, Score>,
    pub rejects: Choice<'a, Reject>,
}

/// The commit is lost, and tried again, if a file with such rows was merged meanwhile.
async fn replace<R: Row>(
    table: &Table,
    earlier: &Choice<'_, R>,
    added: Vec<DataFile>,
    marker: Option<(Marker, i64)>,
) -> Result<()> {
    loop {
        let mut change = earlier.rewrite(table, table.snapshot().await?.files(), None).await?.change;
        change.added.extend(added.iter().cloned());
        change.markers.extend(marker.clone());
        if change.is_empty() || table.commit_if(&change, &[]).await?.has_landed() {
            return Ok(());
        }
    }
}
