//! Revises tasks from their stored rows, without their spans. That is all that can be done for a sealed task, whose
//! spans have expired or were too many, and all that a score or a price needs.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use tracelake_assemble::apply_ruling;
use tracelake_model::{Call, Lend, Packed, Row, Task, Text};
use tracelake_store::shard::{key_of, keys_in, rows_where};
use tracelake_store::{DataFile, Shards};

use super::derive::{Derived, DerivedBuilder};
use super::gather::Plan;
use super::round::Output;
use super::scores::Rulings;
use super::{Refresher, View};
use crate::error::Result;
use crate::find::{By, Depth, FileIndex, Keys, is_among};

impl Refresher {
    /// Those of the traces whose tasks are sealed.
    pub(super) async fn sealed_among(&mut self, view: &View, traces: &Keys, depth: Depth) -> Result<Keys> {
        let mut sealed = Keys::default();
        if !view.has_sealed() || traces.is_empty() {
            return Ok(sealed);
        }
        let table = &self.lake.tasks;
        for batch in table.pending_rows(&view.tasks, Shards::ALL).await? {
            let tasks = Task::from_batch(&rows_where(&batch, |key| traces.contains(&key))?)?;
            sealed.extend(tasks.iter().filter(|task| task.is_sealed).map(|task| key_of(&task.trace_id)));
        }
        let pieces = self.finder.candidates((table, &view.tasks), By::Trace, traces, depth).await?;
        let note = |_: &_, index: &FileIndex| {
            sealed.extend(index.find(traces).into_iter().map(|(key, _)| key).filter(|key| index.is_sealed(*key)));
        };
        self.finder.indexes.each(table, By::Trace, &pieces, note).await?;
        Ok(sealed)
    }

    /// Hands over the traces' closed tasks, with their scores applied.
    async fn each_scored(
        &mut self,
        view: &View,
        shards: Shards,
        traces: Keys,
        mut take: impl AsyncFnMut(Vec<Task>) -> Result<()>,
    ) -> Result<()> {
        if traces.is_empty() {
            return Ok(());
        }
        let Self { lake, finder, .. } = self;
        let mut traces = Arc::new(traces);
        let rulings = Rulings::on_traces(finder, (&lake.scores, &view.scores), &traces, Depth::Whole).await?;
        let mut revise = async |mut tasks: Vec<Task>| {
            for task in &mut tasks {
                apply_ruling(task, rulings.on(&task.trace_id));
            }
            take(tasks).await
        };
        for batch in lake.tasks.pending_rows(&view.tasks, shards).await? {
            let revised = rows_where(&batch, |key| traces.contains(&key))?;
            for key in keys_in(&revised) {
                Arc::make_mut(&mut traces).remove(&key);
            }
            revise(Task::from_batch(&revised)?).await?;
        }
        for file in finder.files_with((&lake.tasks, &view.tasks), &traces).await? {
            let mut batches = lake.tasks.recall(&file, lake.tasks.schema(), Some(is_among(&traces))).await?;
            while let Some(batch) = batches.try_next().await? {
                revise(Task::from_batch(&batch)?).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn rescore(
        &mut self,
        view: &View,
        shards: Shards,
        traces: Keys,
        output: &mut Output,
    ) -> Result<()> {
        self.each_scored(view, shards, traces, async |tasks| output.add(Derived::of_tasks(tasks)).await).await
    }

    /// For a renewal, during which no rows are pending.
    pub(super) async fn reprice(&mut self, view: &View, traces: Keys, output: &mut Output) -> Result<()> {
        let mut tasks = HashMap::<Text, Task>::default();
        let hold = async |some: Vec<Task>| {
            tasks.extend(some.into_iter().map(|task| (task.trace_id.clone(), task)));
            Ok(())
        };
        self.each_scored(view, Shards::ALL, traces.clone(), hold).await?;
        let Self { lake, finder, assemblers, settings, .. } = self;
        let plan = Plan::new(finder, (&lake.calls, &view.calls), &traces, settings.most_spans_held, usize::MAX).await?;
        for mut pass in plan.passes::<Call>() {
            while let Some(traces) = pass.next(&lake.calls).await? {
                let mut repriced = DerivedBuilder::expecting(0, traces.row_count());
                assemblers.with(|assembler| {
                    traces.for_each(|_, calls, _| {
                        if let Some(mut task) = tasks.remove(calls[0].trace_id) {
                            assembler.reprice(&mut task, calls, |call| repriced.add_call(call));
                            repriced.add_task(task);
                        }
                    });
                });
                output.add(repriced.finish()).await?;
            }
        }
        // These made no calls, or their calls have expired too.
        output.add(Derived::of_tasks(tasks.into_values().collect())).await
    }

    /// The traces with a call in these files that would now get another price.
    pub(super) async fn mispriced_in(&self, files: &[Arc<DataFile>]) -> Result<Keys> {
        let mut traces = Keys::default();
        for file in files {
            let mut batches = self.lake.calls.scan_whole(file, None).await?;
            while let Some(batch) = batches.try_next().await? {
                let (pack, mut packed) = (Call::packer(&batch)?, Packed::expecting(batch.num_rows()));
                (0..batch.num_rows()).try_for_each(|row| pack(row, &mut packed))?;
                let calls = Call::unpack(&packed);
                self.assemblers.with(|assembler| {
                    traces.extend(
                        calls.iter().filter(|call| !assembler.prices_alike(call)).map(|call| key_of(call.trace_id)),
                    );
                });
            }
        }
        Ok(traces)
    }
}
