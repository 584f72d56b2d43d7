//! Cuts each agent's time into eras.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::era::{Basis, Era, REVIEW_REACH_DAYS, STATUS};
use super::history::{AgentHistory, DAY, Days, Delays, History, UNTIMED};
use super::stretch::Stretch;
use super::{Outcome, Sighting};

/// A source with fewer labels does not begin or end an era.
pub(super) const LEAST_LABELS: f64 = 10.0;
/// A source that is silent for this many of its usual gaps was not running.
const SILENT_GAPS: f64 = 20.0;

/// Where one agent's eras start, with their numbers.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Timeline {
    starts: Vec<(i64, usize)>,
    untimed: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Eras {
    /// An era's number is its position plus one. Era zero is that of every agent that has no labels.
    eras: Vec<Era>,
    /// By agent and then by environment.
    timelines: Named<Named<Timeline>>,
}

/// A crash can lose a name, so a name that has had no healthy task is taken to be the busiest one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Named<T> {
    all: BTreeMap<String, T>,
    busiest: String,
    most_tasks: f64,
}

impl<T> Named<T> {
    fn add(&mut self, name: &str, tasks: f64, value: T) {
        if tasks > self.most_tasks {
            self.busiest = name.into();
            self.most_tasks = tasks;
        }
        self.all.insert(name.into(), value);
    }

    fn get(&self, name: &str) -> Option<&T> {
        self.all.get(name).or_else(|| self.all.get(&self.busiest))
    }
}

impl Eras {
    /// The healthy tasks of an agent that `is_scored` are unknown from the start.
    pub fn of(history: &History, is_scored: impl Fn(&str) -> bool, now: i64) -> Self {
        let mut eras = Self::default();
        for (agent, environments) in &history.agents {
            let mut timelines = Named::default();
            for (environment, history) in environments {
                timelines.add(environment, history.healthy, eras.add_agent(history, is_scored(agent), now));
            }
            eras.timelines.add(agent, environments.values().map(|history| history.healthy).sum(), timelines);
        }
        eras
    }

    /// Gives a function from a task to its outcome. It remembers the names that it has looked up.
    pub fn outcomes<'a>(&'a self) -> impl FnMut(&Sighting<'a>) -> Outcome {
        let mut found = foldhash::HashMap::default();
        move |task| {
            let look_up = || self.timelines.get(task.agent)?.get(task.environment);
            self.outcome_on(*found.entry((task.agent, task.environment)).or_insert_with(look_up), task)
        }
    }

    #[inline]
    fn outcome_on(&self, timeline: Option<&Timeline>, task: &Sighting<'_>) -> Outcome {
        let Sighting { start, marks, .. } = *task;
        let number = timeline.map_or(0, |timeline| match start {
            Some(start) => timeline.starts.iter().rfind(|(first, _)| *first <= start).map_or(0, |(_, number)| *number),
            None => timeline.untimed,
        });
        let number = number + usize::from(self.numbered(number).sets_fields_apart && marks.field.is_some());
        Outcome::new(number, self.numbered(number), marks)
    }

    /// All that decides how an agent's tasks of some time are labelled, before any correction. While it stays the same, so
    /// do sums of those labels. An environment without labels is left out, so that a new one changes nothing.
    pub fn readings(&self, agent: &str, times: Range<i64>) -> impl Serialize + '_ {
        let mut readings = Vec::new();
        for (environment, timeline) in self.timelines.get(agent).iter().flat_map(|environments| &environments.all) {
            let first = timeline.starts.iter().rposition(|(start, _)| *start <= times.start).unwrap_or(0);
            for (start, number) in timeline.starts[first..].iter().take_while(|(start, _)| *start < times.end) {
                let Era { basis, is_current, has_judge, uses_fields, sets_fields_apart, is_settled, .. } =
                    *self.numbered(*number);
                let flags = [is_current, has_judge, uses_fields, sets_fields_apart, is_settled];
                readings.push((environment.as_str(), *start.max(&times.start), basis, flags));
            }
        }
        readings
    }

    pub fn era(&self, outcome: Outcome) -> &Era {
        self.numbered(outcome.era())
    }

    pub(super) fn numbered(&self, number: usize) -> &Era {
        number.checked_sub(1).and_then(|position| self.eras.get(position)).unwrap_or(&STATUS)
    }

    fn add(&mut self, timeline: &mut Timeline, start: i64, era: Era) {
        let era = Era { timeline: timeline.starts.first().map_or(self.eras.len() + 1, |(_, first)| *first), ..era };
        let of_fields = Era { basis: Basis::Field, uses_fields: true, is_current: era.is_current, ..STATUS.clone() };
        let sets_fields_apart = era.sets_fields_apart;
        self.eras.push(era);
        timeline.starts.push((start, self.eras.len()));
        if sets_fields_apart {
            self.eras.push(of_fields);
        }
    }

    fn add_agent(&mut self, agent: &AgentHistory, is_scored: bool, now: i64) -> Timeline {
        let mut timeline = Timeline::default();
        let sources: Vec<Run> = agent.judges.values().chain([&agent.fields]).filter_map(Run::of).collect();
        let all = sources.iter().copied().chain(Run::of(&agent.reviews)).reduce(Run::joined);
        let has_untimed =
            agent.judges.values().chain([&agent.fields, &agent.reviews]).any(|days| days.contains_key(&UNTIMED));
        if all.is_none() && !has_untimed && !is_scored {
            return timeline;
        }
        let first = all.filter(|all| !is_scored && !all.began_with(agent)).map_or(i64::MIN, |all| all.first);
        if first > i64::MIN {
            self.add(&mut timeline, i64::MIN, Era { is_current: false, ..STATUS.clone() });
        }
        let mut starts = vec![first];
        starts.extend(all.map(|all| changes(&sources, all)).unwrap_or_default());
        for (position, start) in starts.iter().enumerate() {
            let end = starts.get(position + 1).copied().unwrap_or(i64::MAX);
            for (start, era) in Stretch::of(agent, *start, end).eras(position + 1 == starts.len()) {
                self.add(&mut timeline, start, era);
            }
        }
        let last_label = all.map_or(i64::MIN, |all| all.last);
        let latest = timeline.starts.iter().rfind(|(start, _)| *start <= last_label).map_or(0, |era| era.1);
        timeline.untimed = if has_untimed || is_scored { latest } else { 0 };
        let present = self.numbered(latest).clone();
        for (_, number) in timeline.starts.iter().filter(|(_, number)| *number < latest) {
            let era = &mut self.eras[number - 1];
            era.is_superseded = !era.is_comparable_with(&present);
        }

        // Scores may be loaded in batches, so what is known reaches only to the latest of them.
        let known_until = agent.last_verdict.map_or(now, |last| last.min(now));
        if let Some(wait) = wait_for_failures(agent, known_until) {
            let start = known_until.saturating_sub(wait).max(first);
            let current = timeline.starts.iter().rfind(|(first, _)| *first <= start).map_or(0, |era| era.1);
            let unsettled = Era { is_settled: false, days: BTreeMap::new(), ..self.numbered(current).clone() };
            timeline.starts.retain(|(first, _)| *first < start);
            self.add(&mut timeline, start, unsettled);
        }
        timeline
    }
}

/// The timed labels of one source.
#[derive(Debug, Clone, Copy)]
struct Run {
    first: i64,
    last: i64,
    count: f64,
}

impl Run {
    fn of(days: &Days) -> Option<Self> {
        let timed =
            days.range(UNTIMED + 1..).map(|(_, day)| Self { first: day.first, last: day.last, count: day.count });
        timed.reduce(Self::joined)
    }

    fn joined(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last), count: self.count + other.count }
    }

    fn gap(self) -> f64 {
        (self.last as f64 - self.first as f64) / (self.count - 1.0).max(1.0)
    }

    fn misses(self, from: i64, to: i64) -> bool {
        to as f64 - from as f64 > SILENT_GAPS * self.gap()
    }

    /// A sample's first label comes some way after the first task. Those tasks are no era of their own.
    fn began_with(self, agent: &AgentHistory) -> bool {
        let Some(unlabelled) = agent.first_unlabelled.filter(|unlabelled| *unlabelled < self.first) else {
            return true;
        };
        let usual_lead = self.gap() * (1.0 - self.count / agent.healthy);
        self.count >= 5.0 && self.first as f64 - unlabelled as f64 <= 10.0 * usual_lead
    }
}

/// The times at which a source began, or ended while another went on.
fn changes(sources: &[Run], all: Run) -> BTreeSet<i64> {
    let mut runs: Vec<Run> = sources.iter().copied().filter(|run| run.count >= LEAST_LABELS).collect();
    runs.sort_by_key(|run| run.first);
    let mut times = BTreeSet::new();
    for run in &runs {
        let previous = times.last().copied().unwrap_or(all.first);
        let follows_another = runs.iter().any(|other| (previous..run.first).contains(&other.last));
        if follows_another || run.misses(previous, run.first) {
            times.insert(run.first);
        }
    }
    for run in &runs {
        if runs.iter().any(|other| other.first < run.last && run.misses(run.last, other.last)) {
            times.insert(run.last.saturating_add(1));
        }
    }
    times
}

/// If failures are scored much later than successes, the microseconds within which nearly all of them are.
fn wait_for_failures(agent: &AgentHistory, now: i64) -> Option<i64> {
    let [mut fails, mut passes] = [Delays::default(); 2];
    for (_, day) in agent.judges.values().flat_map(|days| days.range(now.div_euclid(DAY) - REVIEW_REACH_DAYS..)) {
        fails.merge(day.delays[0]);
        passes.merge(day.delays[1]);
    }
    let mean = fails.sum / fails.count;
    let deviation = (fails.squares / fails.count - mean * mean).max(0.0).sqrt();
    let is_later = mean - 3.0 * deviation / fails.count.sqrt() > 2.0 * passes.sum / passes.count + 60.0;
    (fails.count.min(passes.count) >= LEAST_LABELS && is_later).then_some(((mean + 2.0 * deviation) * 1e6) as i64)
}
