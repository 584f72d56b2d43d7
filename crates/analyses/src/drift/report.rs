//! A series as people are shown it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tracelake_model::Time;
use tracelake_model::figures::{Explanation, Remark, Wording};
use tracelake_stats::drift::{Assessment, Window};

use super::metric::Metric;
use super::series::Series;
use super::start_of;
use super::success::Estimates;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DriftState {
    Firing,
    Ok,
    #[default]
    Learning,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SeriesDrift {
    pub agent: Option<String>,
    pub task_type: Option<String>,
    pub metric: String,
    pub state: DriftState,
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    pub onset: Option<Time>,
    /// The rate, or the amount's geometric mean, in the reference period.
    pub reference: Option<f64>,
    /// The same since the onset if firing, else over the last day.
    pub current: Option<f64>,
    /// The tasks behind `current`.
    pub tasks: u64,
    /// In points for a rate and in percent for an amount.
    pub change: Option<String>,
    /// The explanation's leading finding.
    pub what_changed: Option<String>,
    /// For the success rate: the 95% interval of `current`, and what it rests on.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub basis: Option<String>,
    /// `DIMENSION=VALUE`, for a series that is not of a task type.
    pub slice: Option<String>,
    /// Firing series that have the same number make one alert.
    pub incident: Option<usize>,
    #[serde(skip)]
    pub explanation: Option<Explanation>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DriftReport {
    /// The end of the last window that counted.
    pub as_of: Time,
    /// Firing ones first, incident by incident.
    pub series: Vec<SeriesDrift>,
}

/// A series' labels and its onset.
pub(super) type Episode = (BTreeMap<String, String>, Option<Time>);

impl SeriesDrift {
    /// They tell it from every other series.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let parts = [
            ("agent", self.agent.as_ref()),
            ("task_type", self.task_type.as_ref()),
            ("slice", self.slice.as_ref()),
            ("metric", Some(&self.metric)),
        ];
        parts.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))).collect()
    }

    pub fn is_fall_in_success(&self) -> bool {
        self.metric == Metric::SuccessRate.name() && self.current < self.reference
    }

    pub(super) fn episode(&self) -> Episode {
        (self.labels(), self.onset)
    }

    /// Lower for a series that matters more.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let first = [Metric::SuccessRate, Metric::AbandonedRate, Metric::Cost, Metric::Latency];
        (first.iter().position(|metric| metric.name() == self.metric).unwrap_or(first.len()), Reverse(self.tasks))
    }
}

pub(super) fn describe(
    series: &Series,
    assessment: &Assessment,
    estimates: Option<&Estimates>,
    wording: Wording,
) -> SeriesDrift {
    let first = assessment.first_current_window(&series.windows);
    let total =
        |part: fn(&Window) -> f64| series.windows.iter().filter(|window| window.index >= first).map(part).sum::<f64>();
    let tasks = total(|window| window.tasks);
    let mut reference = assessment.reference.as_ref().map(|reference| series.metric.shown(reference.mean));
    let mut current = (tasks > 0.0).then(|| series.metric.shown(total(|window| window.sum) / tasks));
    if let Some(estimates) = estimates {
        reference = estimates.reference;
        current = estimates.current;
    }
    SeriesDrift {
        agent: series.agent.clone(),
        task_type: series.task_type.clone().filter(|_| series.slice().is_none()),
        slice: series.slice(),
        metric: series.metric.name().into(),
        state: match (&assessment.reference, assessment.firing) {
            (_, Some(_)) => DriftState::Firing,
            (Some(_), None) => DriftState::Ok,
            (None, None) => DriftState::Learning,
        },
        onset: assessment.firing.map(|alert| start_of(alert.onset)),
        reference,
        current,
        tasks: tasks as u64,
        change: reference
            .zip(current)
            .map(|values| wording(Remark::Shift { is_amount: series.metric.is_amount(), values: values.into() })),
        low: estimates.and_then(|estimates| estimates.low),
        high: estimates.and_then(|estimates| estimates.high),
        basis: estimates.and_then(|estimates| estimates.basis.clone()),
        ..SeriesDrift::default()
    }
}
