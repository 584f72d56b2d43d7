//! Brings the stored rows under new rules, in pieces, between which new facts are taken in.
//!
//! It begins by marking every file of the derived tables as stale. Each piece commits its progress with its rows, so a
//! renewal goes on after a kill from where it was, in whichever process. It has all the shards meanwhile.
//!
//! New prices need only `calls`: a piece reads some stale files, and revises the traces whose prices differ. For other
//! rules, the pieces go through the files of `spans` in the order that they were written, and then through the stale
//! files that are left, which hold the sealed tasks and those whose spans are gone.

use std::sync::Arc;

use tracelake_model::Time;
use tracelake_store::check::fault_in;
use tracelake_store::{Change, DataFile, Marker, Pending, Reach, Shards, Snapshot, Table};

use super::revision::Fold;
use super::round::Work;
use super::view::lowest;
use super::{Refresher, Shift, Step, View};
use crate::error::{DeriveError, Result};
use crate::find::{By, Depth, Files, Keys};
use crate::upkeep::finish_renaming;

/// The value of [`Marker::RenewedUntil`] until the running tasks have been assembled again.
const BEFORE_RUNNING: i64 = -2;
/// A piece is this many times smaller than a round of a backlog, since new facts wait for it.
const PIECES_IN_A_ROUND: u64 = 4;
/// A stored task takes about this many times the memory of a span or a call.
const TASK_WEIGHT: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Prices,
    Assembly,
    /// One has begun.
    NextPiece,
    /// A `forget` was interrupted while it gave traces new ids.
    Renaming,
}

impl View {
    pub(crate) fn is_renewing(&self) -> bool {
        self.tasks.marker(&Marker::Renewal).is_some_and(|target| target != 0)
    }

    pub(super) fn is_reassembling(&self) -> bool {
        self.is_renewing() && self.tasks.marker(&Marker::Assembly) == Some(0)
    }
}

/// Whether the file is still to be renewed, or still to be gone through.
pub(crate) fn is_stale(file: &DataFile, up_to: Option<i64>) -> bool {
    !file.is_after(up_to)
}

fn stale_files(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<DataFile>> {
    snapshot.files().iter().filter(|file| !file.holds_running && is_stale(file, snapshot.marker(&Marker::Stale)))
}

/// The first files, as many as have `most_rows` together, and at least one.
fn first_within<'a>(files: impl IntoIterator<Item = &'a Arc<DataFile>>, most_rows: u64) -> Files {
    let mut taken = Vec::new();
    let mut rows = 0;
    for file in files {
        rows += file.rows;
        if rows > most_rows && !taken.is_empty() {
            break;
        }
        taken.push(file.clone());
    }
    taken
}

impl Refresher {
    /// Differs whenever a renewal that is under way must start again.
    fn target(&self, view: &View) -> i64 {
        (self.fingerprint ^ view.spans.marker(&Marker::Withdrawn).unwrap_or(0)) | 1
    }

    pub(super) fn need(&self, view: &View) -> Result<Option<Need>> {
        if view.tasks.marker(&Marker::Renaming) == Some(1) {
            return Ok(Some(Need::Renaming));
        }
        let has_lost_spans = view.is_ahead_of_facts() || view.has_lost_facts();
        if self.settings.keeps_stored_rows {
            return if self.must_rebuild || has_lost_spans { Err(DeriveError::RulesUnknown) } else { Ok(None) };
        }
        let is_under_way = view.tasks.marker(&Marker::Renewal) == Some(self.target(view)) && !view.is_ahead_of_facts();
        // Under yet other prices, the calls would no longer tell which tasks a piece had got to.
        let is_torn = view.tasks.marker(&Marker::Repriced) != view.calls.marker(&Marker::Repriced);
        Ok(if is_under_way && (view.is_reassembling() || !self.must_rebuild) {
            Some(Need::NextPiece)
        } else if self.must_rebuild
            || has_lost_spans
            || is_torn
            || !view.both_have(&Marker::Assembly, self.assembly_fingerprint)
        {
            Some(Need::Assembly)
        } else {
            (!view.both_have(&Marker::Rules, self.fingerprint)).then_some(Need::Prices)
        })
    }

    pub(super) async fn renew(&mut self, view: &View, shift: &mut Shift, need: Need) -> Result<Step> {
        if need == Need::Renaming {
            let has_finished = finish_renaming(&self.lake, &mut self.finder, shift.tenure).await?;
            return Ok(if has_finished { Step::Taken { tasks: 0, has_more: true } } else { Step::Lost });
        }
        if self.must_mend {
            self.finder.start_afresh().await?;
            let changes = [
                damage_in(view, &self.lake.calls, &view.calls).await?,
                damage_in(view, &self.lake.tasks, &view.tasks).await?,
            ];
            let is_damaged = changes.iter().any(|change| !change.is_empty());
            self.must_rebuild &= need != Need::NextPiece || is_damaged;
            // Before any rows are dropped, the lake must say that a renewal is to start from the beginning.
            let markers = vec![(Marker::Rules, 0), (Marker::Assembly, 0), (Marker::Renewal, 0)];
            let owed = Change { markers, ..Change::default() };
            if is_damaged && !shift.tenure.commit(&self.lake.tasks, &owed).await?.has_landed() {
                return Ok(Step::Lost);
            }
            let step = self.commit_piece(shift, changes, 0).await?;
            self.must_mend = step == Step::Lost;
            return Ok(step);
        }
        let has_begun = lowest(&view.tasks, Marker::SpansCursor, Shards::ALL) >= 0 || !view.tasks.files().is_empty();
        match need {
            _ if !has_begun => self.end_renewal(view, shift).await,
            Need::NextPiece if !self.must_rebuild => self.next_piece(view, shift).await,
            _ if view.has_pending(Shards::ALL) => {
                let work = Work { fold: Fold::All, ..Work::default() };
                let changes = self.carry_out(view, Shards::ALL, work, &mut shift.open).await?;
                self.commit_piece(shift, [changes.calls, changes.tasks], 0).await
            }
            _ => self.begin_renewal(view, shift, need != Need::Prices).await,
        }
    }

    async fn begin_renewal(&mut self, view: &View, shift: &mut Shift, reassembles: bool) -> Result<Step> {
        if !self.must_rebuild && !view.follows(self.fingerprint) {
            tracing::warn!("prices, settings or tracelake's version have changed, so the tasks are derived again");
        }
        let mut calls = vec![(Marker::Rules, 0), (Marker::Stale, view.calls.version)];
        let mut tasks = vec![
            (Marker::Rules, 0),
            (Marker::Renewal, self.target(view)),
            (Marker::RenewedUntil, BEFORE_RUNNING),
            (Marker::Stale, if reassembles { view.tasks.version } else { -1 }),
            (Marker::RenewedSpans, if reassembles { view.spans.version } else { -1 }),
        ];
        if reassembles {
            calls.push((Marker::Assembly, 0));
            tasks.push((Marker::Assembly, 0));
        }
        for shard in Shards::ALL.iter() {
            let ends = [
                (Marker::SpansCursor(shard), view.spans.version),
                (Marker::Replay(shard), view.spans.version),
                (Marker::ScoresCursor(shard), view.scores.version),
            ];
            tasks.extend(ends.into_iter().filter(|(marker, end)| view.tasks.marker(marker) > Some(*end)));
        }
        let changes = [calls, tasks].map(|markers| Change { markers, ..Change::default() });
        let step = self.commit_piece(shift, changes, 0).await?;
        self.must_rebuild &= step == Step::Lost;
        // The spans in memory may be among those that were taken back.
        *shift = Shift::begin(shift.tenure, view);
        Ok(step)
    }

    async fn next_piece(&mut self, view: &View, shift: &mut Shift) -> Result<Step> {
        let lake = self.lake.clone();
        let most_rows = self.settings.most_rows_in_a_round / PIECES_IN_A_ROUND;
        let done_until = view.tasks.marker(&Marker::RenewedUntil).unwrap_or(BEFORE_RUNNING);
        let mut work = Work::default();
        let mut progress = None;
        if done_until == BEFORE_RUNNING {
            work.from_files = self.finder.indexes.traces_in(&lake.tasks, &view.running_files(Shards::ALL)).await?;
            progress = Some(BEFORE_RUNNING + 1);
        } else if let Some((files, until)) = next_spans(view, done_until, most_rows) {
            work.from_files = self.unrenewed_in(view, &files).await?;
            progress = Some(until);
        } else if stale_files(&view.tasks).next().is_some() {
            work.renewed[1] = first_within(stale_files(&view.tasks), most_rows / TASK_WEIGHT);
            let traces = self.finder.indexes.traces_in(&lake.tasks, &work.renewed[1]).await?;
            work.repriced = self.sealed_among(view, &traces, Depth::Whole).await?;
            work.from_files = &traces - &work.repriced;
        } else if stale_files(&view.calls).next().is_none() {
            return self.end_renewal(view, shift).await;
        } else {
            work.renewed[0] = first_within(stale_files(&view.calls), most_rows);
            // After a reassembly, the calls that are left have no task, and a trace without one loses its calls.
            work.repriced = match view.is_reassembling() {
                true => self.finder.indexes.traces_in(&lake.calls, &work.renewed[0]).await?,
                false => self.mispriced_in(&work.renewed[0]).await?,
            };
        }
        work.from_files.iter().for_each(|key| shift.open.remove(*key));
        shift.used_until = view.spans.version;
        let goes_by_calls = !work.renewed[0].is_empty();
        let mut changes = self.carry_out(view, Shards::ALL, work, &mut shift.open).await?;
        changes.tasks.markers.extend(progress.map(|until| (Marker::RenewedUntil, until)));
        for change in [&mut changes.calls, &mut changes.tasks].into_iter().filter(|_| goes_by_calls) {
            change.markers.push((Marker::Repriced, view.tasks.version));
        }
        // The table that records the progress goes last, so that a crash between the two repeats the piece.
        if goes_by_calls && !shift.tenure.commit(&lake.tasks, &std::mem::take(&mut changes.tasks)).await?.has_landed() {
            return Ok(Step::Lost);
        }
        self.commit_piece(shift, [changes.calls, changes.tasks], changes.task_count).await
    }

    /// The traces in these files of `spans`, but for those that are sealed or have been assembled since the renewal began.
    async fn unrenewed_in(&mut self, view: &View, files: &[Arc<DataFile>]) -> Result<Keys> {
        let Self { lake, finder, .. } = self;
        let mut traces = finder.indexes.traces_in(&lake.spans, files).await?;
        let mut renewed = finder.candidates((&lake.tasks, &view.tasks), By::Trace, &traces, Depth::Whole).await?;
        renewed.retain(|piece| !is_stale(&piece.file, view.tasks.marker(&Marker::Stale)));
        renewed.extend(finder.indexes.pieces_of(&view.running_files(Shards::ALL)));
        for (_, done) in finder.indexes.find(&lake.tasks, By::Trace, &renewed, &traces).await? {
            done.iter().for_each(|key| _ = traces.remove(key));
        }
        let sealed = self.sealed_among(view, &traces, Depth::Whole).await?;
        traces.retain(|key| !sealed.contains(key));
        Ok(traces)
    }

    async fn end_renewal(&mut self, view: &View, shift: &mut Shift) -> Result<Step> {
        let calls = vec![
            (Marker::Rules, self.fingerprint),
            (Marker::Assembly, self.assembly_fingerprint),
            (Marker::Stale, -1),
            (Marker::Repriced, 0),
        ];
        let mut tasks = calls.clone();
        tasks.extend([(Marker::Renewal, 0), (Marker::RenewedSpans, -1)]);
        tasks.extend(view.spans.marker(&Marker::Withdrawn).map(|time| (Marker::Withdrawn, time)));
        self.must_rebuild = false;
        self.commit_piece(shift, [calls, tasks].map(|markers| Change { markers, ..Change::default() }), 0).await
    }

    async fn commit_piece(&self, shift: &Shift, [calls, tasks]: [Change; 2], task_count: u64) -> Result<Step> {
        let has_landed = shift.tenure.commit(&self.lake.calls, &calls).await?.has_landed()
            && shift.tenure.commit(&self.lake.tasks, &tasks).await?.has_landed();
        Ok(if has_landed { Step::Taken { tasks: task_count, has_more: true } } else { Step::Lost })
    }
}

/// The next files of `spans` to go through, and the time that the last of them was written. One that is rewritten gets a
/// later time, and so is not missed.
fn next_spans(view: &View, done_until: i64, most_rows: u64) -> Option<(Files, i64)> {
    let time_of = |file: &DataFile| file.written_at().map_or(0, |time| time.0.max(0));
    let last_version = view.tasks.marker(&Marker::RenewedSpans);
    let mut files = view.spans.files().to_vec();
    files.retain(|file| is_stale(file, last_version) && time_of(file) > done_until);
    files.sort_by_key(|file| time_of(file));
    let until = time_of(first_within(&files, most_rows).last()?);
    files.retain(|file| time_of(file) <= until);
    Some((files, until))
}

/// Drops what cannot be read, unless it may hold sealed tasks or their calls, which nothing could make again.
async fn damage_in(view: &View, table: &Table, snapshot: &Snapshot) -> Result<Change> {
    let latest_sealed = view.tasks.marker(&Marker::Sealed).map(Time);
    let mut change = Change::default();
    for file in snapshot.files() {
        let Some(fault) = fault_in(table, file).await? else { continue };
        if latest_sealed.is_some() && !file.holds_running && file.oldest() <= latest_sealed {
            return Err(DeriveError::SealedDamaged { table: table.kind(), fault: format!("{} {fault}", file.name()) });
        }
        change.removed.push(file.clone());
    }
    if latest_sealed.is_none() && table.pending_rows(snapshot, Shards::ALL).await.is_err() {
        change.pending = Some(Pending { shards: Shards::ALL, rows: Vec::new(), reach: Reach::default() });
    }
    Ok(change)
}
