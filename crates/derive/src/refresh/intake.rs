//! Takes new facts in: finds the traces that they, or the passing of time, touch, and how each gets its new rows.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tracelake_store::shard::keys_in;
use tracelake_store::{DataFile, Marker, Piece, Shards};

use super::portion::Portion;
use super::revision::Fold;
use super::round::Work;
use super::silences::times;
use super::view::lowest;
use super::{Goal, Refresher, Shift, Step, View};
use crate::error::Result;
use crate::find::{By, Depth, Keys, assembled_columns};

const FILES_AT_ONCE: usize = 16;
/// A span that ended this long before it came may be of a trace that is older still.
const LATE_AFTER: Duration = Duration::from_secs(3600);

/// The version of `spans` at which a command has asked for a sweep, if that is after the cursor.
pub(super) fn sweep_request(view: &View, cursor: i64) -> Option<i64> {
    view.spans.marker(&Marker::SweepRequest).filter(|version| *version > cursor)
}

impl Refresher {
    pub(super) async fn timed_out(&mut self, view: &View) -> Result<Keys> {
        let files = view.running_files(self.shards);
        let timeouts = (&self.assemblers.rules.timeouts, self.assemblers.learned.lock().clone());
        self.deadlines.timed_out((&self.lake.tasks, &files), self.shards, timeouts, view.watermark).await
    }

    /// One round over the next portion of the facts.
    pub(super) async fn take_in(&mut self, view: &View, shift: &mut Shift, goal: Goal) -> Result<Step> {
        let earlier = shift.earlier_view(view, goal, &self.settings);
        let view = earlier.as_ref().unwrap_or(view);
        let shards = shift.tenure.shards;
        let scores_cursor = lowest(&view.tasks, Marker::ScoresCursor, shards);
        let portion = Portion::next(view, shift.cursor, scores_cursor, self.settings.most_rows_in_a_round);
        let is_last = portion.is_last && earlier.is_none();
        let is_asked = sweep_request(view, shift.cursor).is_some_and(|version| version <= portion.spans_cursor);
        let fold = match goal {
            _ if is_asked => Fold::All,
            Goal::Refresh => Fold::None,
            _ if !is_last => Fold::None,
            Goal::Sweep => Fold::Oldest,
            Goal::Settle => Fold::All,
        };
        let Self { lake, finder, .. } = self;
        for place in [
            (&lake.spans, &view.spans),
            (&lake.scores, &view.scores),
            (&lake.tasks, &view.tasks),
            (&lake.calls, &view.calls),
        ] {
            finder.keep_up_with(place).await?;
        }
        let work = self.find_work(view, shift, &portion, fold).await?;
        let mut changes = self.carry_out(view, shards, work, &mut shift.open).await?;

        let replay = shift.replay().unwrap_or(portion.spans_cursor);
        for shard in shards.iter() {
            let cursors = [
                (Marker::SpansCursor(shard), shift.unread_since().unwrap_or(portion.spans_cursor)),
                (Marker::Replay(shard), replay),
                (Marker::ScoresCursor(shard), portion.scores_cursor),
            ];
            changes
                .tasks
                .markers
                .extend(cursors.into_iter().filter(|(marker, value)| view.tasks.marker(marker) != Some(*value)));
        }
        // The cursors move with `tasks`. After a crash between the two, the round replaces the same traces' calls again.
        if !shift.tenure.commit(&self.lake.calls, &changes.calls).await?.has_landed()
            || !shift.tenure.commit(&self.lake.tasks, &changes.tasks).await?.has_landed()
        {
            return Ok(Step::Lost);
        }
        shift.cursor = portion.spans_cursor;
        shift.used_until = view.spans.version;
        shift.open.end_round();
        self.learn_timeouts(changes.observed, goal != Goal::Refresh).await?;
        Ok(Step::Taken { tasks: changes.task_count, has_more: !is_last || !self.reopened.is_empty() })
    }

    async fn find_work(&mut self, view: &View, shift: &mut Shift, portion: &Portion, fold: Fold) -> Result<Work> {
        let lake = self.lake.clone();
        let shards = shift.tenure.shards;
        let is_live = portion.spans.iter().map(|file| file.rows).sum::<u64>() <= self.settings.most_spans_taken_live();
        let mut work = Work { keeps_running: is_live || portion.is_last, fold, ..Work::default() };
        shift.open.begin_round(&self.settings, lake.now());
        if is_live {
            self.sort_live_spans(view, shift, portion, &mut work).await?;
        } else {
            work.from_files = self.finder.indexes.traces_in(&lake.spans, &portion.spans).await?;
        }
        for key in self.timed_out(view).await? {
            // One that never got its root may be a late part of a trace that was too old to be looked for.
            let is_known = shift.open.has(key) && !self.finder.has_outgrown_memory();
            if is_known { &mut work.from_memory } else { &mut work.from_files }.insert(key);
        }
        work.from_files.extend(self.reopened.drain());
        work.from_files.extend(shift.late.take_due(&self.settings, lake.now(), fold != Fold::None));
        shift.open.choose_waiting(fold, view.watermark, &mut work.from_memory);

        let [mut rescored, by_response] = self.judged_by(view, &portion.scores).await?;
        // A running task has no outcome yet; its scores are read when it closes.
        rescored.retain(|key| shards.holds(*key) && !shift.open.has(*key));
        work.from_files.extend(by_response.into_iter().filter(|key| !shift.open.has(*key)));
        // With scores on responses, which scores a task has depends on its spans. During a renewal, a row that is
        // written must also be renewed.
        let needs_spans = !rescored.is_empty()
            && (view.is_reassembling()
                || !self.finder.finds_nothing((&lake.scores, &view.scores), By::Response).await?);
        if needs_spans {
            work.from_files.extend(&rescored);
        }

        let is_too_long = |key: &_| shift.open.span_count(*key) > self.settings.most_spans_in_a_trace;
        work.from_files.extend(work.from_memory.iter().copied().filter(is_too_long));
        work.from_files.retain(|key| shards.holds(*key));
        work.from_memory.retain(|key| !work.from_files.contains(key));
        work.from_files.iter().for_each(|key| shift.open.remove(*key));

        let left_alone = if self.settings.keeps_stored_rows {
            let closed =
                self.finder.find((&lake.tasks, &view.tasks), By::Trace, &work.from_files, Depth::Whole).await?;
            closed.into_iter().flat_map(|(_, traces)| traces).collect()
        } else {
            self.sealed_among(view, &work.from_files, Depth::Whole).await?
        };
        work.from_files.retain(|key| !left_alone.contains(key));
        rescored.retain(|key| !work.from_files.contains(key));
        *if view.is_reassembling() { &mut work.repriced } else { &mut work.rescored } = rescored;

        for written in [&work.from_files, &work.from_memory, &work.rescored] {
            let later = self.finder.indexes.find_in(&lake.spans, &portion.later_spans, written).await?;
            work.counted_later.extend(later.into_iter().flat_map(|(_, traces)| traces));
        }
        Ok(work)
    }

    /// Each span joins its trace in memory, or starts one there. Any other that has been seen before goes by its files.
    async fn sort_live_spans(
        &mut self,
        view: &View,
        shift: &mut Shift,
        portion: &Portion,
        work: &mut Work,
    ) -> Result<()> {
        let lake = self.lake.clone();
        let shards = shift.tenure.shards;
        let read = |file: &Arc<DataFile>| {
            let (table, file) = (lake.spans.clone(), file.clone());
            async move { table.recall_and_keep(&file, assembled_columns(&table), None).await?.try_collect::<Vec<_>>().await }
        };
        let reads: Vec<_> = portion.spans.iter().map(read).collect();
        let batches: Vec<RecordBatch> = futures::stream::iter(reads).buffered(FILES_AT_ONCE).try_concat().await?;
        let mut new: Keys =
            batches.iter().flat_map(keys_in).filter(|key| shards.holds(*key) && !shift.open.has(*key)).collect();

        work.reopened = new.extract_if(|key| shift.open.reopen(*key)).collect();
        work.from_memory.extend(&work.reopened);

        let (mut seen, rows_in_their_files) = self.seen_before(view, shift, portion, &new).await?;
        for batch in batches.iter().filter(|_| self.finder.has_outgrown_memory()) {
            seen.extend(late_in(batch, shards)?);
        }
        new.retain(|key| !seen.contains(key));
        for batch in &batches {
            shift.open.add(batch, &new, shift.cursor, &mut work.from_memory)?;
        }
        shift.late.add(seen, rows_in_their_files, shift.cursor);
        Ok(())
    }

    /// Those of the traces that have spans outside the portion, or may have rows. It also gives the rows of their pieces.
    async fn seen_before(
        &mut self,
        view: &View,
        shift: &Shift,
        portion: &Portion,
        traces: &Keys,
    ) -> Result<(Keys, u64)> {
        let table = &self.lake.spans;
        let mut pieces = self.finder.candidates((table, &view.spans), By::Trace, traces, Depth::Memory).await?;
        pieces.extend(self.finder.indexes.pieces_of(&portion.spans));
        let first_own = shift.cursor.max(shift.used_until);
        pieces.retain(|Piece { file, .. }| {
            !file.is_after(Some(first_own)) || file.is_after(Some(portion.spans_cursor)) || file.is_foreign
        });
        let found = self.finder.indexes.find(table, By::Trace, &pieces, traces).await?;
        let mut seen = self.sealed_among(view, traces, Depth::Memory).await?;
        seen.extend(found.iter().flat_map(|(_, traces)| traces));
        Ok((seen, found.iter().map(|(piece, _)| piece.estimated_rows()).sum()))
    }
}

/// The traces of the spans that came long after they ended, or have no time.
fn late_in(batch: &RecordBatch, shards: Shards) -> Result<Keys> {
    let rows = keys_in(batch).zip(times(batch, "end_time")?.zip(times(batch, "received_at")?));
    let late =
        rows.filter(|(key, (end, received))| shards.holds(*key) && end.map(|end| end.plus(LATE_AFTER)) < *received);
    Ok(late.map(|(key, _)| key).collect())
}
