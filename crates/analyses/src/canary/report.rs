//! A decision in the metrics' own units.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_stats::canary::{Cell, Decision, Estimate, Judgement, State, Stratum, Sums, Test, Verdict, stratify};

use super::comparison::Comparison;
use super::labelling::Correction;
use super::metric::Metric;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_types: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend_curve: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery: Option<Vec<Value>>,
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
    let verdict = if decision.verdict == Verdict::Promote && is_held_back { Verdict::Wait } else { decision.verdict };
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
        tools: None,
        error_types: None,
        spend_curve: None,
        recovery: None,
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

/// The most harmful first. A type's contribution is its weight times its own difference.
fn by_task_type(comparison: &Comparison<'_>, index: usize) -> Vec<Value> {
    let test = &comparison.design.tests[index];
    let mut types = BTreeMap::<Option<usize>, Stratum>::new();
    let strata = stratify(&comparison.cells, |cell| cell.mature, |cell| cell.metrics[index]);
    for stratum in strata.into_iter().filter(|stratum| stratum.baseline.x > 0.0 && stratum.candidate.x > 0.0) {
        let sum = types.entry(stratum.task_type).or_insert(Stratum {
            weight: 0.0,
            baseline: Sums::default(),
            candidate: Sums::default(),
            ..stratum
        });
        sum.weight += stratum.weight;
        sum.baseline.add(&stratum.baseline, stratum.weight / stratum.baseline.n);
        sum.candidate.add(&stratum.candidate, stratum.weight / stratum.candidate.n);
    }
    let values = |stratum: &Stratum| [stratum.baseline, stratum.candidate].map(|sums| sums.y / sums.x);
    let contribution = |stratum: &Stratum| stratum.weight * (values(stratum)[1] - values(stratum)[0]);
    let harm = |stratum: &Stratum| if test.higher_is_better { -contribution(stratum) } else { contribution(stratum) };
    let mut types: Vec<_> = types.into_values().filter(|stratum| stratum.weight > 0.0).collect();
    types.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
    let describe = |stratum: &Stratum| {
        json!({
            "metric": comparison.settings.metrics[index].metric.name(),
            "task_type": stratum.task_type.and_then(|number| comparison.rollout.types.get(number)),
            "weight": stratum.weight,
            "baseline": values(stratum)[0],
            "candidate": values(stratum)[1],
            "contribution": contribution(stratum),
        })
    };
    types.iter().take(10).map(describe).collect()
}
