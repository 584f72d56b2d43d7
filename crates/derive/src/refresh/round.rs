//! Carries one round's work out: makes some traces' rows again, and puts them in place of their old ones.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tracelake_model::{Span, Time};
use tracelake_store::shard::keys_in;
use tracelake_store::{Change, Shards};

use super::derive::{Derived, Source};
use super::held::Gathered;
use super::open::OpenTraces;
use super::revision::{Fold, Revision};
use super::silences::Observed;
use super::view::sealed_marker;
use super::{Refresher, View, running};
use crate::error::Result;
use crate::find::{Files, Keys};

/// The traces that a round gives new rows. None is in two of the first four sets.
#[derive(Default)]
pub(super) struct Work {
    /// They are open, and are assembled from the spans in memory.
    pub(super) from_memory: Keys,
    /// They are assembled from their stored spans.
    pub(super) from_files: Keys,
    /// Their stored tasks get their scores.
    pub(super) rescored: Keys,
    /// Their stored tasks get their scores, and their stored calls are priced again.
    pub(super) repriced: Keys,
    /// Those from memory that have closed before, and so may have rows to replace.
    pub(super) reopened: Keys,
    /// The traces that a later round of the same backlog writes again.
    pub(super) counted_later: Keys,
    /// Whether the traces from files that turn out to be running are kept in memory.
    pub(super) keeps_running: bool,
    pub(super) fold: Fold,
    /// The files of `calls` and of `tasks` that count as renewed afterwards.
    pub(super) renewed: [Files; 2],
}

/// What a round is to commit.
pub(super) struct Changes {
    pub(super) calls: Change,
    pub(super) tasks: Change,
    pub(super) task_count: u64,
    pub(super) observed: Observed,
}

/// The new rows of a round, on their way to the tables.
pub(super) struct Output {
    tasks: Revision,
    calls: Revision,
    running: Vec<RecordBatch>,
    task_count: u64,
    counted_later: Keys,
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
        self.running.push(running);
        self.calls.add(calls).await?;
        self.tasks.add(closed).await
    }

    /// Only a task that was assembled tells of its agent's silences, or a late score would count it again.
    async fn add_assembled(&mut self, derived: Derived) -> Result<()> {
        self.observed.note(&derived.closed, self.began_at)?;
        self.add(derived).await
    }
}

impl Refresher {
    pub(super) async fn carry_out(
        &mut self,
        view: &View,
        shards: Shards,
        work: Work,
        open: &mut OpenTraces,
    ) -> Result<Changes> {
        let Work { from_memory, from_files, rescored, repriced, reopened, counted_later, keeps_running, fold, renewed } =
            work;
        let lake = self.lake.clone();
        // A renewal goes by stored rows alone.
        let most_rows = if view.is_renewing() { u64::MAX } else { self.settings.most_rows_rewritten_at_once };
        let with_new_calls = Arc::new(&(&from_files | &repriced) | &(&reopened & &from_memory));
        let with_new_tasks =
            if rescored.is_empty() { with_new_calls.clone() } else { Arc::new(&*with_new_calls | &rescored) };
        let mut output = Output {
            tasks: Revision::begin(&mut self.finder, (&lake.tasks, &view.tasks), shards, with_new_tasks, most_rows)
                .await?,
            calls: Revision::begin(&mut self.finder, (&lake.calls, &view.calls), shards, with_new_calls, most_rows)
                .await?,
            running: Vec::new(),
            task_count: 0,
            counted_later,
            latest_sealed: None,
            observed: Observed::default(),
            began_at: lake.now(),
        };

        let in_memory = Source::Memory(open.take(&from_memory));
        let keep = async |derived: Derived, spans: Gathered<Span>| {
            open.keep(spans, &derived.only_running());
            output.add_assembled(derived).await
        };
        self.derive(view, in_memory, |_| view.watermark, keep).await?;
        let adopt = async |derived: Derived, spans: Gathered<Span>| {
            if keeps_running {
                open.adopt(spans, &derived.only_running());
            }
            output.add_assembled(derived).await
        };
        self.derive(view, Source::Files(&from_files), |_| view.watermark, adopt).await?;
        self.rescore(view, shards, rescored, &mut output).await?;
        self.reprice(view, repriced, &mut output).await?;

        let [renewed_calls, renewed_tasks] = renewed;
        let calls = output.calls.finish(&mut self.finder, fold, &renewed_calls).await?;
        let mut tasks = output.tasks.finish(&mut self.finder, fold, &renewed_tasks).await?;
        let mut assembled = from_files;
        assembled.extend(from_memory);
        let running_files = view.running_files(shards);
        let place = (&lake.tasks, running_files.as_slice());
        running::replace(&mut self.finder.indexes, place, shards, &assembled, output.running, &mut tasks).await?;
        tasks.markers.extend(output.latest_sealed.map(|start| sealed_marker(&view.tasks, start)));
        Ok(Changes { calls, tasks, task_count: output.task_count, observed: output.observed })
    }
}
