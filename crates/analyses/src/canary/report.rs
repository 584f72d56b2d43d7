//! A decision in the metrics' own units.

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_stats::canary::{Cell, Decision, Estimate, Judgement, State, Test, Verdict};

use super::causes::Causes;
use super::comparison::Comparison;
use super::labelling::Correction;
use super::metric::Metric;
use super::slices::{SliceReport, by_task_type, under_suspicion};

#[derive(Debug, Clone, Serialize)]
pub struct CanaryReport {
    pub verdict: Verdict,
    pub baseline: String,
    pub candidate: String,
    /// Why, in sentences.
    pub reasons: Vec<String>,
    pub metrics: Vec<MetricReport>,
    /// What the success rate and the cost per success rest on.
    pub basis: Option<String>,
    /// Roughly how many more candidate tasks a verdict needs.
    pub tasks_needed: Option<u64>,
    /// Mature tasks in each arm.
    pub baseline_tasks: u64,
    pub candidate_tasks: u64,
    #[serde(serialize_with = "Time::serialize_as_text")]
    pub as_of: Time,
    pub horizon_seconds: f64,
    pub label_horizon_seconds: f64,
    /// `history` or `baseline`: where caps and horizons come from.
    pub limits_from: &'static str,
    /// Each step's start, and the share of units that the candidate had in it.
    pub steps: Vec<Value>,
    pub tasks_version: i64,
    /// Each type's part in the metrics that fail, or else in the success rate.
    pub task_types: Vec<Value>,
    pub slices: Vec<SliceReport>,
    /// The last task of an earlier rollout under the candidate's name, which is left out.
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    pub earlier_rollout_until: Option<Time>,
    /// The candidate's last task, if its rollout is over.
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    pub rollout_ended_at: Option<Time>,
    #[serde(flatten)]
    pub causes: Option<Causes>,
}

/// Both arms are weighted to the baseline's mix of task types, and amounts are capped.
#[derive(Debug, Clone, Serialize)]
pub struct MetricReport {
    pub metric: String,
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    /// The interval for the candidate's value.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The worst value that is tolerated.
    pub margin: Option<f64>,
    pub state: State,
}

impl CanaryReport {
    /// The names of the queries behind it, with their SQL.
    pub fn queries() -> impl Iterator<Item = (&'static str, &'static str)> {
        tracelake_query::files_in("canary")
    }
}

/// The report has no reasons yet.
pub(super) fn figures(comparison: &Comparison<'_>, decision: &Decision, tasks_version: i64) -> CanaryReport {
    let Comparison { settings, design, cells, .. } = comparison;
    let named = settings.metrics.iter().zip(&design.tests).zip(&decision.metrics);
    let mut metrics: Vec<_> =
        named.map(|((judged, test), judgement)| describe(&judged.metric, test, judgement)).collect();
    correct(comparison, &mut metrics);
    let is_held_back = comparison.excess_lag.is_some() || comparison.doubt().is_some() || comparison.has_blind_judge();
    let must_wait = (decision.verdict == Verdict::Promote && is_held_back) || comparison.awaits_a_new_rollout();
    let verdict = if must_wait { Verdict::Wait } else { decision.verdict };
    let total = |is_wanted: &dyn Fn(&Cell) -> bool, part: fn(&Cell) -> f64| {
        cells.iter().filter(|cell| is_wanted(cell)).map(part).sum::<f64>()
    };
    let mature = comparison.mature_tasks;
    let step = |(step, start): (usize, &Time)| {
        let started = |arms: &[bool]| {
            total(&|cell| cell.step == step && arms.contains(&cell.is_candidate), |cell| cell.started_units)
        };
        json!({ "start": start.to_string(), "share": started(&[true]) / started(&[false, true]) })
    };
    let mut to_explain: Vec<usize> = (0..metrics.len()).filter(|index| metrics[*index].state == State::Fail).collect();
    if to_explain.is_empty() {
        to_explain.extend(settings.metrics.iter().position(|judged| judged.metric == Metric::SuccessRate));
    }
    CanaryReport {
        reasons: Vec::new(),
        verdict,
        baseline: settings.request.baseline.clone(),
        candidate: settings.request.candidate.clone(),
        tasks_needed: decision.tasks_needed,
        baseline_tasks: mature[0],
        candidate_tasks: mature[1],
        as_of: comparison.as_of,
        horizon_seconds: comparison.horizon.as_secs_f64(),
        label_horizon_seconds: comparison.label_horizon.as_secs_f64(),
        limits_from: if comparison.reference.is_history { "history" } else { "baseline" },
        steps: comparison.rollout.steps.iter().enumerate().map(step).collect(),
        tasks_version,
        task_types: to_explain.into_iter().flat_map(|index| by_task_type(comparison, index)).collect(),
        metrics,
        basis: comparison.labelling.basis(),
        slices: under_suspicion(comparison, decision),
        earlier_rollout_until: comparison.rollout.earlier_last,
        rollout_ended_at: comparison.rollout.ended_at,
        causes: None,
    }
}

fn describe(metric: &Metric, test: &Test, judgement: &Judgement) -> MetricReport {
    let known =
        |value: &dyn Fn(&Estimate) -> f64| judgement.estimate.as_ref().map(value).filter(|value| value.is_finite());
    let at = |harm: f64| known(&|estimate| estimate.value_at(harm, test.scale, test.higher_is_better));
    let (best, worst) = judgement.bounds.map_or((None, None), |(lower, upper)| (at(lower), at(upper)));
    let (low, high) = if test.higher_is_better { (worst, best) } else { (best, worst) };
    let baseline = known(&|estimate| estimate.baseline);
    let candidate = known(&|estimate| estimate.candidate);
    MetricReport {
        metric: metric.name(),
        baseline,
        candidate,
        low,
        high,
        margin: at(test.margin),
        state: judgement.state,
    }
}

/// The tests are on a judge's own verdicts. What is shown is corrected by the reviews, as everywhere else.
fn correct(comparison: &Comparison<'_>, metrics: &mut [MetricReport]) {
    let Some(Correction { rate: Some(rate), raw_rate: Some(raw_rate), response, .. }) = comparison.correction else {
        return;
    };
    // A judge shrinks only the difference that lies in its own verdicts, and not that in errors or in other agents' fields.
    let (share, difference) = comparison.labelling.corrected_part();
    let unseen = (difference / response).clamp(-share, share) - difference;
    let widening = (1.0 + share * (response.powi(-2) - 1.0)).sqrt();
    let tests = comparison.settings.metrics.iter().zip(&comparison.design.tests);
    for (report, (judged, test)) in
        metrics.iter_mut().zip(tests).filter(|(_, (judged, _))| judged.metric.needs_outcomes())
    {
        let MetricReport { baseline, candidate, low, high, .. } = report;
        let centre = candidate.unwrap_or_default();
        for (value, is_candidate) in [(baseline, false), (candidate, true), (low, true), (high, true)] {
            let shown = |raw: f64| match judged.metric {
                Metric::SuccessRate if is_candidate => {
                    (centre + rate - raw_rate + unseen + widening * (raw - centre)).clamp(0.0, 1.0)
                }
                Metric::SuccessRate => (raw + rate - raw_rate).clamp(0.0, 1.0),
                _ => raw * raw_rate / rate,
            };
            *value = value.map(shown).filter(|value| value.is_finite());
        }
        // The verdicts have shown that there is a fall, however little the reviews say of its size.
        if report.state == State::Fail && judged.metric == Metric::SuccessRate {
            report.high = report.high.zip(report.baseline).map(|(high, baseline)| high.min(baseline));
        }
        report.margin =
            report.baseline.map(|baseline| test.scale.worsened(baseline, test.margin, test.higher_is_better));
    }
}
