//! How each agent's healthy tasks were labelled, day by day. Histories of parts of a table merge into that of the whole.

use std::collections::BTreeMap;

use super::Marks;
use super::labels::{Labels, Weighted};

pub(super) const DAY: i64 = 24 * 3600 * 1_000_000;
/// The day of the tasks that have no time.
pub(super) const UNTIMED: i64 = i64::MIN;
/// Past this many for one agent, a judge's name is more likely an id, and is left out.
const MOST_JUDGES: usize = 64;

/// One closed task. Times are microseconds since 1970.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sighting<'a> {
    pub agent: &'a str,
    pub environment: &'a str,
    pub start: Option<i64>,
    pub weight: f64,
    pub marks: Marks,
    /// What gave the verdict. It starts with the kind of judge, and is empty if the score did not say.
    pub judge: &'a str,
    pub labelled_at: Option<i64>,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    /// By agent and then by environment, since an evaluation's labels say nothing of production.
    pub(super) agents: BTreeMap<String, BTreeMap<String, AgentHistory>>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct AgentHistory {
    pub(super) healthy: f64,
    pub(super) first_unlabelled: Option<i64>,
    /// When the latest verdict was given.
    pub(super) last_verdict: Option<i64>,
    pub(super) judges: BTreeMap<String, Days>,
    pub(super) fields: Days,
    /// The tasks whose only label is a review.
    pub(super) reviews: Days,
}

pub(super) type Days = BTreeMap<i64, Day>;

/// The tasks of one day that one source labelled.
#[derive(Debug, Clone, Copy)]
pub(super) struct Day {
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) count: f64,
    pub(super) labels: Labels,
    pub(super) has_share: bool,
    /// How many of them have a field, whatever else they have.
    pub(super) with_field: f64,
    /// Of the fails and of the passes.
    pub(super) delays: [Delays; 2],
}

/// Seconds from tasks' starts to their labels.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Delays {
    pub(super) count: f64,
    pub(super) sum: f64,
    pub(super) squares: f64,
}

impl Delays {
    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }
}

impl Day {
    fn of(task: &Sighting<'_>) -> Self {
        let Marks { field, verdict, share, review, .. } = task.marks;
        let start = task.start.unwrap_or(UNTIMED);
        let weight = task.weight / share.unwrap_or(1.0);
        let mut labels = Labels::default();
        labels.add(verdict.or(field), review, Weighted { count: 1.0, weight, squares: weight * weight });
        let mut delays = [Delays::default(); 2];
        // A judge that draws by a share takes tasks in an order that owes nothing to their outcomes.
        if let (Some(start), Some(labelled_at), Some(passes), None) = (task.start, task.labelled_at, verdict, share) {
            let seconds = labelled_at.saturating_sub(start).max(0) as f64 / 1e6;
            delays[usize::from(passes)] = Delays { count: 1.0, sum: seconds, squares: seconds * seconds };
        }
        Self {
            first: start,
            last: start,
            count: 1.0,
            labels,
            has_share: share.is_some(),
            with_field: f64::from(field.is_some()),
            delays,
        }
    }

    fn merge(&mut self, other: &Self) {
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.count += other.count;
        self.labels.merge(&other.labels);
        self.has_share |= other.has_share;
        self.with_field += other.with_field;
        self.delays[0].merge(other.delays[0]);
        self.delays[1].merge(other.delays[1]);
    }
}

fn add_day(days: &mut Days, number: i64, day: &Day) {
    days.entry(number).and_modify(|known| known.merge(day)).or_insert(*day);
}

fn add_days(days: &mut Days, others: &Days) {
    for (number, day) in others {
        add_day(days, *number, day);
    }
}

/// It copies the name only when that is new.
fn change<T: Default>(map: &mut BTreeMap<String, T>, name: &str, change: impl FnOnce(&mut T)) {
    match map.get_mut(name) {
        Some(known) => change(known),
        None => change(map.entry(name.to_owned()).or_default()),
    }
}

impl AgentHistory {
    fn add(&mut self, task: &Sighting<'_>) {
        self.healthy += 1.0;
        if !task.marks.has_label() {
            self.note_unlabelled(task.start);
            return;
        }
        let number = task.start.map_or(UNTIMED, |start| start.div_euclid(DAY));
        let day = Day::of(task);
        if task.marks.verdict.is_some() {
            self.last_verdict = self.last_verdict.max(task.labelled_at);
            let has_room = self.judges.len() < MOST_JUDGES || self.judges.contains_key(task.judge);
            change(&mut self.judges, if has_room { task.judge } else { "" }, |days| add_day(days, number, &day));
        } else if task.marks.field.is_some() {
            add_day(&mut self.fields, number, &day);
        } else {
            add_day(&mut self.reviews, number, &day);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.healthy += other.healthy;
        self.note_unlabelled(other.first_unlabelled);
        self.last_verdict = self.last_verdict.max(other.last_verdict);
        for (judge, days) in &other.judges {
            change(&mut self.judges, judge, |known| add_days(known, days));
        }
        add_days(&mut self.fields, &other.fields);
        add_days(&mut self.reviews, &other.reviews);
    }

    fn note_unlabelled(&mut self, start: Option<i64>) {
        self.first_unlabelled = self.first_unlabelled.into_iter().chain(start).min();
    }
}

impl History {
    pub fn add(&mut self, task: &Sighting<'_>) {
        if !task.marks.ended_in_error {
            self.change(task.agent, task.environment, |agent| agent.add(task));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (agent, environments) in &other.agents {
            for (environment, theirs) in environments {
                self.change(agent, environment, |own| own.merge(theirs));
            }
        }
    }

    fn change(&mut self, agent: &str, environment: &str, with: impl FnOnce(&mut AgentHistory)) {
        change(&mut self.agents, agent, |environments| change(environments, environment, with));
    }
}
