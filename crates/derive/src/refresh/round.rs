//! One refresh: finds the traces that new facts or the passing of time touch, and replaces their rows.

use std::sync::Arc;

use futures::TryStreamExt;
use tracelake_assemble::apply_ruling;
use tracelake_model::{Call, Row, Task, Time};
use tracelake_store::pending::read_pending;
use tracelake_store::{Change, Commit, DataFile, Marker, Snapshot};

use super::cache::{FileIndex, TraceSet, Traced, keys_in};
use super::excerpt::is_among;
use super::portion::{Cursors, split_at};
use super::revision::{Revision, fold_pending};
use super::running::Running;
use super::scores::Rulings;
use super::sealed::{files_that_may_be_sealed, has_sealed, sealed_marker};
use super::silences::Observed;
use super::{Derived, Facts, Goal, Refreshed, Refresher, View};
use crate::error::{DeriveError, Result};

/// An index entry of 12 bytes in each of four tables, and more where a trace's spans are in several files.
const INDEX_BYTES_PER_TASK: u64 = 60;

/// The new rows of a round, on their way to the tables.
pub(super) struct Output {
    tasks: Revision<Task>,
    calls: Revision<Call>,
    running: Running,
    most_running: usize,
    task_count: u64,
    /// The traces that a later round of the same backlog writes again.
    counted_later: TraceSet,
    /// The latest start of the tasks that are sealed.
    latest_sealed: Option<Time>,
    observed: Observed,
    began_at: Time,
}

impl Output {
    pub(super) async fn add(&mut self, Derived { closed, running, calls, latest_sealed }: Derived) -> Result<()> {
        let keys = keys_in(&closed).chain(keys_in(&running));
        self.task_count += keys.filter(|key| !self.counted_later.contains(key)).count() as u64;
        self.latest_sealed = self.latest_sealed.max(latest_sealed);
        self.observed.note(&closed, self.began_at)?;
        self.running.add(running)?;
        if self.running.count() > self.most_running {
            return Err(DeriveError::TooManyRunning(self.most_running));
        }
        self.calls.add(calls).await?;
        self.tasks.add(closed).await
    }
}

/// The files that a round looks for its traces in.
struct Reach {
    facts: Facts,
    tasks: Vec<Arc<DataFile>>,
    calls: Vec<Arc<DataFile>>,
}

/// The rows that the last round left unsettled.
#[derive(Default)]
struct Unsettled {
    running: Running,
    pending_tasks: Vec<Task>,
    pending_calls: Vec<Call>,
}

impl Refresher {
    /// As many rounds as the facts stored so far need. `None` if another process committed first.
    pub(crate) async fn rounds(&mut self, goal: Goal) -> Result<Option<Refreshed>> {
        let mut view = View::read(&self.lake).await?;
        let keeps_stored_rows = self.settings.keeps_stored_rows;
        if !view.follows(self.fingerprint) && goal != Goal::Rebuild && !keeps_stored_rows {
            tracing::warn!("prices, settings or tracelake's version have changed, so every task is derived again");
        }
        self.observed = Observed::default();
        self.learn_timeouts(false).await?;
        let end = Cursors::at_end(&view);
        let most_rows = self.settings.most_rows_in_a_round;
        let mut total = Refreshed::default();
        loop {
            let tables = [&view.spans, &view.scores, &view.tasks, &view.calls];
            self.cache.keep_only(tables.into_iter().flat_map(Snapshot::files));
            let is_anew = (goal == Goal::Rebuild && !total.was_rebuilt)
                || !(view.was_derived_under(self.fingerprint) || keeps_stored_rows)
                || view.is_ahead_of_facts()
                || view.has_lost_facts();
            if is_anew && keeps_stored_rows {
                return Err(DeriveError::RulesUnknown);
            }
            let cursors = match is_anew {
                true => Cursors::after_replacement(&view, most_rows),
                false => Cursors::after_revision(&view, most_rows),
            };
            let is_last = cursors.have_reached(end) || cursors == Cursors::at_end(&view);
            let tasks = match is_anew {
                true => self.derive_all(view, cursors).await?,
                false => self.derive_touched(&view, cursors, is_last && goal != Goal::Refresh).await?,
            };
            let Some(tasks) = tasks else { return Ok(None) };
            total = Refreshed { tasks: total.tasks + tasks, was_rebuilt: total.was_rebuilt || is_anew };
            self.learn_timeouts(goal != Goal::Refresh).await?;
            if is_last && self.reopened.is_empty() {
                return Ok(Some(total));
            }
            view = View::read(&self.lake).await?;
        }
    }

    /// Like `derive_touched`, it gives the number of tasks that it wrote.
    async fn derive_all(&mut self, mut view: View, mut cursors: Cursors) -> Result<Option<u64>> {
        // Otherwise the stored rows are not read at all, so a rebuild mends them whatever their state.
        if has_sealed(&view.tasks) && view.has_pending() {
            fold_pending(&self.lake, &mut self.cache).await?;
            view = View::read(&self.lake).await?;
            if view.has_pending() {
                return Ok(None);
            }
            cursors = Cursors::at_end(&view);
        }
        let reach = Reach { facts: Facts::all(&view), tasks: Vec::new(), calls: Vec::new() };
        let (spans, later_spans) = split_at(&reach.facts.spans, cursors.spans);
        let mut traces = self.cache.traces_in(&self.lake.spans, &spans).await?;
        let mut output = self.begin(&reach, Unsettled::default(), Arc::default(), Arc::default()).await?;
        output.counted_later = self.also_in(&later_spans, &traces).await?;
        if has_sealed(&view.tasks) {
            let sealed = self.sealed_among(&traces, &files_that_may_be_sealed(&view.tasks), &[]).await?;
            traces.retain(|key| !sealed.contains(key));
            let [rescored, _] = self.judged_by(&view.unread_files().1, &[]).await?;
            self.carry_sealed(&view, rescored, &mut output).await?;
        }
        self.derive(&reach.facts, &traces, |_| view.watermark, async |derived| output.add(derived).await).await?;
        let task_count = output.task_count;
        let [mut calls, mut tasks] = self.finish(&view, &reach, output, false).await?;
        for (change, snapshot) in [(&mut calls, &view.calls), (&mut tasks, &view.tasks)] {
            change.removed = snapshot.files().to_vec();
            change.markers.extend([(Marker::Rules, self.fingerprint), (Marker::Pending, 0)]);
        }
        tasks.markers.extend(view.spans.marker(&Marker::Withdrawn).map(|time| (Marker::Withdrawn, time)));
        Ok(self.commit(&view, cursors, &calls, tasks).await?.has_landed().then_some(task_count))
    }

    async fn derive_touched(&mut self, view: &View, cursors: Cursors, sweep: bool) -> Result<Option<u64>> {
        let lake = self.lake.clone();
        let (unread_spans, unread_scores) = view.unread_files();
        let mut unsettled = Unsettled::default();
        let (new_spans, later_spans) = split_at(&unread_spans, cursors.spans);
        let (new_scores, _) = split_at(&unread_scores, cursors.scores);
        unsettled.running = Running::read(&lake.tasks, &view.tasks).await?;
        let learned = self.assemblers.learned.lock().clone();
        let mut reassembled = unsettled.running.timed_out(&self.assemblers.rules.timeouts, &learned, view.watermark)?;
        reassembled.extend(self.reopened.drain());
        if !(sweep && view.has_pending()) && new_spans.is_empty() && new_scores.is_empty() && reassembled.is_empty() {
            return Ok(Some(0));
        }
        (unsettled.pending_tasks, unsettled.pending_calls) =
            futures::try_join!(read_pending(&lake, &view.tasks), read_pending(&lake, &view.calls))?;
        let reach = self.reach(view, &unread_spans, &unsettled);

        let [mut rescored, by_response] = self.judged_by(&new_scores, &reach.facts.spans).await?;
        self.cache.each_index(&lake.spans, &new_spans, |_, index| reassembled.extend(&index.keys)).await?;
        reassembled.extend(by_response);
        if !Rulings::on_responses(&mut self.cache, &lake.scores, &reach.facts.scores).await?.is_empty() {
            // Which scores a task has then depends on its spans.
            reassembled.extend(&rescored);
        }
        if has_sealed(&view.tasks) {
            let sealed = self.sealed_among(&reassembled, &reach.tasks, &unsettled.pending_tasks).await?;
            reassembled.retain(|key| !sealed.contains(key));
        }
        if self.settings.keeps_stored_rows {
            let mut closed = TraceSet::default();
            let note = |_: &Arc<DataFile>, index: &FileIndex| {
                closed.extend(index.find(&reassembled).iter().map(|(key, _)| key))
            };
            self.cache.each_index(&lake.tasks, &reach.tasks, note).await?;
            reassembled.retain(|key| !closed.contains(key));
        }
        // A running task has no outcome yet; its scores are read when it closes.
        unsettled.running.remove(&reassembled)?;
        rescored.retain(|key| !reassembled.contains(key) && !reach.facts.running.contains(key));

        let rescored_pending: Vec<Task> =
            unsettled.pending_tasks.iter().filter(|task| rescored.contains(&task.key())).cloned().collect();
        let replaced = Arc::new(&reassembled | &rescored);
        let reassembled = Arc::new(reassembled);
        let mut output = self.begin(&reach, unsettled, replaced.clone(), reassembled.clone()).await?;
        output.counted_later = self.also_in(&later_spans, &replaced).await?;
        self.derive(&reach.facts, &reassembled, |_| view.watermark, async |derived| output.add(derived).await).await?;
        self.rescore(&reach, rescored, rescored_pending, &mut output).await?;
        let task_count = output.task_count;
        let [calls, tasks] = self.finish(view, &reach, output, sweep).await?;
        Ok(self.commit(view, cursors, &calls, tasks).await?.has_landed().then_some(task_count))
    }

    /// Those of the traces that have spans in these files.
    async fn also_in(&mut self, spans: &[Arc<DataFile>], traces: &TraceSet) -> Result<TraceSet> {
        let mut found = TraceSet::default();
        let note = |_: &Arc<DataFile>, index: &FileIndex| found.extend(index.find(traces).iter().map(|(key, _)| key));
        self.cache.each_index(&self.lake.spans, spans, note).await?;
        Ok(found)
    }

    /// The sets are the traces whose stored tasks, and whose stored calls, are to be replaced.
    async fn begin(
        &mut self,
        reach: &Reach,
        rows: Unsettled,
        tasks: Arc<TraceSet>,
        calls: Arc<TraceSet>,
    ) -> Result<Output> {
        let Self { lake, cache, settings, .. } = self;
        let most_rows = settings.most_rows_rewritten_at_once;
        Ok(Output {
            tasks: Revision::begin(cache, &lake.tasks, &reach.tasks, rows.pending_tasks, tasks, most_rows).await?,
            calls: Revision::begin(cache, &lake.calls, &reach.calls, rows.pending_calls, calls, most_rows).await?,
            running: rows.running,
            most_running: settings.most_running,
            task_count: 0,
            counted_later: TraceSet::default(),
            latest_sealed: None,
            observed: Observed::default(),
            began_at: lake.now(),
        })
    }

    /// The changes to `calls` and to `tasks`.
    async fn finish(&mut self, view: &View, reach: &Reach, output: Output, sweep: bool) -> Result<[Change; 2]> {
        self.observed = output.observed;
        let Self { lake, cache, .. } = self;
        let calls = output.calls.finish(lake, cache, &view.calls, &reach.calls, sweep).await?;
        let mut tasks = output.tasks.finish(lake, cache, &view.tasks, &reach.tasks, sweep).await?;
        tasks.removed.extend(view.tasks.files().iter().filter(|file| file.holds_running).cloned());
        tasks.markers.extend(output.latest_sealed.map(|start| sealed_marker(&view.tasks, start)));
        tasks.added.extend(output.running.write(&lake.tasks).await?);
        Ok([calls, tasks])
    }

    /// `calls` goes first, and the cursors move with `tasks`. After a crash between the two the round is repeated,
    /// and replaces the same traces' calls again.
    async fn commit(&self, view: &View, cursors: Cursors, calls: &Change, mut tasks: Change) -> Result<Commit> {
        // Otherwise the calls could come from what is left of a trace whose task has been sealed since.
        if self.lake.tasks.snapshot().await?.version != view.tasks.version {
            return Ok(Commit::Lost);
        }
        if !calls.is_empty() && !self.lake.calls.commit_after(&view.calls, calls).await?.has_landed() {
            return Ok(Commit::Lost);
        }
        tasks.markers.extend(cursors.markers());
        Ok(self.lake.tasks.commit_after(&view.tasks, &tasks).await?)
    }

    /// Every file, until the lake outgrows the index. Then those within the revision window of the rows at hand.
    fn reach(&self, view: &View, new_spans: &[Arc<DataFile>], rows: &Unsettled) -> Reach {
        let revised = rows.pending_tasks.iter().map(|task| task.start_time);
        let revised =
            revised.chain(view.tasks.files().iter().filter(|file| file.holds_running).map(|file| file.oldest()));
        let revised = revised.chain(rows.pending_calls.iter().map(|call| call.task_start_time));
        let task_count: u64 = view.tasks.files().iter().map(|file| file.rows).sum();
        let newest =
            view.spans.files().iter().filter_map(|file| file.newest()).max().map(|time| time.min(self.lake.now()));
        let at_hand = new_spans.iter().map(|file| file.oldest()).chain(revised).chain([newest]);
        let is_large = task_count * INDEX_BYTES_PER_TASK > self.settings.index_bytes as u64;
        let horizon =
            at_hand.min().flatten().filter(|_| is_large).map(|time| time.minus(self.settings.revision_window));
        let within = |snapshot: &Snapshot| {
            snapshot
                .files()
                .iter()
                .filter(|file| !file.holds_running && file.may_hold(horizon, None))
                .cloned()
                .collect()
        };
        let facts =
            Facts { spans: within(&view.spans), scores: within(&view.scores), running: rows.running.keys().collect() };
        Reach { facts, tasks: within(&view.tasks), calls: within(&view.calls) }
    }

    /// A score changes only the outcome, so the stored row is revised without reading the trace's spans.
    async fn rescore(
        &mut self,
        reach: &Reach,
        traces: TraceSet,
        from_pending: Vec<Task>,
        output: &mut Output,
    ) -> Result<()> {
        let mut traces = Arc::new(traces);
        let rulings = Rulings::on_traces(&mut self.cache, &self.lake.scores, &reach.facts.scores, &traces).await?;
        let mut revise = async |mut tasks: Vec<Task>| {
            for task in &mut tasks {
                apply_ruling(task, rulings.on(&task.trace_id));
            }
            output.add(Derived::of_tasks(tasks)).await
        };
        for task in &from_pending {
            Arc::make_mut(&mut traces).remove(&task.key());
        }
        revise(from_pending).await?;
        for file in &self.cache.files_with(&self.lake.tasks, &reach.tasks, &traces).await? {
            let mut batches = self.cache.scan(&self.lake.tasks, file, Some(is_among(&traces))).await?;
            while let Some(batch) = batches.try_next().await? {
                revise(Task::from_batch(&batch)?).await?;
            }
        }
        Ok(())
    }
}
