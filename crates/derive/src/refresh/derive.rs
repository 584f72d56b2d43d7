//! Assembles traces from their stored spans and scores.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use tracelake_assemble::{Assembler, LearnedTimeouts, Rules, Ruling};
use tracelake_model::{BatchBuilder, Call, CallOf, Lend, Row, Span, Task, TaskState, Time};
use tracelake_store::DataFile;

use super::cache::{TraceKey, TraceSet};
use super::gather::{Gathered, Plan};
use super::scores::Rulings;
use super::{Refresher, View};
use crate::error::Result;

/// More would wait for the one thread that reads.
const MOST_WORKERS: usize = 4;

/// The files to look for traces in.
pub(crate) struct Facts {
    pub(crate) spans: Vec<Arc<DataFile>>,
    pub(crate) scores: Vec<Arc<DataFile>>,
    /// Traces whose spans are worth keeping at hand.
    pub(super) running: TraceSet,
}

impl Facts {
    pub(crate) fn all(view: &View) -> Self {
        Self { spans: view.spans.files().to_vec(), scores: view.scores.files().to_vec(), running: TraceSet::default() }
    }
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
) -> Result<Derived> {
    let mut derived = DerivedBuilder::expecting(watermarks.len(), traces.row_count());
    traces.for_each(|position, spans, is_whole| {
        let rulings = [by_trace.on(spans[0].trace_id), by_response.on_responses_of(&spans)];
        let ruling = rulings.into_iter().flatten().reduce(Ruling::join);
        let task = match is_whole {
            true => assembler.assemble(spans, ruling, watermarks[position], |call| derived.add_call(call)),
            false => assembler.assemble_part(spans, ruling, |call| derived.add_call(call)),
        };
        task.into_iter().for_each(|task| derived.add_task(task));
    })?;
    Ok(derived.finish())
}

impl Refresher {
    /// Hands over those of the traces that are tasks. `watermark` gives the time that a trace's silence is measured up to.
    pub(crate) async fn derive(
        &mut self,
        facts: &Facts,
        traces: &TraceSet,
        watermark: impl Fn(TraceKey) -> Time,
        mut take: impl AsyncFnMut(Derived) -> Result<()>,
    ) -> Result<()> {
        let by_response = Arc::new(Rulings::on_responses(&mut self.cache, &self.lake.scores, &facts.scores).await?);
        let most_held = self.settings.most_spans_held;
        let most_spans = self.settings.most_spans_in_a_trace;
        let plan = Plan::new(&mut self.cache, &self.lake.spans, &facts.spans, traces, most_held, most_spans).await?;
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
        for mut pass in plan.passes::<Span>(&facts.running) {
            let by_trace =
                Arc::new(Rulings::on_traces(&mut self.cache, &self.lake.scores, &facts.scores, &pass.keys).await?);
            let mut in_flight = VecDeque::new();
            while let Some(traces) = pass.next(&mut self.cache, &self.lake.spans).await? {
                let watermarks: Vec<Time> = traces.keys().map(&watermark).collect();
                let assemblers = self.assemblers.clone();
                let by_trace = by_trace.clone();
                let by_response = by_response.clone();
                in_flight.push_back(tokio::task::spawn_blocking(move || {
                    assemblers.with(|assembler| assemble(assembler, &traces, &watermarks, (&by_trace, &by_response)))
                }));
                let is_full = in_flight.len() > workers;
                if let Some(oldest) = in_flight.pop_front_if(|_| is_full) {
                    take(oldest.await??).await?;
                }
            }
            for assembling in in_flight {
                take(assembling.await??).await?;
            }
        }
        Ok(())
    }
}
