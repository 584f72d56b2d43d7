//! One refresh: finds the traces that new facts or the passing of time touch, and replaces their rows.

use std::sync::Arc;

use futures::TryStreamExt;
use tokio::task::JoinHandle;
use tracelake_assemble::{Assembled, apply_scores};
use tracelake_model::{Call, Row, Score, Span, Task, TaskState, Time};

use super::cache::{INDEX_BUDGET_BYTES, TraceSet, key_of, trace_test};
use super::gather::Plan;
use super::revision::{Derived, PENDING_MARKER, Revision, read_pending};
use super::scores::{ByResponse, success_scores, verdicts_on};
use super::{Goal, RULES_MARKER, Refreshed, Refresher, SCORES_CURSOR, SPANS_CURSOR, View};
use crate::error::Result;
use crate::table::Change;
use crate::{DataFile, Snapshot};

/// An index entry in each of `spans`, `tasks` and `calls`.
const INDEX_BYTES_PER_TASK: u64 = 36;

/// The new rows of a round, on their way to the tables.
struct Output {
    tasks: Revision<Task>,
    calls: Revision<Call>,
    running: Vec<Task>,
    task_count: u64,
}

impl Output {
    async fn add_task(&mut self, task: Task) -> Result<()> {
        self.task_count += 1;
        if task.state == TaskState::Running {
            self.running.push(task);
            return Ok(());
        }
        self.tasks.add(vec![task]).await
    }
}

/// The files that a round looks for its traces in.
struct Reach {
    spans: Vec<Arc<DataFile>>,
    scores: Vec<Arc<DataFile>>,
    tasks: Vec<Arc<DataFile>>,
    calls: Vec<Arc<DataFile>>,
}

impl Refresher {
    /// `None` if another process committed first.
    pub(super) async fn round(&mut self, goal: Goal) -> Result<Option<Refreshed>> {
        let lake = self.lake.clone();
        let view = View::read(&lake).await?;
        self.cache
            .keep_only([&view.spans, &view.scores, &view.tasks, &view.calls].into_iter().flat_map(Snapshot::files));
        let fingerprint = self.rules.fingerprint();
        let rebuild = goal == Goal::Rebuild || !view.follows(fingerprint).await?;
        if rebuild && goal != Goal::Rebuild && !view.tasks.files().is_empty() {
            tracing::warn!(
                "these prices or settings differ from the stored ones, so every task is derived again; if that is unintended, pass the usual --config"
            );
        }
        let (new_spans, new_scores) =
            if rebuild { (view.spans.files().to_vec(), Vec::new()) } else { view.unread_files().await? };

        let running_file = view.tasks.files().iter().find(|file| file.holds_running).cloned();
        let (mut running, mut pending_tasks, mut pending_calls) = (Vec::<Task>::new(), Vec::<Task>::new(), Vec::new());
        if let Some(file) = running_file.as_ref().filter(|_| !rebuild) {
            running = lake.tasks.read_rows(file).await?;
        }
        let timeout = self.rules.task_timeout;
        let has_timed_out =
            |task: &&Task| task.last_active_time.is_none_or(|time| time.plus(timeout) <= view.watermark);
        let mut reassembled: TraceSet = running.iter().filter(has_timed_out).map(Derived::key).collect();
        let sweep = goal != Goal::Refresh;
        let has_rows_to_sweep = sweep && view.has_pending().await?;
        if !rebuild && !has_rows_to_sweep && new_spans.is_empty() && new_scores.is_empty() && reassembled.is_empty() {
            return Ok(Some(Refreshed::default()));
        }
        if !rebuild {
            (pending_tasks, pending_calls) =
                (read_pending(&lake, &view.tasks).await?, read_pending::<Call>(&lake, &view.calls).await?);
        }
        let revised_times = pending_tasks.iter().chain(&running).map(|task| task.start_time);
        let reach = self.reach(
            &view,
            &new_spans,
            revised_times.chain(pending_calls.iter().map(|call| call.task_start_time)),
            rebuild,
        );

        for file in &new_spans {
            reassembled.extend(&self.cache.index(&lake.spans, file).await?.keys);
        }
        reassembled.extend(
            ByResponse::read(&mut self.cache, &lake.scores, &new_scores)
                .await?
                .traces(&lake.spans, &reach.spans)
                .await?,
        );
        let by_response = ByResponse::read(&mut self.cache, &lake.scores, &reach.scores).await?;
        let mut rescored = TraceSet::default();
        for file in &new_scores {
            let scores = success_scores(&mut self.cache, &lake.scores, file).await?;
            rescored.extend(scores.iter().filter_map(|score| score.trace_id.as_deref()).map(key_of));
        }
        if !by_response.is_empty() {
            // Which scores a task has then depends on its spans.
            reassembled.extend(rescored.drain());
        }
        // A running task has no outcome yet; its scores are read when it closes.
        running.retain(|task| !reassembled.contains(&task.key()));
        rescored.retain(|key| !reassembled.contains(key));
        for task in &running {
            rescored.remove(&task.key());
        }

        let rescored_pending: Vec<Task> =
            pending_tasks.iter().filter(|task| rescored.contains(&task.key())).cloned().collect();
        let reassembled = Arc::new(reassembled);
        let replaced = if rescored.is_empty() {
            reassembled.clone()
        } else {
            Arc::new(reassembled.union(&rescored).copied().collect())
        };
        let mut output = Output {
            tasks: Revision::begin(&mut self.cache, &lake.tasks, &reach.tasks, pending_tasks, replaced, &self.settings)
                .await?,
            calls: Revision::begin(
                &mut self.cache,
                &lake.calls,
                &reach.calls,
                pending_calls,
                reassembled.clone(),
                &self.settings,
            )
            .await?,
            running,
            task_count: 0,
        };
        self.reassemble(&reach, &reassembled, &by_response, view.watermark, &mut output).await?;
        self.rescore(&reach, rescored, rescored_pending, &mut output).await?;

        let mut calls = output.calls.finish(&lake, &mut self.cache, &reach.calls, sweep).await?;
        let mut tasks = output.tasks.finish(&lake, &mut self.cache, &reach.tasks, sweep).await?;
        tasks.removed.extend(running_file);
        if !output.running.is_empty() {
            let file = lake.tasks.write_file(vec![Task::to_batch(&output.running)]).await?;
            tasks.added.push(DataFile { holds_running: true, ..file });
        }
        if rebuild {
            for (change, snapshot) in [(&mut calls, &view.calls), (&mut tasks, &view.tasks)] {
                change.removed = snapshot.files().to_vec();
                change.markers = vec![(RULES_MARKER.into(), fingerprint), (PENDING_MARKER.into(), 0)];
            }
        }
        let is_committed = self.commit(&view, &calls, tasks).await?;
        Ok(is_committed.then_some(Refreshed { tasks: output.task_count, was_rebuilt: rebuild }))
    }

    /// `calls` goes first, and the cursors move with `tasks`. After a crash between the two the round is repeated,
    /// and replaces the same traces' calls again.
    async fn commit(&self, view: &View, calls: &Change, mut tasks: Change) -> Result<bool> {
        let changes_calls = !(calls.added.is_empty() && calls.removed.is_empty() && calls.markers.is_empty());
        if changes_calls && !self.lake.calls.commit_after(&view.calls, calls).await? {
            return Ok(false);
        }
        tasks.markers.extend([(SPANS_CURSOR.into(), view.spans.version), (SCORES_CURSOR.into(), view.scores.version)]);
        self.lake.tasks.commit_after(&view.tasks, &tasks).await
    }

    /// Every file, until the lake outgrows the index. Then those within the revision window of the rows at hand.
    fn reach(
        &self,
        view: &View,
        new_spans: &[Arc<DataFile>],
        revised: impl Iterator<Item = Option<Time>>,
        rebuild: bool,
    ) -> Reach {
        let task_count: u64 = view.tasks.files().iter().map(|file| file.rows).sum();
        let newest =
            view.spans.files().iter().filter_map(|file| file.newest()).max().map(|time| time.min(self.lake.now()));
        let at_hand = new_spans.iter().map(|file| Some(file.times?.0)).chain(revised).chain([newest]);
        let is_large = task_count * INDEX_BYTES_PER_TASK > INDEX_BUDGET_BYTES as u64;
        let horizon = at_hand
            .min()
            .flatten()
            .filter(|_| is_large && !rebuild)
            .map(|time| time.minus(self.settings.revision_window));
        let within = |snapshot: &Snapshot| {
            snapshot
                .files()
                .iter()
                .filter(|file| !file.holds_running && file.may_hold(horizon, None))
                .cloned()
                .collect()
        };
        let (tasks, calls) = if rebuild { Default::default() } else { (within(&view.tasks), within(&view.calls)) };
        Reach { spans: within(&view.spans), scores: within(&view.scores), tasks, calls }
    }

    async fn reassemble(
        &mut self,
        reach: &Reach,
        traces: &TraceSet,
        by_response: &ByResponse,
        watermark: Time,
        output: &mut Output,
    ) -> Result<()> {
        let plan =
            Plan::new(&mut self.cache, &self.lake.spans, reach.spans.iter(), traces, self.settings.most_spans_held)
                .await?;
        for pass in 0..plan.passes {
            let mut pass = plan.pass(pass);
            let verdicts = verdicts_on(&mut self.cache, &self.lake.scores, &reach.scores, &pass.keys).await?;
            // Some traces are assembled on another thread while the next are read.
            let mut in_flight: Option<JoinHandle<Vec<Assembled>>> = None;
            loop {
                let traces = pass.next(&mut self.cache, &self.lake.spans).await?;
                let assembled = match in_flight.take() {
                    Some(assembling) => assembling.await?,
                    None => Vec::new(),
                };
                if let Some(traces) = traces {
                    let scores_of = |spans: &Vec<Span>| {
                        verdicts.of(&spans[0].trace_id).into_iter().chain(by_response.of(spans)).collect()
                    };
                    let (scores, assembler): (Vec<Vec<Score>>, _) =
                        (traces.iter().map(scores_of).collect(), self.assembler.clone());
                    in_flight = Some(tokio::task::spawn_blocking(move || {
                        let mut assembler = assembler.lock();
                        traces
                            .into_iter()
                            .zip(scores)
                            .filter_map(|(spans, scores)| assembler.assemble(spans, &scores, watermark))
                            .collect()
                    }));
                }
                for Assembled { task, calls } in assembled {
                    output.add_task(task).await?;
                    output.calls.add(calls).await?;
                }
                if in_flight.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A score changes only the outcome, so the stored row is revised without reading the trace's spans.
    async fn rescore(
        &mut self,
        reach: &Reach,
        mut traces: TraceSet,
        from_pending: Vec<Task>,
        output: &mut Output,
    ) -> Result<()> {
        let verdicts = verdicts_on(&mut self.cache, &self.lake.scores, &reach.scores, &traces).await?;
        let mut revise = async |tasks: Vec<Task>| {
            for mut task in tasks {
                let scores = verdicts.of(&task.trace_id);
                apply_scores(&mut task, &scores);
                output.add_task(task).await?;
            }
            Result::Ok(())
        };
        for task in &from_pending {
            traces.remove(&task.key());
        }
        revise(from_pending).await?;
        let traces = Arc::new(traces);
        for file in reach.tasks.iter().filter(|_| !traces.is_empty()) {
            if self.cache.index(&self.lake.tasks, file).await?.find(&traces).is_empty() {
                continue;
            }
            let wanted = traces.clone();
            let mut batches =
                self.cache.scan(&self.lake.tasks, file, trace_test(move |key| wanted.contains(&key))).await?;
            while let Some(batch) = batches.try_next().await? {
                revise(Task::from_batch(&batch)?).await?;
            }
        }
        Ok(())
    }
}
