//! Assembles traces from their spans and their stored scores.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tracelake_assemble::{Assembler, LearnedTimeouts, Rules, Ruling};
use tracelake_model::{BatchBuilder, Call, CallOf, Lend, Row, Span, Task, TaskState, Time};
use tracelake_store::shard::{Key, keys_in};

use super::gather::Plan;
use super::held::Gathered;
use super::scores::Rulings;
use super::{RefreshSettings, Refresher, View};
use crate::error::Result;
use crate::find::{By, Depth, Keys};

/// More would wait for the one thread that reads.
const MOST_WORKERS: usize = 4;

/// Where some traces' spans are.
pub(crate) enum Source<'a> {
    Memory(Vec<Gathered<Span>>),
    Files(&'a Keys),
}

/// All the new rows of some traces.
pub(crate) struct Derived {
    pub(crate) closed: RecordBatch,
    pub(crate) running: RecordBatch,
    pub(crate) calls: RecordBatch,
    /// The latest start of the tasks that are sealed.
    pub(super) latest_sealed: Option<Time>,
}

impl Derived {
    /// For tasks whose calls stay as they are.
    pub(super) fn of_tasks(tasks: Vec<Task>) -> Self {
        let mut derived = DerivedBuilder::expecting(tasks.len(), 0);
        tasks.into_iter().for_each(|task| derived.add_task(task));
        derived.finish()
    }

    /// The keys of the running tasks, but for any that a closed one shares.
    pub(super) fn only_running(&self) -> Keys {
        let mut running: Keys = keys_in(&self.running).collect();
        for key in keys_in(&self.closed).filter(|_| self.running.num_rows() > 0) {
            running.remove(&key);
        }
        running
    }
}

pub(super) struct DerivedBuilder {
    closed: <Task as Row>::Builder,
    running: <Task as Row>::Builder,
    calls: <Call as Row>::Builder,
    latest_sealed: Option<Time>,
}

impl DerivedBuilder {
    pub(super) fn expecting(tasks: usize, calls: usize) -> Self {
        Self {
            closed: Task::builder(tasks),
            running: Task::builder(0),
            calls: Call::builder(calls),
            latest_sealed: None,
        }
    }

    pub(super) fn add_call(&mut self, call: &CallOf<&str>) {
        Call::push_lent(&mut self.calls, call);
    }

    pub(super) fn add_task(&mut self, task: Task) {
        self.latest_sealed = self.latest_sealed.max(task.is_sealed.then(|| task.start_time.unwrap_or_default()));
        if task.state == TaskState::Running { self.running.push(&task) } else { self.closed.push(&task) }
    }

    pub(super) fn finish(self) -> Derived {
        let Self { closed, running, calls, latest_sealed } = self;
        Derived { closed: closed.finish(), running: running.finish(), calls: calls.finish(), latest_sealed }
    }
}

/// Keeps assemblers between uses, since each remembers the prices that it has looked up.
pub(super) struct Assemblers {
    pub(super) rules: Rules,
    pub(super) learned: Mutex<Arc<LearnedTimeouts>>,
    idle: Mutex<Vec<Assembler>>,
}

impl Assemblers {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, learned: Mutex::default(), idle: Mutex::default() }
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Assembler) -> T) -> T {
        let idle = self.idle.lock().pop();
        let mut assembler = idle.unwrap_or_else(|| Assembler::new(self.rules.clone()));
        assembler.use_learned(self.learned.lock().clone());
        let result = work(&mut assembler);
        self.idle.lock().push(assembler);
        result
    }
}

fn assemble(
    assembler: &mut Assembler,
    traces: &Gathered<Span>,
    watermarks: &[Time],
    (by_trace, by_response): (&Rulings, &Rulings),
) -> Derived {
    let mut derived = DerivedBuilder::expecting(watermarks.len(), traces.row_count());
    traces.for_each(|position, spans, is_whole| {
        let rulings = [by_trace.on(spans[0].trace_id), by_response.on_responses_of(&spans)];
        let ruling = rulings.into_iter().flatten().reduce(Ruling::join);
        let task = match is_whole {
            true => assembler.assemble(spans, ruling, watermarks[position], |call| derived.add_call(call)),
            false => assembler.assemble_part(spans, ruling, |call| derived.add_call(call)),
        };
        task.into_iter().for_each(|task| derived.add_task(task));
    });
    derived.finish()
}

/// The traces that workers are assembling, in the order that they were handed over.
type InFlight = VecDeque<JoinHandle<(Derived, Gathered<Span>)>>;

impl Refresher {
    /// Hands over the rows of those of the traces that are tasks, with the spans that they were made from. `watermark`
    /// gives the time that a trace's silence is measured up to.
    pub(crate) async fn derive(
        &mut self,
        view: &View,
        source: Source<'_>,
        watermark: impl Fn(Key) -> Time,
        mut take: impl AsyncFnMut(Derived, Gathered<Span>) -> Result<()>,
    ) -> Result<()> {
        let (traces, depth) = match &source {
            Source::Memory(groups) => (&groups.iter().flat_map(Gathered::keys).collect(), Depth::Memory),
            Source::Files(traces) => (*traces, Depth::Whole),
        };
        if traces.is_empty() {
            return Ok(());
        }
        let Self { lake, finder, assemblers, settings, .. } = self;
        let scores = (&lake.scores, &view.scores);
        let has_scored_responses = !finder.finds_nothing(scores, By::Response).await?;
        let by_trace = Arc::new(Rulings::on_traces(finder, scores, &Arc::new(traces.clone()), depth).await?);
        let (groups, from_files) = match source {
            Source::Memory(groups) => (groups, &Keys::default()),
            Source::Files(traces) => (Vec::new(), traces),
        };
        let RefreshSettings { most_spans_held, most_spans_in_a_trace, .. } = *settings;
        let plan =
            Plan::new(finder, (&lake.spans, &view.spans), from_files, most_spans_held, most_spans_in_a_trace).await?;

        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
        let mut in_flight = InFlight::new();
        let mut hand_over = async |traces: Gathered<Span>| {
            let responses: Keys = if has_scored_responses { traces.response_keys().collect() } else { Keys::default() };
            let by_response = Rulings::on_responses(finder, scores, responses, depth).await?;
            let watermarks: Vec<Time> = traces.keys().map(&watermark).collect();
            let assemblers = assemblers.clone();
            let by_trace = by_trace.clone();
            in_flight.push_back(tokio::task::spawn_blocking(move || {
                let derived =
                    assemblers.with(|assembler| assemble(assembler, &traces, &watermarks, (&by_trace, &by_response)));
                (derived, traces)
            }));
            let is_full = in_flight.len() > workers;
            if let Some(oldest) = in_flight.pop_front_if(|_| is_full) {
                let (derived, spans) = oldest.await?;
                take(derived, spans).await?;
            }
            Result::Ok(())
        };
        for group in groups {
            hand_over(group).await?;
        }
        for mut pass in plan.passes::<Span>() {
            while let Some(traces) = pass.next(&lake.spans).await? {
                hand_over(traces).await?;
            }
        }
        for assembling in in_flight {
            let (derived, spans) = assembling.await?;
            take(derived, spans).await?;
        }
        Ok(())
    }
}
