//! What a canary's outcomes rest on, and how the labelled tasks of each arm stand for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch};
use itertools::Itertools;
use serde::Deserialize;
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::canary::LEAST_UNITS;
use tracelake_stats::success::Basis;

use crate::sql::query;

/// Past this share of an arm's healthy tasks on status, the canary says too little about wrong answers.
const MOST_ON_STATUS: f64 = 0.05;
/// Sources of labels differ if more than this share of one arm's would have to change to match the other's.
const MOST_DIFFERENCE_IN_SOURCES: f64 = 0.5;
const LEAST_LABELS_TO_DIFFER: f64 = 10.0;

/// A row of `labels.sql`.
#[derive(Deserialize)]
struct Row {
    is_candidate: bool,
    era: i64,
    basis: Basis,
    source: Option<String>,
    healthy: f64,
    healthy_with_label: f64,
    open: f64,
    labels: f64,
    open_weight: f64,
    open_squares: f64,
    known_weight: f64,
    known_squares: f64,
    label_weight: f64,
    label_squares: f64,
    pass_weight: f64,
    least_share: Option<f64>,
}

/// One of its sums.
type Column = fn(&Row) -> f64;

/// Why the outcomes only tell errors from their absence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    NoLabels,
    /// The count is that of the arm with fewer.
    TooFewLabels(u64),
    DifferentSources,
}

/// The row of `corrections.sql`.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct Correction {
    pub(super) rate: Option<f64>,
    pub(super) raw_rate: Option<f64>,
    pub(super) response: f64,
    pub(super) least_of_margin: f64,
}

#[derive(Default)]
pub(super) struct Labelling {
    rows: Vec<Row>,
}

impl Labelling {
    pub(super) async fn find(session: &Session) -> Result<Self> {
        Ok(Self { rows: session.rows(query!("canary/labels"), &Arguments::default()).await? })
    }

    fn sum(&self, is_wanted: impl Fn(&Row) -> bool, part: Column) -> f64 {
        self.rows.iter().filter(|row| is_wanted(row)).map(part).sum()
    }

    fn scored(&self, is_candidate: bool, part: Column) -> f64 {
        self.sum(|row| row.is_candidate == is_candidate && row.basis != Basis::Status, part)
    }

    pub(super) fn doubt(&self) -> Option<Doubt> {
        let is_on_status = |is_candidate| {
            let healthy = self.sum(|row| row.is_candidate == is_candidate, |row| row.healthy);
            healthy - self.scored(is_candidate, |row| row.healthy) > MOST_ON_STATUS * healthy
        };
        self.reason_to_ignore_labels().or([false, true].into_iter().any(is_on_status).then_some(Doubt::NoLabels))
    }

    fn reason_to_ignore_labels(&self) -> Option<Doubt> {
        if self.sources_differ() {
            return Some(Doubt::DifferentSources);
        }
        let shortfall = |is_candidate| {
            let labels = self.scored(is_candidate, |row| row.labels);
            (labels < LEAST_UNITS && labels < 0.5 * self.scored(is_candidate, |row| row.open)).then_some(labels as u64)
        };
        [false, true].into_iter().filter_map(shortfall).min().map(Doubt::TooFewLabels)
    }

    fn sources_differ(&self) -> bool {
        let mut sources = BTreeMap::<&str, [f64; 2]>::new();
        for row in self.rows.iter().filter(|row| row.basis != Basis::Status) {
            if let Some(source) = &row.source {
                sources.entry(source).or_default()[usize::from(row.is_candidate)] += row.labels;
            }
        }
        let totals = [0, 1].map(|arm| sources.values().map(|labels| labels[arm]).sum::<f64>());
        let difference: f64 =
            sources.values().map(|labels| (labels[0] / totals[0] - labels[1] / totals[1]).abs()).sum();
        totals.iter().all(|labels| *labels >= LEAST_LABELS_TO_DIFFER) && difference / 2.0 > MOST_DIFFERENCE_IN_SOURCES
    }

    /// Whether every healthy task counts as a success, so that errors can roll back while labels are lacking.
    pub(super) fn is_by_status(&self) -> bool {
        self.reason_to_ignore_labels().is_some()
    }

    /// Every error is known at once, so among the tasks that have an outcome, errors are too many unless most have one.
    pub(super) fn breaks_on_labels(&self) -> bool {
        let has_most = |is_candidate| {
            self.scored(is_candidate, |row| row.healthy_with_label)
                >= 0.5 * self.scored(is_candidate, |row| row.healthy)
        };
        has_most(false) && has_most(true) && self.reason_to_ignore_labels() != Some(Doubt::DifferentSources)
    }

    /// `None` while there are no tasks.
    pub(super) fn basis(&self) -> Option<String> {
        if self.doubt().is_some() {
            return Some(Basis::Status.as_str().into());
        }
        let mut bases: BTreeSet<Basis> = self.rows.iter().map(|row| row.basis).collect();
        if bases.len() > 1 {
            bases.remove(&Basis::Status);
        }
        (!bases.is_empty()).then(|| bases.into_iter().map(Basis::as_str).join("+"))
    }

    /// `None` unless reviews have a part in the rate. `margin` is on the arcsine scale.
    pub(super) async fn correction(&self, session: &Session, margin: f64) -> Result<Option<Correction>> {
        if self.is_by_status() || self.rows.iter().all(|row| row.basis != Basis::Reviewed) {
            return Ok(None);
        }
        Ok(session.rows(query!("canary/corrections"), &Arguments::default().with("margin", margin)).await?.pop())
    }

    /// The share of the baseline's tasks whose labels reviews correct, and the part of the difference in success between
    /// the arms that lies in those labels.
    pub(super) fn corrected_part(&self) -> (f64, f64) {
        let all = self.sum(|row| !row.is_candidate, |row| row.open_weight + row.known_weight);
        let (mut share, mut difference) = (0.0, 0.0);
        for era in self.rows.iter().filter(|row| row.basis == Basis::Reviewed).map(|row| row.era).unique() {
            let sum =
                |is_candidate, part: Column| self.sum(|row| (row.is_candidate, row.era) == (is_candidate, era), part);
            let [baseline, candidate] =
                [false, true].map(|arm| sum(arm, |row| row.pass_weight) / sum(arm, |row| row.label_weight));
            if (candidate - baseline).is_finite() {
                let own_share = sum(false, |row| row.open_weight) / all;
                share += own_share;
                difference += own_share * (candidate - baseline);
            }
        }
        (share, difference)
    }

    /// Each arm's eras, with a function that sums their rows.
    fn parts(&self) -> impl Iterator<Item = (bool, i64, impl Fn(Column) -> f64)> {
        self.rows.iter().map(|row| (row.is_candidate, row.era)).unique().map(move |(is_candidate, era)| {
            (is_candidate, era, move |part| self.sum(|row| (row.is_candidate, row.era) == (is_candidate, era), part))
        })
    }

    /// The share of the evidence that the arm would have if all its tasks were labelled.
    pub(super) fn evidence(&self, is_candidate: bool) -> f64 {
        let mut if_all = 0.0;
        let mut as_it_is = 0.0;
        for (.., sum) in self.parts().filter(|(arm, ..)| *arm == is_candidate && !self.is_by_status()) {
            let labels = sum(|row| row.label_weight);
            if labels > 0.0 {
                if_all += sum(|row| row.known_squares + row.open_squares);
                as_it_is += sum(|row| row.known_squares)
                    + (sum(|row| row.open_weight) / labels).powi(2) * sum(|row| row.label_squares);
            }
        }
        if as_it_is > if_all * (1.0 + 1e-9) { if_all / as_it_is } else { 1.0 }
    }

    /// The table `labelling` of `sums.sql`.
    pub(super) fn table(&self) -> Result<RecordBatch> {
        let parts: Vec<_> = self.parts().collect();
        let per_label = |part: Column| {
            let ratios = parts.iter().map(|(.., sum)| Some(sum(part) / sum(|row| row.label_weight)));
            Arc::new(ratios.map(|ratio| ratio.filter(|ratio| ratio.is_finite())).collect::<Float64Array>()) as ArrayRef
        };
        let keys = parts.iter().map(|(is_candidate, era, _)| 2 * era + i64::from(*is_candidate));
        let are_rated = parts.iter().map(|(.., sum)| Some(sum(|row| row.labels) > 0.0 || sum(|row| row.open) == 0.0));
        let least_shares = parts.iter().map(|(_, era, _)| {
            self.rows.iter().filter(|row| row.era == *era).filter_map(|row| row.least_share).reduce(f64::min)
        });
        Ok(RecordBatch::try_from_iter([
            ("arm_and_era", Arc::new(keys.collect::<Int64Array>()) as ArrayRef),
            ("is_rated", Arc::new(are_rated.collect::<BooleanArray>())),
            ("mean_label", per_label(|row| row.pass_weight)),
            ("expansion", per_label(|row| row.open_weight)),
            ("least_share", Arc::new(least_shares.collect::<Float64Array>())),
        ])?)
    }
}
