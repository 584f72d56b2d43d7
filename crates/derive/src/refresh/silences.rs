//! Learns how long each agent's tasks fall silent, so that one which waits on a long tool is not taken for crashed.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, TimestampMicrosecondType};
use serde::{Deserialize, Serialize};
use tracelake_assemble::{LearnedTimeouts, USUAL_TIMEOUT};
use tracelake_model::{SchemaMismatch, TaskState, TextColumn, Time};
use tracelake_store::Lake;
use tracelake_store::shard::keys_in;

use crate::error::Result;
use crate::find::Keys;

const NOTE: &str = "silences.json";
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// Each step doubles the timeout.
const STEPS: usize = 8;
/// The share of an agent's tasks that may be silent for longer than half its timeout.
const TOLERATED_SHARE: f64 = 0.01;
/// Older tasks fade, so that an agent which has become quicker gets its short timeout back.
const MOST_TASKS_REMEMBERED: f64 = 5000.0;
const MOST_NAMES: usize = 2000;

/// For each name of an agent or a service, how many finished tasks needed each step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Silences(BTreeMap<String, [f64; STEPS]>);

/// What one round's closed tasks showed.
#[derive(Default)]
pub(super) struct Observed {
    pub(super) silences: Silences,
    /// Those that a longer timeout might have left running.
    pub(super) lately_abandoned: Keys,
}

fn timeout_at(step: usize) -> Duration {
    LONGEST_TIMEOUT.min(USUAL_TIMEOUT * (1 << step))
}

/// What the lake's refresher has learned.
pub async fn learned_timeouts(lake: &Lake) -> tracelake_store::Result<LearnedTimeouts> {
    Ok(Silences::read(lake).await?.timeouts())
}

impl Silences {
    pub(super) async fn read(lake: &Lake) -> tracelake_store::Result<Self> {
        Ok(lake.notes.read(NOTE).await?.unwrap_or_default())
    }

    pub(super) async fn write(&self, lake: &Lake) -> tracelake_store::Result<()> {
        lake.notes.write(NOTE, self).await
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn counts_of(&mut self, name: &str) -> Option<&mut [f64; STEPS]> {
        if !self.0.contains_key(name) && self.0.len() < MOST_NAMES {
            self.0.insert(name.into(), [0.0; STEPS]);
        }
        self.0.get_mut(name)
    }

    fn count(&mut self, name: &str, silence_ms: f64) {
        let fits = |step: &usize| 2.0 * silence_ms <= timeout_at(*step).as_secs_f64() * 1000.0;
        if let Some(counts) = self.counts_of(name) {
            counts[(0..STEPS).find(fits).unwrap_or(STEPS - 1)] += 1.0;
        }
    }

    pub(super) fn add(&mut self, newer: Self) {
        for (name, more) in newer.0 {
            let Some(counts) = self.counts_of(&name) else { continue };
            let total: f64 = counts.iter().chain(&more).sum();
            for (count, more) in counts.iter_mut().zip(more) {
                *count = (*count + more) * (MOST_TASKS_REMEMBERED / total).min(1.0);
            }
        }
    }

    pub(super) fn timeouts(&self) -> LearnedTimeouts {
        let timeout = |counts: &[f64; STEPS]| {
            let tolerated = TOLERATED_SHARE * counts.iter().sum::<f64>();
            timeout_at((0..STEPS).rfind(|step| counts[*step..].iter().sum::<f64>() > tolerated).unwrap_or(0))
        };
        self.0.iter().map(|(name, counts)| (name.clone(), timeout(counts))).collect()
    }
}

pub(super) fn texts<'a>(batch: &'a RecordBatch, name: &'static str) -> Result<TextColumn<'a>> {
    Ok(batch.column_by_name(name).and_then(|column| TextColumn::of(column)).ok_or(SchemaMismatch(name))?)
}

pub(super) fn times(batch: &RecordBatch, name: &'static str) -> Result<impl Iterator<Item = Option<Time>>> {
    let column = batch.column_by_name(name).and_then(|column| column.as_primitive_opt::<TimestampMicrosecondType>());
    Ok(column.ok_or(SchemaMismatch(name))?.iter().map(|micros| micros.map(Time)))
}

impl Observed {
    pub(super) fn note(&mut self, closed: &RecordBatch, now: Time) -> Result<()> {
        const SILENCE: &str = "longest_silence_ms";
        let silences = closed.column_by_name(SILENCE).and_then(|column| column.as_primitive_opt::<Float64Type>());
        let names = texts(closed, "agent")?.iter().zip(texts(closed, "service")?.iter());
        for (silence_ms, (agent, service)) in silences.ok_or(SchemaMismatch(SILENCE))?.iter().zip(names) {
            let Some(silence_ms) = silence_ms else { continue };
            self.silences.count(service.unwrap_or_default(), silence_ms);
            if let Some(agent) = agent.filter(|_| agent != service) {
                self.silences.count(agent, silence_ms);
            }
        }
        let states = texts(closed, "state")?;
        for (row, (key, end)) in keys_in(closed).zip(times(closed, "end_time")?).enumerate() {
            let is_abandoned = states.get(row) == Some(TaskState::Abandoned.as_str());
            if is_abandoned && end.is_some_and(|end| end.plus(LONGEST_TIMEOUT) > now) {
                self.lately_abandoned.insert(key);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pair is a number of tasks and their silence in minutes.
    fn minutes_after(rounds: &[(usize, f64)]) -> u64 {
        let mut all = Silences::default();
        for (tasks, minutes) in rounds {
            let mut round = Silences::default();
            (0..*tasks).for_each(|_| round.count("agent", minutes * 60_000.0));
            all.add(round);
        }
        all.timeouts()["agent"].as_secs() / 60
    }

    #[test]
    fn the_timeout_is_at_least_twice_the_usual_silence_and_at_most_a_day() {
        assert_eq!(
            [0.1, 7.5, 8.0, 40.0, 5000.0].map(|minutes| minutes_after(&[(9, minutes)])),
            [15, 15, 30, 120, 1440]
        );
    }

    #[test]
    fn a_rare_silence_is_ignored_and_an_old_habit_fades() {
        assert_eq!([9, 11].map(|slow| minutes_after(&[(1000 - slow, 1.0), (slow, 40.0)])), [15, 120]);
        assert_eq!(minutes_after(&[vec![(5000, 40.0)], vec![(5000, 1.0); 7]].concat()), 15);
    }
}
