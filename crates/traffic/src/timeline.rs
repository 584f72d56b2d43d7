//! When tasks start, and the order in which their records are sent.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tracelake_model::{Score, Span, Time};

use crate::fleet::{TASK_TYPES, TaskType};
use crate::task::{Session, play};
use crate::{Effect, GeneratedTask, Scenario, Truth};

const DAY_MICROS: f64 = 86_400e6;
/// Volume is `1 + DAILY_SWING * sin(…)`, which makes the peak four times the trough.
const DAILY_SWING: f64 = 0.6;
const OPEN_SESSIONS: usize = 8;
/// Exporters send a span again when an acknowledgement is lost.
const REDELIVERY_RATE: f64 = 0.002;

/// A scenario's tasks, in the order that they start.
pub struct Tasks {
    scenario: Scenario,
    rng: ChaCha8Rng,
    made: u64,
    /// How much of the scenario's volume has gone by, from 0 to 1.
    elapsed: f64,
    sessions: Vec<Session>,
}

impl Tasks {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            rng: ChaCha8Rng::seed_from_u64(scenario.seed),
            scenario: scenario.clone(),
            made: 0,
            elapsed: 0.0,
            sessions: Vec::new(),
        }
    }

    /// Draws the next of the remaining arrivals in order, and places it on the daily rhythm.
    fn next_start(&mut self) -> Time {
        let remaining = (self.scenario.tasks - self.made) as f64;
        self.elapsed += (1.0 - self.elapsed) * (1.0 - self.rng.random::<f64>().powf(1.0 / remaining));
        let volume_until = |micros: i64| {
            micros as f64 - DAILY_SWING * DAY_MICROS / TAU * (TAU * (micros as f64 / DAY_MICROS - 0.33)).cos()
        };
        let mut early = self.scenario.start.0;
        let mut late = self.scenario.start.plus(self.scenario.duration).0;
        let wanted = volume_until(early) + self.elapsed * (volume_until(late) - volume_until(early));
        while late - early > 1000 {
            let middle = early.midpoint(late);
            *(if volume_until(middle) < wanted { &mut early } else { &mut late }) = middle;
        }
        Time(early)
    }

    fn session(&mut self, start: Time) -> Session {
        if self.sessions.len() >= OPEN_SESSIONS || (!self.sessions.is_empty() && self.rng.random_bool(0.3)) {
            return self.sessions.swap_remove(self.rng.random_range(0..self.sessions.len()));
        }
        let canary_share =
            self.scenario.canary.filter(|canary| canary.start <= start).map_or(0.0, |canary| canary.share);
        let weight = |kind: &TaskType| {
            let shifts = self
                .scenario
                .regressions
                .iter()
                .filter(|shift| shift.start <= start && shift.task_type.as_deref() == Some(kind.name));
            shifts.fold(
                kind.share,
                |share, shift| if let Effect::Mix(factor) = shift.effect { share * factor } else { share },
            )
        };
        Session {
            id: format!("s-{:012x}", self.rng.random::<u64>() >> 16).into(),
            // A few users account for much of the traffic.
            user: format!("user-{}", 2000_f64.powf(self.rng.random()) as u32).into(),
            release: if self.rng.random::<f64>() < canary_share {
                Scenario::CANARY_RELEASE
            } else {
                Scenario::BASELINE_RELEASE
            },
            task_type: TASK_TYPES.choose_weighted(&mut self.rng, weight).unwrap_or(&TASK_TYPES[0]),
            retrying: None,
        }
    }
}

impl Iterator for Tasks {
    type Item = GeneratedTask;

    fn next(&mut self) -> Option<GeneratedTask> {
        if self.made == self.scenario.tasks {
            return None;
        }
        let start = self.next_start();
        let mut session = self.session(start);
        self.made += 1;
        let key = session.retrying.take().unwrap_or_else(|| format!("{}-{}", session.task_type.name, self.made).into());
        let mut task = play(&mut self.rng, &self.scenario, &session, start, key.clone());
        for index in 0..task.spans.len() {
            if self.rng.random_bool(REDELIVERY_RATE) {
                task.spans.push(task.spans[index].clone());
            }
        }
        if self.rng.random_bool(0.35) {
            session.retrying = (!task.truth.success).then_some(key);
            self.sessions.push(session);
        }
        Some(task)
    }
}

#[derive(Debug, Clone)]
pub enum Record {
    Span(Box<Span>),
    Score(Box<Score>),
}

#[derive(Debug, Clone)]
pub struct Delivery {
    pub at: Time,
    pub record: Record,
}

/// A scenario's spans and scores in the order that they are sent: each span when it ends, so children before parents.
pub struct Timeline<Observer> {
    tasks: std::iter::Peekable<Tasks>,
    waiting: BTreeMap<(Time, u64), Record>,
    count: u64,
    observe: Observer,
}

impl<Observer: FnMut(&Truth)> Timeline<Observer> {
    /// `observe` is shown each task's truth as the task starts.
    pub fn new(scenario: &Scenario, observe: Observer) -> Self {
        Self { tasks: Tasks::new(scenario).peekable(), waiting: BTreeMap::new(), count: 0, observe }
    }
}

impl<Observer: FnMut(&Truth)> Iterator for Timeline<Observer> {
    type Item = Delivery;

    fn next(&mut self) -> Option<Delivery> {
        loop {
            let due = self.waiting.first_key_value().map(|((due, _), _)| *due);
            let starts_first =
                |task: &GeneratedTask| due.is_none() || task.spans.iter().any(|span| span.start_time <= due);
            let Some(task) = self.tasks.next_if(starts_first) else {
                return self.waiting.pop_first().map(|((at, _), record)| Delivery { at, record });
            };
            (self.observe)(&task.truth);
            let spans = task.spans.into_iter().map(|span| (span.end_time, Record::Span(span.into())));
            for (at, record) in
                spans.chain(task.scores.into_iter().map(|score| (score.time, Record::Score(score.into()))))
            {
                self.count += 1;
                self.waiting.insert((at.unwrap_or_default(), self.count), record);
            }
        }
    }
}
