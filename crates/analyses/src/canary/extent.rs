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
/// So are those from before a shorter one that is no chance. It lasted as long as one of these says, the candidate's
/// share would have given it that many tasks, and those are some times what it missed in any earlier pause.
const SHORT_BREAKS: [(Duration, f64); 2] = [(Duration::from_secs(600), 50.0), (Duration::from_secs(3600), 15.0)];
const TIMES_THE_LONGEST_PAUSE: f64 = 5.0;
/// Each further look goes twice as far.
const FIRST_LOOK: Duration = Duration::from_secs(8 * 24 * 3600);
const NO_NAME: &str = "(none)";

/// A row of `extent.sql`.
#[derive(Deserialize)]
struct Slot {
    arm: Option<String>,
    agent: Option<String>,
    slot: Option<i64>,
    tasks: u64,
    first_start: Option<Time>,
    last_start: Option<Time>,
}

impl Slot {
    fn name(&self) -> &str {
        self.arm.as_deref().unwrap_or(NO_NAME)
    }
}

/// One rollout of the candidate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Run {
    /// The starts of its first and last tasks.
    pub(super) first: Time,
    pub(super) last: Time,
    /// The last start in the rollout before it, if one was seen.
    pub(super) earlier_last: Option<Time>,
    /// Whether its agents have gone on without it for long enough to make a break.
    pub(super) is_over: bool,
}

pub(super) struct Extent {
    /// `None` if the candidate has no task with a time.
    pub(super) candidate: Option<Run>,
    /// The arms that ran in the time that was looked at, the busiest first.
    pub(super) arms: Vec<String>,
    slots: Vec<Slot>,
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
        let mut slots = Vec::new();
        let mut to = until;
        let mut look = FIRST_LOOK;
        loop {
            let from = since.unwrap_or(newest.minus(look));
            let arguments = Arguments::default().with_time("from", Some(from)).with_time("to", Some(to));
            let arguments = arguments.with("takes_untimed", since.is_none() && to == until);
            slots.extend(session.rows::<Slot>(query!("canary/extent"), &arguments).await?);
            slots.sort_by_key(|slot| slot.slot);
            let run = latest_run(&slots, candidate, since.is_none());
            if since.is_some() || from <= oldest || run.is_some_and(|run| run.first.minus(LONGEST_PAUSE) >= from) {
                return Ok(Self { candidate: run, arms: busiest_first(&slots), slots });
            }
            // Where nothing has been found, one look at all the rest is quicker than many.
            look = if run.is_some() { 2 * look } else { newest.since(oldest) };
            to = from;
        }
    }

    /// It is right to within five minutes.
    pub(super) fn tasks_since(&self, arm: &str, since: Time) -> u64 {
        let later = self.slots.iter().filter(|slot| slot.name() == arm && slot.first_start >= Some(since));
        later.map(|slot| slot.tasks).sum()
    }
}

/// What one rollout has been like so far.
#[derive(Default)]
struct Habit<'a> {
    /// For each agent, the candidate's tasks and all tasks.
    tasks: BTreeMap<Option<&'a str>, [f64; 2]>,
    /// The most tasks that it missed in a pause.
    most_missed: f64,
}

impl<'a> Habit<'a> {
    fn is_break(&self, length: Duration, missed: f64) -> bool {
        let is_unusual = missed >= TIMES_THE_LONGEST_PAUSE * self.most_missed;
        length >= LONGEST_PAUSE
            || SHORT_BREAKS.iter().any(|(shortest, least)| is_unusual && length >= *shortest && missed >= *least)
    }

    fn is_of_its_agents(&self, slot: &Slot) -> bool {
        self.tasks.get(&slot.agent.as_deref()).is_some_and(|[own, _]| *own > 0.0)
    }

    /// The tasks that the candidate's share would have given it in those slots.
    fn missed_in(&self, pause: &[Slot]) -> f64 {
        let share = |slot: &Slot| self.tasks.get(&slot.agent.as_deref()).map_or(0.0, |[own, all]| own / all);
        pause.iter().map(|slot| share(slot) * slot.tasks as f64).sum()
    }

    fn note(&mut self, slots: &'a [Slot], candidate: &str) {
        for slot in slots {
            let [own, all] = self.tasks.entry(slot.agent.as_deref()).or_default();
            *own += if slot.name() == candidate { slot.tasks as f64 } else { 0.0 };
            *all += slot.tasks as f64;
        }
    }
}

/// The slots are in order.
fn latest_run(slots: &[Slot], candidate: &str, may_break: bool) -> Option<Run> {
    let mut latest: Option<Run> = None;
    let mut habit = Habit::default();
    let mut pause = 0..0;
    for together in slots.chunk_by(|a, b| a.slot == b.slot) {
        let own = || together.iter().filter(|slot| slot.name() == candidate);
        let starts =
            own().filter_map(|slot| slot.first_start).min().zip(own().filter_map(|slot| slot.last_start).max());
        let Some((first, last)) = starts else {
            pause.end += together.len();
            continue;
        };
        let missed = habit.missed_in(&slots[pause.clone()]);
        match latest.filter(|run| !(may_break && habit.is_break(first.since(run.last), missed))) {
            Some(run) => {
                latest = Some(Run { last, ..run });
                habit.most_missed = habit.most_missed.max(missed);
                habit.note(&slots[pause.clone()], candidate);
            }
            None => {
                latest = Some(Run { first, last, earlier_last: latest.map(|run| run.last), is_over: false });
                habit = Habit::default();
            }
        }
        habit.note(together, candidate);
        pause.end += together.len();
        pause.start = pause.end;
    }
    let run = latest?;
    let pause = &slots[pause];
    let newest = pause.iter().filter(|slot| habit.is_of_its_agents(slot)).filter_map(|slot| slot.last_start).max();
    let is_over =
        may_break && newest.is_some_and(|newest| habit.is_break(newest.since(run.last), habit.missed_in(pause)));
    Some(Run { is_over, ..run })
}

fn busiest_first(slots: &[Slot]) -> Vec<String> {
    let mut tasks = BTreeMap::<&str, u64>::new();
    for slot in slots {
        *tasks.entry(slot.name()).or_default() += slot.tasks;
    }
    let mut arms: Vec<_> = tasks.into_iter().collect();
    arms.sort_by_key(|(_, tasks)| std::cmp::Reverse(*tasks));
    arms.into_iter().map(|(name, _)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 288;

    fn at(slot: i64) -> Time {
        Time(slot * 300_000_000)
    }

    fn slot((agent, arm, slot, tasks): (&str, &str, i64, u64)) -> Slot {
        let start = Some(at(slot));
        Slot {
            arm: Some(arm.into()),
            agent: Some(agent.into()),
            slot: Some(slot),
            tasks,
            first_start: start,
            last_start: start,
        }
    }

    #[test]
    fn a_week_without_the_candidate_ends_its_rollout() {
        let slots = [("new", 3), ("old", 7), ("new", 10), ("new", 16), ("old", 20)]
            .map(|(arm, day)| slot(("a", arm, day * DAY, 1)));
        let days = |may_break| latest_run(&slots, "new", may_break).map(|run| (run.first, run.last));

        assert_eq!(days(true), Some((at(10 * DAY), at(16 * DAY))));
        assert_eq!(days(false), Some((at(3 * DAY), at(16 * DAY))));
    }

    /// In each slot, `x` has both arms, `.` only the baseline, and `o` only another agent.
    fn run_in(traffic: &str, baseline_tasks: u64) -> Run {
        let mut slots = Vec::new();
        for (index, kind) in (0..).zip(traffic.chars()) {
            slots.push(slot((if kind == 'o' { "other" } else { "a" }, "old", index, baseline_tasks)));
            slots.extend((kind == 'x').then(|| slot(("a", "new", index, baseline_tasks / 9))));
        }
        latest_run(&slots, "new", true).unwrap()
    }

    fn start_of(traffic: &str, baseline_tasks: u64) -> i64 {
        run_in(traffic, baseline_tasks).first.0 / at(1).0
    }

    #[test]
    fn a_rollout_is_over_once_its_agent_has_gone_on_without_it() {
        assert!(run_in("xxx..", 900).is_over);
        assert!(!run_in("xxx.", 900).is_over, "it has been five minutes");
        assert!(!run_in("xxxoooooo", 900).is_over, "its agent has had no traffic");
        assert!(!run_in("...xxx", 900).is_over);
    }

    #[test]
    fn a_pause_ends_a_rollout_only_if_the_candidate_missed_its_share_of_traffic() {
        assert_eq!(start_of(".xxx..xx", 900), 6);
        assert_eq!(start_of(".xxx..xx", 90), 1, "it missed only 18 tasks");
        assert_eq!(start_of(".xxxoooooooxx", 900), 1, "its agent had no traffic");
        assert_eq!(start_of(".x....x.............x", 90), 1, "its tasks come in bursts");
        assert_eq!(start_of("xxx............xx", 18), 15, "it missed 21 tasks in an hour");
        assert_eq!(start_of("xxx............xx", 9), 0, "it missed only 10");
    }
}
