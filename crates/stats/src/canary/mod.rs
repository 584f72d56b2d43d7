//! Promote, roll back or wait, from sums. The error rates hold however often the question is asked.
//!
//! `docs/canary-method.md` gives the formulas and the simulated results.

mod estimate;
mod guards;
mod limits;
mod slices;
mod steps;
mod strata;
mod sums;

use serde::Serialize;

pub use self::estimate::{Estimate, Scale};
pub use self::guards::Objection;
pub use self::limits::Histogram;
pub use self::slices::{Slice, SliceJudgement, SliceState};
pub use self::steps::{Arrivals, find_steps};
pub use self::strata::{Stratum, stratify};
pub use self::sums::{Cell, Sums};
use crate::stabilise;

/// The chance of rolling back a harmless release, and of promoting one that is at a margin.
pub const ALPHA: f64 = 0.05;
pub const SUCCESS_MARGIN: f64 = 0.12;
pub const RUNAWAY_MARGIN: f64 = 0.08;
pub const LEAST_UNITS: f64 = 30.0;

/// The breaker looks for a gross fault in few tasks, and its sequence is tuned to be tightest there.
const BREAKER_TUNING: f64 = 1.0;
const BREAKER_LEAST_UNITS: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Test {
    pub scale: Scale,
    pub higher_is_better: bool,
    /// The harm that is tolerated, on the metric's scale.
    pub margin: f64,
    /// The part of the margin that a promotion must clear, which is less than 1 under a judge that errs.
    pub part_to_clear: f64,
    /// What each arm's denominator must reach, such as 10 successes for cost per success.
    pub least_denominator: f64,
    /// Whether it is left out when neither arm reports it. Otherwise it is waited for.
    pub is_optional: bool,
    /// Whether each slice is also judged on it.
    pub is_sliced: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Design {
    /// One for each of a cell's `metrics`.
    pub tests: Vec<Test>,
    /// The uncapped cost ratio at which promotion is refused; `None` if cost is not judged.
    pub cost_limit: Option<f64>,
    /// The candidate's share of traffic in each step, where it is known.
    pub shares: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Promote,
    Rollback,
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pass,
    Fail,
    /// The interval holds both no harm and the margin.
    Undecided,
    NotReady,
    /// The baseline is zero and the candidate is not, so there is no ratio.
    BaselineZero,
    /// Neither arm has anything to measure.
    Skipped,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Judgement {
    pub state: State,
    pub estimate: Option<Estimate>,
    /// Bounds on the harm, on the metric's scale.
    pub bounds: Option<(f64, f64)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    pub metrics: Vec<Judgement>,
    /// The failure rate of every closed task, mature or not. It can only fail.
    pub breaker: Judgement,
    pub slices: Vec<SliceJudgement>,
    /// They block promotion, never rollback.
    pub objections: Vec<Objection>,
    /// A rough count of further candidate tasks, while waiting.
    pub tasks_needed: Option<u64>,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Promote => "promote",
            Self::Rollback => "rollback",
            Self::Wait => "wait",
        }
    }
}

pub fn decide(design: &Design, cells: &[Cell], slices: &[Slice]) -> Decision {
    let estimate = |(index, test): (usize, &Test)| {
        Estimate::of(
            &stratify(cells, |cell| cell.mature, |cell| cell.metrics[index]),
            test.scale,
            test.higher_is_better,
        )
    };
    let estimates: Vec<_> = design.tests.iter().enumerate().map(estimate).collect();
    let has_mature_tasks = cells.iter().any(|cell| cell.mature.n > 0.0);
    let is_skipped = |index: usize| {
        let test = &design.tests[index];
        let has_nothing = |cell: &Cell| {
            if test.scale == Scale::Log { cell.metrics[index].y == 0.0 } else { cell.metrics[index].n == 0.0 }
        };
        test.is_optional && has_mature_tasks && cells.iter().all(has_nothing)
    };
    let judged: Vec<usize> = (0..design.tests.len()).filter(|index| !is_skipped(*index)).collect();
    // Any one metric, the breaker or the slices can roll back, so they share the risk. Promotion needs them all, and
    // shares nothing.
    let rollback_alpha = ALPHA / (judged.len() + 1 + usize::from(!slices.is_empty())) as f64;
    let mut slices = slices::estimates(design, slices);
    slices::judge(design, &mut slices, rollback_alpha);
    let worst_slice = slices.iter().map(|slice| slice.state).min();
    let judge_all = |growth: f64| -> Vec<Judgement> {
        let skipped = Judgement { state: State::Skipped, estimate: None, bounds: None };
        let judge = |index: usize| judge(&design.tests[index], estimates[index], rollback_alpha, growth);
        (0..design.tests.len())
            .map(|index| if judged.contains(&index) { judge(index) } else { skipped.clone() })
            .collect()
    };

    let metrics = judge_all(1.0);
    let breaker = judge_breaker(cells, rollback_alpha);
    let objections = guards::objections(design, cells, judged.iter().filter_map(|index| estimates[*index]));
    let verdict = match combine(&metrics) {
        _ if breaker.state == State::Fail || worst_slice == Some(SliceState::Harmed) => Verdict::Rollback,
        Verdict::Promote if !objections.is_empty() || worst_slice == Some(SliceState::LooksHarmed) => Verdict::Wait,
        verdict => verdict,
    };
    let candidate_tasks: f64 = cells.iter().filter(|cell| cell.is_candidate).map(|cell| cell.mature.n).sum();
    let is_short_of_tasks = verdict == Verdict::Wait && combine(&metrics) == Verdict::Wait;
    let tasks_needed =
        is_short_of_tasks.then(|| tasks_needed(candidate_tasks, |growth| combine(&judge_all(growth)))).flatten();
    Decision { verdict, metrics, breaker, slices, objections, tasks_needed }
}

/// The margin on the arcsine scale for a rate that may move from `rate` by `change`.
pub fn rate_margin(rate: f64, change: f64) -> f64 {
    let moved = (stabilise(rate + change) - stabilise(rate)).abs();
    // A rate at the edge cannot move outward, and a margin of nothing could never be met.
    if (0.0..=1.0).contains(&(rate + change)) { moved } else { stabilise(change.abs()) }
}

/// `growth` imagines that many times the data, with the same estimates.
fn judge(test: &Test, estimate: Option<Estimate>, rollback_alpha: f64, growth: f64) -> Judgement {
    let is_ready = |estimate: &Estimate| {
        let denominator = estimate.least_denominator * growth;
        estimate.effective_units * growth >= LEAST_UNITS - 1e-9
            && denominator >= test.least_denominator
            && denominator > 0.0
    };
    let Some(ready) = estimate.filter(is_ready) else {
        return Judgement { state: State::NotReady, estimate, bounds: None };
    };
    // Tuned to a small part of the margin, the lower bound would be too wide to roll anything back.
    let to_clear = test.margin * test.part_to_clear;
    let bounds = ready.harm.is_finite().then(|| ready.bounds((test.margin, rollback_alpha), (to_clear, ALPHA), growth));
    let state = match bounds {
        None if ready.baseline == 0.0 && ready.candidate != 0.0 && !test.higher_is_better => State::BaselineZero,
        None if ready.harm > 0.0 => State::Fail,
        None => State::Pass,
        Some((_, upper)) if upper < to_clear => State::Pass,
        Some((lower, _)) if lower > 0.0 => State::Fail,
        Some(_) => State::Undecided,
    };
    Judgement { state, estimate, bounds }
}

/// Failures may close sooner than successes, so young tasks exaggerate the failure rate. It must therefore be above a
/// half, and above the baseline's by the whole success margin.
fn judge_breaker(cells: &[Cell], alpha: f64) -> Judgement {
    let estimate = Estimate::of(&stratify(cells, |cell| cell.closed, |cell| cell.closed), Scale::Rate, false);
    let ready = estimate.filter(|estimate| estimate.effective_units >= BREAKER_LEAST_UNITS - 1e-9);
    let bounds = ready.map(|estimate| estimate.bounds((BREAKER_TUNING, alpha), (BREAKER_TUNING, ALPHA), 1.0));
    let state = match ready.zip(bounds) {
        Some((estimate, (lower, _))) if estimate.candidate > 0.5 && lower > SUCCESS_MARGIN => State::Fail,
        Some(_) => State::Pass,
        None => State::NotReady,
    };
    Judgement { state, estimate, bounds }
}

fn combine(metrics: &[Judgement]) -> Verdict {
    let count = |state: State| metrics.iter().filter(|metric| metric.state == state).count();
    match (count(State::Fail), count(State::Pass)) {
        (1.., _) => Verdict::Rollback,
        (0, passed @ 1..) if passed + count(State::Skipped) == metrics.len() => Verdict::Promote,
        _ => Verdict::Wait,
    }
}

fn tasks_needed(candidate_tasks: f64, verdict_at: impl Fn(f64) -> Verdict) -> Option<u64> {
    let growth = (0..=73).map(|power| 1.1_f64.powi(power)).find(|growth| verdict_at(*growth) != Verdict::Wait)?;
    Some(((growth - 1.0) * candidate_tasks).ceil() as u64)
}

#[cfg(test)]
mod tests;
