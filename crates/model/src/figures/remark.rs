//! The things that an analysis has to say beside its figures, before they are put into words.

use std::time::Duration;

use super::{Explanation, Finding};
use crate::Time;

/// Puts a remark into words. An analysis is handed one, and so knows no phrasing itself.
pub type Wording = fn(Remark<'_>) -> String;

#[derive(Debug, Clone)]
pub enum Remark<'a> {
    Canary(CanaryRemark<'a>),
    Budget(BudgetRemark<'a>),
    /// How far a drifting series has moved from its reference. An amount is any value that is not a rate.
    Shift {
        is_amount: bool,
        values: [f64; 2],
    },
    Change(&'a Explanation),
    Finding(&'a Explanation, &'a Finding),
    /// The leading finding as a phrase, without its size.
    Cause(&'a Explanation),
}

/// A reason for a verdict. Shares are fractions of one.
#[derive(Debug, Clone)]
pub enum CanaryRemark<'a> {
    AllWithinMargins,
    MostTasksFail {
        baseline: f64,
        candidate: f64,
    },
    WorseBeyondChance {
        metric: &'a str,
        baseline: Option<f64>,
        candidate: Option<f64>,
    },
    /// `is_clear` is false while the slice only looks harmed.
    SliceIsHarmed {
        agent: Option<&'a str>,
        task_type: Option<&'a str>,
        metric: &'a str,
        values: [f64; 2],
        is_clear: bool,
    },
    /// The lag is unknown while a consumer has yet to report.
    IngestLags(Option<Duration>),
    NoCandidateTasks {
        column: &'a str,
        candidate: &'a str,
        seen: &'a [String],
    },
    NoBaselineTasks {
        column: &'a str,
        baseline: &'a str,
        seen: &'a [String],
    },
    BaselineHasStopped {
        baseline: &'a str,
        candidate: &'a str,
    },
    /// `is_judged` says whether the verdict is on that rollout all the same.
    RolloutIsOver {
        candidate: &'a str,
        at: Time,
        is_judged: bool,
    },
    NoneIsMature {
        started: u64,
        horizon: Duration,
    },
    LacksData(Vec<&'a str>),
    TooFewUnits {
        metrics: Vec<&'a str>,
        least_units: f64,
    },
    BaselineIsZero(Vec<&'a str>),
    IntervalReachesMargin(Vec<&'a str>),
    RestsOnStatus,
    TooFewLabels {
        labels: u64,
        least_labels: f64,
    },
    DifferentJudges,
    JudgeMayBeBlind,
    LowCoverage(f64),
    UncappedCostRatio(f64),
    UnequallyLabelled {
        baseline: f64,
        candidate: f64,
    },
    UnequallyPriced {
        baseline: f64,
        candidate: f64,
    },
    /// Steps count from zero.
    WrongShare {
        step: usize,
        expected: f64,
        found: f64,
    },
    TasksNeeded(u64),
}

#[derive(Debug, Clone)]
pub enum BudgetRemark<'a> {
    Used {
        budget: &'a str,
        /// What kind of thing the pool belongs to, as the configuration names it.
        per: &'a str,
        subject: &'a str,
        spent: f64,
        limit: f64,
        /// Otherwise the amounts are tokens.
        is_in_dollars: bool,
        is_monthly: bool,
        sliding_window: Option<Duration>,
        uncounted: u64,
        is_raised_by_unknown: bool,
    },
    NoneApplies,
    DataIsBehind,
}
