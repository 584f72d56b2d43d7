//! Works out from the traffic what the user did not say: when the rollout began, its steps, and its task types.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tracelake_model::Time;
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::canary::{Arrivals, find_steps};
use tracelake_store::Snapshot;

use super::extent::Extent;
use super::settings::CanarySettings;
use crate::sql::query;

const PERIODS: i64 = 256;
const MOST_ARMS_NAMED: usize = 8;
/// Sessions are not counted for finding steps; this allows for runs of a few tasks in one arm.
const ASSUMED_CLUSTERING: f64 = 2.0;
/// `sums.sql` has room for 4,095.
const MOST_TYPES: usize = 4000;
/// Caps that come from the baseline arm are frozen once it has had this many tasks.
pub(super) const ENOUGH_BASELINE_TASKS: f64 = 50_000.0;

pub(super) struct Rollout {
    /// `None` if the candidate's tasks have no times.
    pub(super) start: Option<Time>,
    /// When an earlier rollout of the same name ended.
    pub(super) earlier_last: Option<Time>,
    /// The candidate's last start, if the traffic has since gone on without it.
    pub(super) ended_at: Option<Time>,
    pub(super) steps: Vec<Time>,
    /// The agents and task types that either arm ran.
    pub(super) kinds: BTreeSet<(Option<String>, Option<String>)>,
    /// The commonest first. A type's number is its position plus one.
    pub(super) types: Vec<String>,
    /// Tasks since the start: the baseline's, and the candidate's.
    pub(super) tasks: [u64; 2],
    /// For each arm, the mean weight, in which each task counts as often as its weight says. It is 1 without sampling.
    pub(super) typical_weights: [f64; 2],
    pub(super) enough_baseline_by: Option<Time>,
    /// The commonest values of the arms' column, for a message.
    pub(super) arms_seen: Vec<String>,
    pub(super) has_baseline_before: bool,
}

/// A row of `arrivals.sql`.
#[derive(Deserialize)]
struct Started {
    period: Option<i64>,
    is_candidate: bool,
    agent: Option<String>,
    task_type: Option<String>,
    tasks: u64,
    weights: f64,
    squared_weights: f64,
}

/// A row of `succeeded.sql`.
#[derive(Deserialize)]
struct Succeeded {
    is_candidate: bool,
}

/// A sampler may keep every failure and few successes. Until an arm has had one, it only looks unsampled.
async fn typical_weights(session: &Session, own: [f64; 2], start: Option<Time>) -> Result<[f64; 2]> {
    let mut typical = [own[0].max(own[1]); 2];
    if own[0] != own[1] {
        let arguments = Arguments::default().with_time("start", start);
        for Succeeded { is_candidate } in session.rows(query!("canary/succeeded"), &arguments).await? {
            typical[usize::from(is_candidate)] = own[usize::from(is_candidate)];
        }
    }
    Ok(typical)
}

impl Rollout {
    pub(super) async fn find(
        session: &Session,
        tasks: &Snapshot,
        settings: &CanarySettings,
        until: Time,
    ) -> Result<Self> {
        let since = settings.since.max(settings.steps.first().map(|(time, _)| *time));
        let Extent { candidate, arms, .. } =
            Extent::find(session, tasks, &settings.request.candidate, since, until).await?;
        let has_baseline_before = arms.contains(&settings.request.baseline);
        let arms_seen = arms.into_iter().take(MOST_ARMS_NAMED).collect();
        let (first, last) = candidate.map(|run| (run.first, run.last)).unzip();
        let start = if settings.steps.is_empty() { first } else { since };
        let period = start.zip(last).map_or(1, |(start, last)| (last.0 - start.0).max(0) / PERIODS + 1);

        let arguments = Arguments::default().with_time("start", start).with("period_micros", period);
        let mut periods = vec![Arrivals::default(); PERIODS as usize + 1];
        let mut types = BTreeMap::<String, u64>::new();
        let mut kinds = BTreeSet::new();
        let mut tasks = [0; 2];
        let mut weights = [0.0; 2];
        let mut squared_weights = [0.0; 2];
        for started in session.rows::<Started>(query!("canary/arrivals"), &arguments).await? {
            tasks[usize::from(started.is_candidate)] += started.tasks;
            weights[usize::from(started.is_candidate)] += started.weights;
            squared_weights[usize::from(started.is_candidate)] += started.squared_weights;
            if let Some(position) = started.period {
                // The last period takes whatever the baseline ran after the candidate's last task.
                let arrivals = &mut periods[position.clamp(0, PERIODS) as usize];
                let arm = if started.is_candidate { &mut arrivals.candidate } else { &mut arrivals.baseline };
                *arm += started.tasks as f64;
            }
            kinds.insert((started.agent, started.task_type.clone()));
            if let Some(task_type) = started.task_type.filter(|_| !started.is_candidate) {
                *types.entry(task_type).or_default() += started.tasks;
            }
        }

        let time_of = |position: usize| start.map(|start| Time(start.0 + position as i64 * period));
        let steps = match settings.steps.as_slice() {
            [] => [0].into_iter().chain(find_steps(&periods, ASSUMED_CLUSTERING)).filter_map(time_of).collect(),
            given => given.iter().map(|(time, _)| *time).collect(),
        };
        let mut baseline_so_far =
            periods.iter().scan(0.0, |sum, period| Some(std::mem::replace(sum, *sum + period.baseline)));
        let mut types: Vec<_> = types.into_iter().collect();
        types.sort_by_key(|(_, tasks)| std::cmp::Reverse(*tasks));
        let own_weights = [0, 1].map(|arm| (squared_weights[arm] / weights[arm]).max(1.0));
        Ok(Self {
            start,
            earlier_last: candidate.and_then(|run| run.earlier_last),
            ended_at: candidate.filter(|run| run.is_over).map(|run| run.last),
            steps,
            kinds,
            types: types.into_iter().take(MOST_TYPES).map(|(name, _)| name).collect(),
            tasks,
            typical_weights: typical_weights(session, own_weights, start).await?,
            enough_baseline_by: baseline_so_far.position(|tasks| tasks >= ENOUGH_BASELINE_TASKS).and_then(time_of),
            arms_seen,
            has_baseline_before,
        })
    }
}
