//! Works out from the traffic what the user did not say: when the rollout began, its steps, and its task types.

use std::collections::BTreeMap;

use tracelake_model::Time;
use tracelake_stats::canary::{Arrivals, find_steps};

use super::CanarySettings;
use crate::error::Result;
use crate::queries::query;
use crate::records::for_each_row;
use crate::session::Session;
use crate::statement::Arguments;

const PERIODS: i64 = 256;
/// Sessions are not counted for finding steps; this allows for runs of a few tasks in one arm.
const ASSUMED_CLUSTERING: f64 = 2.0;
/// `sums.sql` has room for 4,095.
const MOST_TYPES: usize = 4000;
/// Caps that come from the baseline arm are frozen once it has had this many tasks.
const ENOUGH_BASELINE_TASKS: f64 = 50_000.0;

pub(super) struct Rollout {
    /// `None` if the candidate's tasks have no times.
    pub(super) start: Option<Time>,
    pub(super) steps: Vec<Time>,
    /// The commonest first. A type's number is its position plus one.
    pub(super) types: Vec<String>,
    /// Tasks since the start: the baseline's, and the candidate's.
    pub(super) tasks: [u64; 2],
    pub(super) enough_baseline_by: Option<Time>,
    /// The commonest values of the arms' column, for a message.
    pub(super) arms_seen: Vec<String>,
    pub(super) has_baseline_before: bool,
}

impl Rollout {
    pub(super) async fn find(session: &Session, settings: &CanarySettings) -> Result<Self> {
        let since = settings.since.max(settings.steps.first().map(|(time, _)| *time));
        let (mut arms_seen, mut first, mut last, mut has_baseline_before) = (Vec::new(), None, None, false);
        let extent = session.collect(query!("canary/extent"), &Arguments::default().with_time("since", since)).await?;
        for_each_row(&extent, |row| {
            let arm = row.text("arm").unwrap_or("(none)");
            arms_seen.extend((arms_seen.len() < 8).then(|| arm.to_owned()));
            if arm == settings.request.candidate {
                (first, last) = (row.time("first_start"), row.time("last_start"));
            }
            has_baseline_before |= arm == settings.request.baseline;
        })?;
        let start = if settings.steps.is_empty() { first } else { since };
        let period = start.zip(last).map_or(1, |(start, last)| (last.0 - start.0).max(0) / PERIODS + 1);

        let arguments = Arguments::default().with_time("start", start).with("period_micros", period);
        let (mut periods, mut types, mut tasks) =
            (vec![Arrivals::default(); PERIODS as usize + 1], BTreeMap::<String, u64>::new(), [0; 2]);
        for_each_row(&session.collect(query!("canary/arrivals"), &arguments).await?, |row| {
            let (is_candidate, count) = (row.sum("is_candidate") > 0.0, row.sum("tasks"));
            tasks[usize::from(is_candidate)] += count as u64;
            // The last period takes whatever the baseline ran after the candidate's last task.
            if let Some(arrivals) =
                row.optional("period").map(|period| &mut periods[(period as usize).min(PERIODS as usize)])
            {
                *(if is_candidate { &mut arrivals.candidate } else { &mut arrivals.baseline }) += count;
            }
            if let Some(task_type) = row.text("task_type").filter(|_| !is_candidate) {
                *types.entry(task_type.into()).or_default() += count as u64;
            }
        })?;

        let time_of = |position: usize| start.map(|start| Time(start.0 + position as i64 * period));
        let steps = match settings.steps.as_slice() {
            [] => [0].into_iter().chain(find_steps(&periods, ASSUMED_CLUSTERING)).filter_map(time_of).collect(),
            given => given.iter().map(|(time, _)| *time).collect(),
        };
        let mut baseline_so_far =
            periods.iter().scan(0.0, |sum, period| Some(std::mem::replace(sum, *sum + period.baseline)));
        let mut types: Vec<_> = types.into_iter().collect();
        types.sort_by_key(|(_, tasks)| std::cmp::Reverse(*tasks));
        Ok(Self {
            start,
            steps,
            types: types.into_iter().take(MOST_TYPES).map(|(name, _)| name).collect(),
            tasks,
            enough_baseline_by: baseline_so_far.position(|tasks| tasks >= ENOUGH_BASELINE_TASKS).and_then(time_of),
            arms_seen,
            has_baseline_before,
        })
    }
}
