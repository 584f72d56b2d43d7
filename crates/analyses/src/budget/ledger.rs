//! Keeps every budget's sums in memory, so that advice needs no query.
//!
//! Files never change, so each is added up once, and again only when a window's start moves within it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures::TryStreamExt;
use itertools::Itertools;
use tracelake_assemble::Rules;
use tracelake_derive::Freshness;
use tracelake_model::figures::Wording;
use tracelake_model::{Row, Task, Text, Time};
use tracelake_query::Result;
use tracelake_store::{DataFile, Lake, Shards};

use super::settings::Budget;
use super::tally::{COLUMNS, Pools, TaskSpend};

/// Closed tasks can be asked about for this long after they start. Of them and of the running ones, at most so
/// many are held.
const MEMORY: Duration = Duration::from_secs(24 * 3600);
const MOST_TASKS_HELD: u64 = 300_000;

pub(super) type Tasks = HashMap<Text, TaskSpend>;

/// The sums of one file of `tasks`, or of the revisions that are not yet in a file.
#[derive(Clone, Default)]
pub(super) struct Part {
    /// For each budget: where its window cut the file, and its pools.
    pub(super) pools: Vec<(Option<Time>, Arc<Pools>)>,
    pub(super) tasks: Option<Arc<Tasks>>,
}

/// Every budget's standing at one moment.
#[derive(Clone)]
pub struct Ledger {
    pub(super) wording: Wording,
    pub(super) budgets: Arc<Vec<Budget>>,
    /// Those that some budget uses.
    dimensions: Vec<Text>,
    pub(super) window_starts: Vec<Option<Time>>,
    files: HashMap<String, Part>,
    revised: Part,
    /// Everything sent before this is counted.
    pub(super) complete_until: Time,
}

/// Where a window's start falls in a file's times. It is the same for as long as the file's sums are.
fn cut(file: &DataFile, window_start: Option<Time>) -> Option<Time> {
    let start = window_start?;
    let after_newest = file.newest().map(|newest| Time(newest.0 + 1));
    Some(start.max(file.oldest().unwrap_or(start)).min(after_newest.unwrap_or(Time(i64::MAX))))
}

impl Ledger {
    pub fn new(budgets: Vec<Budget>, wording: Wording) -> Self {
        Self::empty(Arc::new(budgets), wording)
    }

    fn empty(budgets: Arc<Vec<Budget>>, wording: Wording) -> Self {
        Self {
            wording,
            dimensions: budgets.iter().flat_map(Budget::dimensions).unique().map(Text::from).collect(),
            budgets,
            window_starts: Vec::new(),
            files: HashMap::default(),
            revised: Part::default(),
            complete_until: Time(0),
        }
    }

    /// The ledger as the lake stands now, reusing what this one has added up.
    pub async fn refreshed(&self, lake: &Lake, rules: &Rules) -> Result<Self> {
        let now = lake.now();
        let complete_until = Freshness::of(lake, rules).await?.complete_until();
        let window_starts = self.budgets.iter().map(|budget| budget.window_start(now)).collect();
        let mut next = Self { window_starts, complete_until, ..Self::empty(self.budgets.clone(), self.wording) };
        if self.budgets.is_empty() {
            return Ok(next);
        }
        let snapshot = lake.tasks.snapshot().await?;
        let mut files: Vec<_> = snapshot.files().iter().collect();
        // An agent with a flood of running tasks has large files of them, and those are the last to be held.
        files.sort_by_key(|file| {
            (!file.holds_running, file.holds_running.then_some(file.rows), Reverse(file.newest().unwrap_or(now)))
        });
        let mut held = [0; 2];
        for file in files {
            let held = &mut held[usize::from(file.holds_running)];
            let holds_tasks =
                *held < MOST_TASKS_HELD && (file.holds_running || file.may_hold(Some(now.minus(MEMORY)), None));
            *held += if holds_tasks { file.rows } else { 0 };
            let part = next.add_up(lake, file, self.files.get(file.name()), holds_tasks).await?;
            next.files.insert(file.name().into(), part);
        }
        let mut revised = Tasks::default();
        for batch in lake.tasks.pending_rows(&snapshot, Shards::ALL).await? {
            revised.extend(Task::from_batch(&batch)?.into_iter().map(|task| TaskSpend::of(task, &self.dimensions)));
        }
        next.revised = next.revise(revised);
        Ok(next)
    }

    async fn add_up(&self, lake: &Lake, file: &DataFile, known: Option<&Part>, holds_tasks: bool) -> Result<Part> {
        let cuts: Vec<_> = self.window_starts.iter().map(|start| cut(file, *start)).collect();
        let is_current =
            |part: &&Part| part.pools.iter().map(|(cut, _)| cut).eq(&cuts) && (part.tasks.is_some() || !holds_tasks);
        if let Some(part) = known.filter(is_current) {
            return Ok(Part { pools: part.pools.clone(), tasks: part.tasks.clone().filter(|_| holds_tasks) });
        }
        let mut pools: Vec<Pools> = cuts.iter().map(|_| Pools::default()).collect();
        let mut tasks = Tasks::default();
        if holds_tasks
            || file.holds_running
            || self.window_starts.iter().any(|start| start.is_some() && file.may_hold(*start, None))
        {
            let is_used = |column: &str| self.dimensions.iter().any(|name| name.split('.').next() == Some(column));
            let columns = lake.tasks.columns_where(|name| COLUMNS.contains(&name) || is_used(name));
            let mut batches = lake.tasks.recall(file, columns, None).await?;
            while let Some(batch) = batches.try_next().await? {
                for (id, task) in
                    Task::from_batch(&batch)?.into_iter().map(|task| TaskSpend::of(task, &self.dimensions))
                {
                    self.add_to(&mut pools, &task, 1.0);
                    if holds_tasks {
                        tasks.insert(id, task);
                    }
                }
            }
        }
        Ok(Part {
            pools: cuts.into_iter().zip(pools.into_iter().map(Arc::new)).collect(),
            tasks: holds_tasks.then(|| Arc::new(tasks)),
        })
    }

    fn add_to(&self, pools: &mut [Pools], task: &TaskSpend, sign: f64) {
        for ((pools, budget), start) in pools.iter_mut().zip(self.budgets.iter()).zip(&self.window_starts) {
            pools.add(budget, *start, task, sign);
        }
    }

    /// A revision to a task that is no longer held counts once a sweep has put it in a file.
    fn revise(&self, revised: Tasks) -> Part {
        let mut pools: Vec<Pools> = self.budgets.iter().map(|_| Pools::default()).collect();
        for (id, task) in &revised {
            if let Some(stored) = self.task(id) {
                self.add_to(&mut pools, stored, -1.0);
                self.add_to(&mut pools, task, 1.0);
            }
        }
        Part { pools: pools.into_iter().map(|pools| (None, Arc::new(pools))).collect(), tasks: Some(Arc::new(revised)) }
    }

    /// Revisions first.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        std::iter::once(&self.revised).chain(self.files.values())
    }

    pub(super) fn task(&self, trace_id: &str) -> Option<&TaskSpend> {
        self.parts().find_map(|part| part.tasks.as_ref()?.get(trace_id))
    }
}
