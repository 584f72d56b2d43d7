//! Gathers the rows of `sums.sql` into the cells of the whole, and of each slice.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Deserialize;
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::canary::{Cell, Slice, Sums};

use super::metric::Metric;
use super::rollout::Rollout;
use super::settings::Judged;
use super::unit::{is_to_divide, number_of};
use crate::sql::query;

/// Beyond these, the smallest slices are judged only as a part of the whole.
const MOST_SLICES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Whole,
    Agent,
    TaskType,
}

impl Level {
    /// Those that divide the rollout's tasks in a way of their own.
    fn all_of(rollout: &Rollout) -> Vec<Self> {
        let kinds = || rollout.kinds.iter();
        let agents = kinds().map(|(agent, _)| agent).dedup().count();
        let mut levels = vec![Self::Whole];
        if agents > 1 {
            levels.push(Self::Agent);
        }
        if kinds().count() > agents && kinds().any(|(_, task_type)| task_type.is_some()) {
            levels.push(Self::TaskType);
        }
        levels
    }

    /// By the numbers that `sums.sql` gives them.
    fn slices_of(self, rollout: &Rollout) -> BTreeMap<i64, SliceName> {
        let mut slices = BTreeMap::new();
        if self == Self::Whole {
            slices.insert(0, SliceName { level: self, agent: None, task_type: None });
        }
        for (agent, task_type) in &rollout.kinds {
            let text = agent.as_deref().unwrap_or_default();
            let (number, task_type) = match (self, task_type) {
                (Self::Agent, _) => (number_of(text), None),
                (Self::TaskType, Some(name)) => (number_of(&format!("{text}\x1f{name}")), task_type.clone()),
                // A crash loses a task's type, so the tasks without one are no fair slice.
                _ => continue,
            };
            slices.insert(number, SliceName { level: self, agent: agent.clone(), task_type });
        }
        slices
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SliceName {
    pub(super) level: Level,
    pub(super) agent: Option<String>,
    pub(super) task_type: Option<String>,
}

/// What `moments` gives in SQL.
type Moments = [f64; 10];

/// A row of `sums.sql`.
#[derive(Clone, Deserialize)]
struct CellRow {
    agent_number: Option<i64>,
    kind_number: Option<i64>,
    is_candidate: bool,
    step: usize,
    type_number: i64,
    /// The numbers of its units that are of several kinds.
    mixed_units: Option<Vec<i64>>,
    started_units: f64,
    mature_tasks: u64,
    mature: Moments,
    labelled: Moments,
    uncapped_cost: Moments,
    closed: Moments,
    success_rate: Moments,
    cost_per_task: Moments,
    cost_per_success: Moments,
    latency: Moments,
    reasoning_ratio: Moments,
    runaway_rate: Moments,
    /// Of the one score that the query was run for.
    score: Moments,
}

impl CellRow {
    /// That of its slice; `None` if its units are in several.
    fn number_at(&self, level: Level) -> Option<i64> {
        match level {
            Level::Whole => Some(0),
            Level::Agent => self.agent_number,
            Level::TaskType => self.kind_number,
        }
    }

    fn add(&mut self, other: &Self) {
        self.started_units += other.started_units;
        self.mature_tasks += other.mature_tasks;
        for (own, others) in [
            (&mut self.mature, other.mature),
            (&mut self.labelled, other.labelled),
            (&mut self.uncapped_cost, other.uncapped_cost),
            (&mut self.closed, other.closed),
            (&mut self.success_rate, other.success_rate),
            (&mut self.cost_per_task, other.cost_per_task),
            (&mut self.cost_per_success, other.cost_per_success),
            (&mut self.latency, other.latency),
            (&mut self.reasoning_ratio, other.reasoning_ratio),
            (&mut self.runaway_rate, other.runaway_rate),
            (&mut self.score, other.score),
        ] {
            own.iter_mut().zip(others).for_each(|(own, other)| *own += other);
        }
    }

    fn sums_of(&self, metric: &Metric) -> Sums {
        Sums::from(match metric {
            Metric::SuccessRate => self.success_rate,
            Metric::CostPerTask => self.cost_per_task,
            Metric::CostPerSuccess => self.cost_per_success,
            Metric::Latency => self.latency,
            Metric::ReasoningRatio => self.reasoning_ratio,
            Metric::RunawayRate => self.runaway_rate,
            Metric::Score(_) | Metric::Penalty(_) => self.score,
        })
    }

    /// The cell has room for that many metrics, and none of their sums yet.
    fn empty_cell(&self, metrics: usize) -> Cell {
        Cell {
            is_candidate: self.is_candidate,
            step: self.step,
            task_type: usize::try_from(self.type_number - 1).ok(),
            started_units: self.started_units,
            mature: self.mature.into(),
            labelled: self.labelled.into(),
            uncapped_cost: self.uncapped_cost.into(),
            closed: self.closed.into(),
            metrics: vec![Sums::default(); metrics],
        }
    }
}

pub(super) struct Cells<'a> {
    metrics: &'a [Judged],
    /// The share of each arm's evidence on success that its labels give.
    evidence: [f64; 2],
    found: BTreeMap<SliceName, BTreeMap<(bool, usize, i64), Cell>>,
    /// Those that were received, of the baseline and of the candidate.
    pub(super) mature_tasks: [u64; 2],
}

impl<'a> Cells<'a> {
    pub(super) fn new(metrics: &'a [Judged], evidence: [f64; 2]) -> Self {
        Self { metrics, evidence, found: BTreeMap::new(), mature_tasks: [0; 2] }
    }

    /// `score` is the one that the view `scored` has now.
    pub(super) async fn add_up(
        &mut self,
        session: &Session,
        arguments: &Arguments,
        rollout: &Rollout,
        score: Option<&str>,
    ) -> Result<()> {
        let sums = async |level: Level, to_divide: HashSet<i64>| {
            session.context().register_udf(is_to_divide(to_divide));
            let arguments =
                arguments.clone().with("by_agent", level == Level::Agent).with("by_kind", level == Level::TaskType);
            session.rows::<CellRow>(query!("canary/sums"), &arguments).await
        };
        let whole = sums(Level::Whole, HashSet::default()).await?;
        for level in Level::all_of(rollout) {
            // Only the units that are in two slices are summed again.
            let (kept, mixed): (Vec<_>, Vec<_>) = whole.iter().partition(|row| row.number_at(level).is_some());
            let to_divide: HashSet<i64> =
                mixed.iter().flat_map(|row| row.mixed_units.iter().flatten()).copied().collect();
            let divided = if to_divide.is_empty() { Vec::new() } else { sums(level, to_divide).await? };
            let mut joined = BTreeMap::<_, CellRow>::new();
            for row in kept.into_iter().chain(&divided) {
                let place = (row.number_at(level), row.is_candidate, row.step, row.type_number);
                joined.entry(place).and_modify(|sum| sum.add(row)).or_insert_with(|| row.clone());
            }
            let names = level.slices_of(rollout);
            for ((number, ..), row) in &joined {
                if let Some(name) = number.and_then(|number| names.get(&number)) {
                    self.add(row, name.clone(), score);
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, row: &CellRow, name: SliceName, score: Option<&str>) {
        let (arm, level) = (usize::from(row.is_candidate), name.level);
        let cell =
            self.found.entry(name).or_default().entry((row.is_candidate, row.step, row.type_number)).or_insert_with(
                || {
                    if level == Level::Whole {
                        self.mature_tasks[arm] += row.mature_tasks;
                    }
                    row.empty_cell(self.metrics.len())
                },
            );
        for (Judged { metric, .. }, sums) in self.metrics.iter().zip(&mut cell.metrics) {
            if metric.needs_outcomes() {
                *sums = row.sums_of(metric).thinned(self.evidence[arm]);
            } else if metric.score().is_none() || metric.score() == score {
                *sums = row.sums_of(metric);
            }
        }
    }

    /// The whole's cells, and the slices with their names, the largest first.
    pub(super) fn finish(self) -> (Vec<Cell>, Vec<SliceName>, Vec<Slice>) {
        let mut slices: Vec<_> = self
            .found
            .into_iter()
            .map(|(name, cells)| (name, Slice { cells: cells.into_values().collect() }))
            .collect();
        let whole =
            slices.extract_if(.., |(name, _)| name.level == Level::Whole).flat_map(|(_, slice)| slice.cells).collect();
        // An agent that has only one type of task is that type's slice again.
        let size = |slice: &Slice| slice.cells.iter().map(|cell| cell.mature.n).sum::<f64>().round() as u64;
        slices.sort_by_key(|(name, slice)| std::cmp::Reverse((size(slice), name.agent.clone(), name.level)));
        slices.dedup_by(|(agent, own), (first, other)| {
            agent.level == Level::Agent && agent.agent == first.agent && size(own) == size(other)
        });
        let (names, slices) = slices.into_iter().take(MOST_SLICES).unzip();
        (whole, names, slices)
    }
}
