//! A decision in the metrics' own units, and in words.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_stats::canary::{
    Cell, Decision, Estimate, Judgement, LEAST_UNITS, Objection, State, Stratum, Sums, Test, Verdict, stratify,
};

use super::Comparison;

#[derive(Debug, Clone, Serialize)]
pub struct CanaryReport {
    pub verdict: Verdict,
    pub baseline: String,
    pub candidate: String,
    /// Why, in sentences.
    pub reasons: Vec<String>,
    pub metrics: Vec<MetricReport>,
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
        crate::queries::within("canary")
    }
}

pub(super) fn write(comparison: &Comparison<'_>, decision: &Decision, tasks_version: i64) -> CanaryReport {
    let Comparison { settings, design, cells, .. } = comparison;
    let named = settings.metrics.iter().zip(&design.tests).zip(&decision.metrics);
    let metrics: Vec<_> = named.map(|((metric, test), judgement)| describe(&metric.name, test, judgement)).collect();
    let verdict = if decision.verdict == Verdict::Promote && comparison.excess_lag.is_some() {
        Verdict::Wait
    } else {
        decision.verdict
    };
    let total = |is_wanted: &dyn Fn(&Cell) -> bool, part: fn(&Cell) -> f64| {
        cells.iter().filter(|cell| is_wanted(cell)).map(part).sum::<f64>()
    };
    let mature = [false, true].map(|arm| total(&|cell| cell.is_candidate == arm, |cell| cell.mature.n) as u64);
    let step = |(step, start): (usize, &Time)| {
        let started = |arms: &[bool]| {
            total(&|cell| cell.step == step && arms.contains(&cell.is_candidate), |cell| cell.started_units)
        };
        json!({ "start": start.to_string(), "share": started(&[true]) / started(&[false, true]) })
    };
    let mut to_explain: Vec<usize> = (0..metrics.len()).filter(|index| metrics[*index].state == State::Fail).collect();
    to_explain
        .extend(metrics.iter().position(|metric| metric.metric == "success_rate").filter(|_| to_explain.is_empty()));
    CanaryReport {
        reasons: match verdict {
            Verdict::Promote => vec!["Every metric is within its margin.".into()],
            Verdict::Rollback => reasons_to_roll_back(decision, &metrics),
            Verdict::Wait => reasons_to_wait(comparison, decision, &metrics, mature),
        },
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
        tools: None,
        error_types: None,
        spend_curve: None,
        recovery: None,
    }
}

fn describe(name: &str, test: &Test, judgement: &Judgement) -> MetricReport {
    let known =
        |value: &dyn Fn(&Estimate) -> f64| judgement.estimate.as_ref().map(value).filter(|value| value.is_finite());
    let at = |harm: f64| known(&|estimate| estimate.value_at(harm, test.scale, test.higher_is_better));
    let (best, worst) = judgement.bounds.map_or((None, None), |(lower, upper)| (at(lower), at(upper)));
    let (low, high) = if test.higher_is_better { (worst, best) } else { (best, worst) };
    let (baseline, candidate) = (known(&|estimate| estimate.baseline), known(&|estimate| estimate.candidate));
    MetricReport {
        metric: name.into(),
        baseline,
        candidate,
        low,
        high,
        margin: at(test.margin),
        state: judgement.state,
    }
}

/// Three significant digits.
fn brief(value: Option<f64>) -> String {
    value.map_or_else(
        || "unknown".into(),
        |value| format!("{value:.*}", (2.0 - value.abs().max(1e-6).log10().floor()).clamp(0.0, 8.0) as usize),
    )
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn reasons_to_roll_back(decision: &Decision, metrics: &[MetricReport]) -> Vec<String> {
    let breaker = decision.breaker.estimate.filter(|_| decision.breaker.state == State::Fail).map(|failures| {
        format!(
            "Most of the candidate's tasks fail: {}, against {} of the baseline's.",
            percent(failures.candidate),
            percent(failures.baseline)
        )
    });
    let failing = metrics.iter().filter(|metric| metric.state == State::Fail).map(|metric| {
        let MetricReport { metric, baseline, candidate, .. } = metric;
        format!("{metric} is worse beyond chance: {} against {}.", brief(*candidate), brief(*baseline))
    });
    breaker.into_iter().chain(failing).collect()
}

fn reasons_to_wait(
    comparison: &Comparison<'_>,
    decision: &Decision,
    metrics: &[MetricReport],
    mature: [u64; 2],
) -> Vec<String> {
    let Comparison { settings, rollout, .. } = comparison;
    let (request, seconds) =
        (&settings.request, |duration: Duration| humantime::format_duration(Duration::from_secs(duration.as_secs())));
    let column = request.column.as_deref().unwrap_or("release");
    let mut reasons: Vec<String> = Vec::new();
    reasons.extend(comparison.excess_lag.map(|lag| match comparison.as_of {
        Time(0) => "Ingest lags: a consumer has yet to catch up, and nothing is promoted on stale data.".into(),
        _ => format!(
            "Ingest lags by {}, and nothing is promoted on stale data; check the consumer, or raise max_lag.",
            seconds(lag)
        ),
    }));
    let seen = if rollout.arms_seen.is_empty() {
        "there are no tasks at all".into()
    } else {
        format!("tasks have {}", rollout.arms_seen.join(", "))
    };
    match (rollout.tasks, mature) {
        ([_, 0], _) => reasons.push(format!("No task has the {column} {} yet; {seen}.", request.candidate)),
        ([0, _], _) if rollout.has_baseline_before => {
            reasons.push(format!(
                "{} has had no task since {} began; the arms must run side by side.",
                request.baseline, request.candidate
            ));
        }
        ([0, _], _) => reasons.push(format!("No task has the {column} {}; {seen}.", request.baseline)),
        ([_, started], [_, 0]) => {
            reasons.push(format!(
                "None of the candidate's {started} tasks is yet {} old, the age at which tasks are judged.",
                seconds(comparison.horizon)
            ));
        }
        _ => reasons.extend(shortfalls(comparison, metrics)),
    }
    reasons.extend(decision.objections.iter().map(objection));
    reasons.extend(
        decision.tasks_needed.map(|tasks| format!("About {tasks} more candidate tasks are needed, very roughly.")),
    );
    reasons
}

fn shortfalls(comparison: &Comparison<'_>, metrics: &[MetricReport]) -> Vec<String> {
    let lacks = |index: usize| {
        let reports = |arm| comparison.cells.iter().any(|cell| cell.is_candidate == arm && cell.metrics[index].n > 0.0);
        !(reports(false) && reports(true))
    };
    let names = |is_wanted: &dyn Fn(usize, State) -> bool| {
        let names: Vec<_> = metrics
            .iter()
            .enumerate()
            .filter(|(index, metric)| is_wanted(*index, metric.state))
            .map(|(_, metric)| metric.metric.as_str())
            .collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let sentences = [
        names(&|index, state| state == State::NotReady && lacks(index)).map(|names| {
            format!("An arm has no data yet for {names}; `tracelake doctor` shows what is missing, and the metric setting chooses which to judge.")
        }),
        names(&|index, state| state == State::NotReady && !lacks(index))
            .map(|names| format!("Too few mature units for {names}: each arm needs {LEAST_UNITS}, over the same period and task types.")),
        names(&|_, state| state == State::BaselineZero).map(|names| format!("The baseline's {names} is zero and the candidate's is not, so there is no ratio.")),
        names(&|_, state| state == State::Undecided).map(|names| format!("The interval still reaches the margin for {names}.")),
    ];
    sentences.into_iter().flatten().collect()
}

fn objection(objection: &Objection) -> String {
    match *objection {
        Objection::Coverage(share) => {
            format!("Only {} of the traffic is of task types and steps that both arms have run.", percent(share))
        }
        Objection::UncappedCost(ratio) => {
            format!("Without caps the candidate costs {ratio:.2} times the baseline; look at its costliest tasks.")
        }
        Objection::Labelled { baseline, candidate } => {
            format!(
                "{} of the candidate's tasks have an outcome, against {} of the baseline's.",
                percent(candidate),
                percent(baseline)
            )
        }
        Objection::Priced { baseline, candidate } => {
            format!(
                "{} of the candidate's tasks have a cost, against {} of the baseline's.",
                percent(candidate),
                percent(baseline)
            )
        }
        Objection::Share { step, expected, found } => format!(
            "In step {} the candidate had {} of the units instead of {}; its traces may be getting lost.",
            step + 1,
            percent(found),
            percent(expected)
        ),
    }
}

/// The most harmful first. A type's contribution is its weight times its own difference.
fn by_task_type(comparison: &Comparison<'_>, index: usize) -> Vec<Value> {
    let (test, mut types) = (&comparison.design.tests[index], BTreeMap::<Option<usize>, Stratum>::new());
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
            "metric": comparison.settings.metrics[index].name,
            "task_type": stratum.task_type.and_then(|number| comparison.rollout.types.get(number)),
            "weight": stratum.weight,
            "baseline": values(stratum)[0],
            "candidate": values(stratum)[1],
            "contribution": contribution(stratum),
        })
    };
    types.iter().take(10).map(describe).collect()
}
