//! Sealed tasks: those whose spans have expired, or were too many. They follow prices and scores, and ignore spans.

use std::sync::Arc;

use foldhash::HashMap;
use tracelake_assemble::apply_ruling;
use tracelake_model::{Call, Task, Text, Time};
use tracelake_store::{DataFile, Marker, Snapshot};

use super::cache::{TraceSet, Traced};
use super::derive::DerivedBuilder;
use super::gather::Plan;
use super::round::Output;
use super::scores::Rulings;
use super::{Derived, Refresher, View};
use crate::error::Result;

/// False if no task has ever been sealed.
pub(super) fn has_sealed(tasks: &Snapshot) -> bool {
    tasks.marker(&Marker::Sealed).is_some()
}

/// The marker for a commit that seals tasks which started up to this time.
pub(crate) fn sealed_marker(tasks: &Snapshot, latest_start: Time) -> (Marker, i64) {
    (Marker::Sealed, tasks.marker(&Marker::Sealed).unwrap_or(i64::MIN).max(latest_start.0))
}

/// A rebuild reads no other file of `tasks`, and so mends any other that is damaged.
pub(super) fn files_that_may_be_sealed(tasks: &Snapshot) -> Vec<Arc<DataFile>> {
    let Some(latest) = tasks.marker(&Marker::Sealed).map(Time) else { return Vec::new() };
    tasks.files().iter().filter(|file| !file.holds_running && file.oldest() <= Some(latest)).cloned().collect()
}

impl Refresher {
    /// Those of the traces whose tasks are sealed.
    pub(super) async fn sealed_among(
        &mut self,
        traces: &TraceSet,
        files: &[Arc<DataFile>],
        pending: &[Task],
    ) -> Result<TraceSet> {
        let mut sealed: TraceSet =
            pending.iter().filter(|task| task.is_sealed).map(Traced::key).filter(|key| traces.contains(key)).collect();
        let files = if traces.is_empty() { &[] } else { files };
        self.cache.each_index(&self.lake.tasks, files, |_, index| sealed.extend(index.sealed_among(traces))).await?;
        Ok(sealed)
    }

    /// For a rebuild: prices every sealed task again from its calls, and applies the scores that `rescored` have got.
    pub(super) async fn carry_sealed(&mut self, view: &View, rescored: TraceSet, output: &mut Output) -> Result<()> {
        let Self { lake, cache, assemblers, settings, .. } = self;
        let rulings = Rulings::on_traces(cache, &lake.scores, view.scores.files(), &rescored.into()).await?;
        let candidates = files_that_may_be_sealed(&view.tasks);
        for file in &cache.files_where(&lake.tasks, &candidates, |_, index| index.has_sealed()).await? {
            let sealed = lake.tasks.read_rows::<Task>(file).await?.into_iter().filter(|task| task.is_sealed);
            let mut tasks: HashMap<Text, Task> = sealed.map(|task| (task.trace_id.clone(), task)).collect();
            for task in tasks.values_mut() {
                apply_ruling(task, rulings.on(&task.trace_id));
            }
            let keys = tasks.values().map(Traced::key).collect();
            let until = file.newest().map(|newest| newest.plus(std::time::Duration::from_micros(1)));
            let files: Vec<_> =
                view.calls.files().iter().filter(|calls| calls.may_hold(file.oldest(), until)).cloned().collect();
            let plan = Plan::new(cache, &lake.calls, &files, &keys, settings.most_spans_held, usize::MAX).await?;
            for mut pass in plan.passes::<Call>(&TraceSet::default()) {
                while let Some(traces) = pass.next(cache, &lake.calls).await? {
                    let mut repriced = DerivedBuilder::expecting(0, traces.row_count());
                    traces.for_each(|_, calls, _| {
                        if let Some(mut task) = tasks.remove(calls[0].trace_id) {
                            assemblers
                                .with(|assembler| assembler.reprice(&mut task, calls, |call| repriced.add_call(call)));
                            repriced.add_task(task);
                        }
                    })?;
                    output.add(repriced.finish()).await?;
                }
            }
            // These made no calls, or their calls have expired too.
            output.add(Derived::of_tasks(tasks.into_values().collect())).await?;
        }
        Ok(())
    }
}
