//! What a report shows of task types and agents.

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_stats::canary::{Cell, Decision, Estimate, SliceJudgement, SliceState, stratify};

use super::cells::{Level, SliceName};
use super::comparison::Comparison;

const MOST_LISTED: usize = 10;

/// A metric on which an agent, or one of its task types, is harmed or looks it.
#[derive(Debug, Clone, Serialize)]
pub struct SliceReport {
    pub agent: Option<String>,
    /// `None` for the agent as a whole.
    pub task_type: Option<String>,
    pub metric: String,
    pub baseline: f64,
    pub candidate: f64,
    pub state: SliceState,
}

/// The clearest harm first.
pub(super) fn under_suspicion(comparison: &Comparison<'_>, decision: &Decision) -> Vec<SliceReport> {
    let mut suspects: Vec<_> = decision.slices.iter().filter(|slice| slice.state != SliceState::NoSignOfHarm).collect();
    let clarity = |slice: &SliceJudgement| slice.estimate.harm / slice.estimate.variance.sqrt();
    suspects.sort_by(|a, b| a.state.cmp(&b.state).then(clarity(b).total_cmp(&clarity(a))));
    let describe = |judgement: &SliceJudgement| {
        let SliceName { agent, task_type, .. } = comparison.slice_names[judgement.slice].clone();
        let Estimate { baseline, candidate, .. } = judgement.estimate;
        let metric = comparison.settings.metrics[judgement.metric].metric.name();
        SliceReport { agent, task_type, metric, baseline, candidate, state: judgement.state }
    };
    suspects.into_iter().take(MOST_LISTED).map(describe).collect()
}

/// The most harmful first. A type's contribution to a metric is its share of the baseline's tasks times its own difference.
pub(super) fn by_task_type(comparison: &Comparison<'_>, index: usize) -> Vec<Value> {
    let test = &comparison.design.tests[index];
    let baseline_tasks =
        |cells: &[Cell]| cells.iter().filter(|cell| !cell.is_candidate).map(|cell| cell.mature.n).sum::<f64>();
    let mut rows = Vec::new();
    for (name, slice) in
        comparison.slice_names.iter().zip(&comparison.slices).filter(|(name, _)| name.level == Level::TaskType)
    {
        let strata = stratify(&slice.cells, |cell| cell.mature, |cell| cell.metrics[index]);
        let Some(Estimate { baseline, candidate, .. }) = Estimate::of(&strata, test.scale, test.higher_is_better)
        else {
            continue;
        };
        let weight = baseline_tasks(&slice.cells) / baseline_tasks(&comparison.cells);
        let contribution = weight * (candidate - baseline);
        let row = json!({
            "metric": comparison.settings.metrics[index].metric.name(),
            "agent": name.agent,
            "task_type": name.task_type,
            "weight": weight,
            "baseline": baseline,
            "candidate": candidate,
            "contribution": contribution,
        });
        if contribution.is_finite() {
            rows.push((if test.higher_is_better { -contribution } else { contribution }, row));
        }
    }
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    rows.into_iter().take(MOST_LISTED).map(|(_, row)| row).collect()
}
