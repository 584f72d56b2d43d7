//! Chooses what to say about a verdict.

use tracelake_model::Time;
use tracelake_model::figures::{CanaryRemark, Remark, Wording};
use tracelake_stats::canary::{Decision, LEAST_UNITS, Objection, SliceState, State, Verdict};

use super::comparison::Comparison;
use super::labelling::Doubt;
use super::report::{CanaryReport, MetricReport};

const MOST_SLICES_NAMED: usize = 3;

pub(super) fn give(
    comparison: &Comparison<'_>,
    decision: &Decision,
    report: &CanaryReport,
    wording: Wording,
) -> Vec<String> {
    let mut remarks = match report.verdict {
        _ if comparison.awaits_a_new_rollout() => Vec::new(),
        Verdict::Promote => vec![CanaryRemark::AllWithinMargins],
        Verdict::Rollback => to_roll_back(decision, report),
        Verdict::Wait => to_wait(comparison, decision, report),
    };
    if let Some(at) = comparison.rollout.ended_at {
        let is_judged = !comparison.awaits_a_new_rollout();
        remarks.push(CanaryRemark::RolloutIsOver { candidate: &report.candidate, at, is_judged });
    }
    remarks.into_iter().map(|remark| wording(Remark::Canary(remark))).collect()
}

fn to_roll_back<'a>(decision: &Decision, report: &'a CanaryReport) -> Vec<CanaryRemark<'a>> {
    let mut remarks = Vec::new();
    if let Some(failures) = decision.breaker.estimate.filter(|_| decision.breaker.state == State::Fail) {
        remarks.push(CanaryRemark::MostTasksFail { baseline: failures.baseline, candidate: failures.candidate });
    }
    for &MetricReport { ref metric, baseline, candidate, state, .. } in &report.metrics {
        if state == State::Fail {
            remarks.push(CanaryRemark::WorseBeyondChance { metric, baseline, candidate });
        }
    }
    remarks.extend(slices(report, SliceState::Harmed));
    remarks
}

fn slices(report: &CanaryReport, state: SliceState) -> impl Iterator<Item = CanaryRemark<'_>> {
    report.slices.iter().filter(move |slice| slice.state == state).take(MOST_SLICES_NAMED).map(move |slice| {
        CanaryRemark::SliceIsHarmed {
            agent: slice.agent.as_deref(),
            task_type: slice.task_type.as_deref(),
            metric: &slice.metric,
            values: [slice.baseline, slice.candidate],
            is_clear: state == SliceState::Harmed,
        }
    })
}

fn to_wait<'a>(comparison: &'a Comparison<'_>, decision: &Decision, report: &'a CanaryReport) -> Vec<CanaryRemark<'a>> {
    let Comparison { settings, rollout, .. } = comparison;
    let column = settings.request.arms_column();
    let CanaryReport { baseline, candidate, .. } = report;
    let seen = &rollout.arms_seen;
    let mut remarks = Vec::new();
    if let Some(lag) = comparison.excess_lag {
        remarks.push(CanaryRemark::IngestLags((comparison.as_of != Time(0)).then_some(lag)));
    }
    match rollout.tasks {
        [_, 0] => remarks.push(CanaryRemark::NoCandidateTasks { column, candidate, seen }),
        [0, _] if rollout.has_baseline_before => remarks.push(CanaryRemark::BaselineHasStopped { baseline, candidate }),
        [0, _] => remarks.push(CanaryRemark::NoBaselineTasks { column, baseline, seen }),
        [_, started] if report.candidate_tasks == 0 => {
            remarks.push(CanaryRemark::NoneIsMature { started, horizon: comparison.horizon });
        }
        _ => remarks.extend(shortfalls(comparison, &report.metrics)),
    }
    remarks.extend(slices(report, SliceState::LooksHarmed));
    remarks.extend(comparison.doubt().map(|doubt| match doubt {
        Doubt::NoLabels => CanaryRemark::RestsOnStatus,
        Doubt::TooFewLabels(labels) => CanaryRemark::TooFewLabels { labels, least_labels: LEAST_UNITS },
        Doubt::DifferentSources => CanaryRemark::DifferentJudges,
    }));
    if comparison.has_blind_judge() {
        remarks.push(CanaryRemark::JudgeMayBeBlind);
    }
    remarks.extend(decision.objections.iter().map(objection));
    remarks.extend(decision.tasks_needed.map(CanaryRemark::TasksNeeded));
    remarks
}

fn shortfalls<'a>(comparison: &Comparison<'_>, metrics: &'a [MetricReport]) -> Vec<CanaryRemark<'a>> {
    let mut without_data = Vec::new();
    let mut with_few_units = Vec::new();
    let mut with_zero_baseline = Vec::new();
    let mut undecided = Vec::new();
    for (index, MetricReport { metric, state, .. }) in metrics.iter().enumerate() {
        let has_data =
            |arm| comparison.cells.iter().any(|cell| cell.is_candidate == arm && cell.metrics[index].n > 0.0);
        match state {
            State::NotReady if has_data(false) && has_data(true) => with_few_units.push(metric.as_str()),
            State::NotReady => without_data.push(metric.as_str()),
            State::BaselineZero => with_zero_baseline.push(metric.as_str()),
            State::Undecided => undecided.push(metric.as_str()),
            _ => {}
        }
    }
    let mut remarks = Vec::new();
    if !without_data.is_empty() {
        remarks.push(CanaryRemark::LacksData(without_data));
    }
    if !with_few_units.is_empty() {
        remarks.push(CanaryRemark::TooFewUnits { metrics: with_few_units, least_units: LEAST_UNITS });
    }
    if !with_zero_baseline.is_empty() {
        remarks.push(CanaryRemark::BaselineIsZero(with_zero_baseline));
    }
    if !undecided.is_empty() {
        remarks.push(CanaryRemark::IntervalReachesMargin(undecided));
    }
    remarks
}

fn objection<'a>(objection: &Objection) -> CanaryRemark<'a> {
    match *objection {
        Objection::Coverage(share) => CanaryRemark::LowCoverage(share),
        Objection::UncappedCost(ratio) => CanaryRemark::UncappedCostRatio(ratio),
        Objection::Labelled { baseline, candidate } => CanaryRemark::UnequallyLabelled { baseline, candidate },
        Objection::Priced { baseline, candidate } => CanaryRemark::UnequallyPriced { baseline, candidate },
        Objection::Share { step, expected, found } => CanaryRemark::WrongShare { step, expected, found },
    }
}
