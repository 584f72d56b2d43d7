//! Caps, margins and horizons, from the week before the rollout, or its last day if that is busy, or else from the baseline arm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use serde::Deserialize;
use tracelake_model::Time;
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::canary::Histogram;
use tracelake_store::Snapshot;

use super::rollout::{ENOUGH_BASELINE_TASKS, Rollout};
use crate::sql::query;
use crate::volume::tasks_between;

const DAY: Duration = Duration::from_secs(24 * 3600);
const ENOUGH_HISTORY: f64 = 1000.0;
/// Exporters send in batches, so even the quickest tasks need this long to arrive whole.
const SHORTEST_HORIZON: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Amount {
    Cost,
    Latency,
    Output,
    LabelDelay,
}

/// A row of `reference.sql`.
#[derive(Deserialize)]
struct Bin {
    task_type: Option<String>,
    amount: Amount,
    bin: i64,
    tasks: f64,
    total: f64,
    successes: f64,
}

#[derive(Default)]
pub(super) struct Reference {
    by_type: BTreeMap<Option<String>, [Histogram; 4]>,
    overall: [Histogram; 4],
    successes: f64,
    pub(super) is_history: bool,
}

impl Reference {
    pub(super) async fn find(session: &Session, tasks: &Snapshot, rollout: &Rollout) -> Result<Self> {
        let read = async |history: Duration, to: Option<Time>, takes_untimed: bool| {
            let from = rollout.start.map_or(Time(i64::MIN), |start| start.minus(history));
            let arguments = Arguments::default()
                .with_time("start", rollout.start)
                .with_time("from", Some(from))
                .with("takes_untimed", takes_untimed);
            let arguments = arguments.with_time("to", to.or(Some(Time(i64::MAX))));
            let mut reference = Self { is_history: !takes_untimed, ..Self::default() };
            for bin in session.rows::<Bin>(query!("canary/reference"), &arguments).await? {
                let own = reference.by_type.entry(bin.task_type).or_default();
                for histograms in [own, &mut reference.overall] {
                    histograms[bin.amount as usize].add(bin.bin, bin.tasks, bin.total);
                }
                if bin.amount == Amount::LabelDelay {
                    reference.successes += bin.successes;
                }
            }
            Result::Ok(reference)
        };
        if let Some(start) = rollout.start {
            // The log's estimate only spares a query; the tasks themselves decide, so that every look has the same caps.
            let may_be_busy = tasks_between(tasks, start.minus(2 * DAY), start.plus(DAY)) >= ENOUGH_BASELINE_TASKS;
            let last_day = if may_be_busy { read(DAY, rollout.start, false).await? } else { Self::default() };
            let is_busy = last_day.all(Amount::Cost).tasks() >= ENOUGH_BASELINE_TASKS;
            let history = if is_busy && last_day.all(Amount::LabelDelay).tasks() >= ENOUGH_HISTORY {
                last_day
            } else {
                read(7 * DAY, rollout.start, false).await?
            };
            // Each amount that is to be capped needs a history of its own.
            if history.overall.iter().all(|amounts| amounts.tasks() >= ENOUGH_HISTORY || amounts.tasks() == 0.0)
                && history.all(Amount::Cost).tasks() > 0.0
            {
                return Ok(history);
            }
        }
        read(7 * DAY, rollout.enough_baseline_by, true).await
    }

    fn all(&self, amount: Amount) -> &Histogram {
        &self.overall[amount as usize]
    }

    /// Twice the 99th percentile of duration; `None` where tasks have no durations.
    pub(super) fn horizon(&self) -> Option<Duration> {
        let millis = self.all(Amount::Latency).quantile(0.99)?;
        Some(Duration::from_secs((2.0 * millis / 1000.0).ceil() as u64).max(SHORTEST_HORIZON))
    }

    /// The time within which 95% of outcomes are known.
    pub(super) fn label_horizon(&self) -> Duration {
        Duration::from_secs(
            self.all(Amount::LabelDelay).quantile(0.95).map_or(0.0, |millis| (millis / 1000.0 - 1e-6).ceil()) as u64,
        )
    }

    pub(super) fn success_rate(&self) -> f64 {
        (self.successes + 0.5) / (self.all(Amount::LabelDelay).tasks() + 1.0)
    }

    pub(super) fn margin(&self, amount: Amount, rise: f64) -> f64 {
        Histogram::margin(self.by_type.values().map(|histograms| &histograms[amount as usize]), self.all(amount), rise)
    }

    /// For no type in particular, if `task_type` is `None`.
    pub(super) fn cap(&self, task_type: Option<&str>, amount: Amount) -> f64 {
        let own = task_type
            .and_then(|name| self.by_type.get(&Some(name.to_owned())))
            .map(|histograms| &histograms[amount as usize]);
        // Where nearly every amount is zero a cap would hide everything.
        own.unwrap_or(self.all(amount)).cap_or(self.all(amount)).filter(|cap| *cap > 1e-8).unwrap_or(f64::MAX)
    }

    /// The table `caps` of `sums.sql`.
    pub(super) fn caps(&self, types: &[String]) -> Result<RecordBatch> {
        let caps = |amount| {
            Arc::new(types.iter().map(|name| self.cap(Some(name), amount)).collect::<Float64Array>()) as ArrayRef
        };
        Ok(RecordBatch::try_from_iter([
            ("task_type", Arc::new(StringArray::from_iter_values(types)) as ArrayRef),
            ("type_number", Arc::new(Int64Array::from_iter_values(1..=types.len() as i64))),
            ("cost_cap", caps(Amount::Cost)),
            ("latency_cap", caps(Amount::Latency)),
            ("output_cap", caps(Amount::Output)),
        ])?)
    }
}
