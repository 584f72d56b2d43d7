//! Finds when the candidate ran, looking back no further than that takes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tracelake_model::Time;
use tracelake_query::{Arguments, Result, Session};
use tracelake_store::Snapshot;

use crate::sql::query;

/// Tasks of the candidate's name from before a pause this long are of an earlier rollout.
const LONGEST_PAUSE: Duration = Duration::from_secs(7 * 24 * 3600);
/// Each further look goes twice as far.
const FIRST_LOOK: Duration = Duration::from_secs(8 * 24 * 3600);
const NO_NAME: &str = "(none)";

/// A row of `extent.sql`.
#[derive(Deserialize)]
struct Day {
    arm: Option<String>,
    tasks: u64,
    first_start: Option<Time>,
    last_start: Option<Time>,
}

impl Day {
    fn name(&self) -> &str {
        self.arm.as_deref().unwrap_or(NO_NAME)
    }
}

pub(super) struct Extent {
    /// The starts of the candidate's first and last tasks; `None` if it has none with a time.
    pub(super) candidate: Option<(Time, Time)>,
    /// The arms that ran in the time that was looked at, the busiest first.
    pub(super) arms: Vec<String>,
}

impl Extent {
    /// With `since`, the rollout is all that the candidate ran from then on.
    pub(super) async fn find(
        session: &Session,
        tasks: &Snapshot,
        candidate: &str,
        since: Option<Time>,
        until: Time,
    ) -> Result<Self> {
        let oldest = tasks.files().iter().map(|file| file.oldest().unwrap_or(Time(0))).min().unwrap_or(until);
        let newest = tasks.files().iter().map(|file| file.newest().unwrap_or(until)).max().unwrap_or(until).min(until);
        let longest_pause = if since.is_some() { Duration::MAX } else { LONGEST_PAUSE };
        let mut days = Vec::new();
        let mut to = until;
        let mut look = FIRST_LOOK;
        loop {
            let from = since.unwrap_or(newest.minus(look));
            let arguments = Arguments::default().with_time("from", Some(from)).with_time("to", Some(to));
            let arguments = arguments.with("takes_untimed", since.is_none() && to == until);
            days.extend(session.rows::<Day>(query!("canary/extent"), &arguments).await?);
            let run = latest_run(&days, candidate, longest_pause);
            if since.is_some() || from <= oldest || run.is_some_and(|(first, _)| first.minus(longest_pause) >= from) {
                return Ok(Self { candidate: run, arms: busiest_first(&days) });
            }
            // Where nothing has been found, one look at all the rest is quicker than many.
            look = if run.is_some() { 2 * look } else { newest.since(oldest) };
            to = from;
        }
    }
}

fn latest_run(days: &[Day], candidate: &str, longest_pause: Duration) -> Option<(Time, Time)> {
    let own = days.iter().filter(|day| day.name() == candidate);
    let mut stretches: Vec<(Time, Time)> = own.filter_map(|day| day.first_start.zip(day.last_start)).collect();
    stretches.sort();
    let (mut first, last) = stretches.pop()?;
    while let Some((earlier, _)) = stretches.pop().filter(|(_, end)| first.since(*end) < longest_pause) {
        first = earlier;
    }
    Some((first, last))
}

fn busiest_first(days: &[Day]) -> Vec<String> {
    let mut tasks = BTreeMap::<&str, u64>::new();
    for day in days {
        *tasks.entry(day.name()).or_default() += day.tasks;
    }
    let mut arms: Vec<_> = tasks.into_iter().collect();
    arms.sort_by_key(|(_, tasks)| std::cmp::Reverse(*tasks));
    arms.into_iter().map(|(name, _)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_without_the_candidate_ends_its_rollout() {
        let at = |day: i64| Time(day * 86_400_000_000);
        let on = |(arm, day): (&str, i64)| Day {
            arm: Some(arm.into()),
            tasks: 1,
            first_start: Some(at(day)),
            last_start: Some(at(day)),
        };
        let days = [("new", 16), ("new", 3), ("old", 7), ("new", 10), ("old", 20)].map(on);

        assert_eq!(latest_run(&days, "new", LONGEST_PAUSE), Some((at(10), at(16))));
        assert_eq!(latest_run(&days, "new", Duration::MAX), Some((at(3), at(16))));
    }
}
