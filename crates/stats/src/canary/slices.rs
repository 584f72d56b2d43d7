//! Judges each task type and each agent by itself, since an average can hide harm to a small one.

use super::estimate::radius;
use super::{Cell, Design, Estimate, Scale, stratify};

/// A slice can roll a release back from this many units on, and hold it from this many.
const LEAST_UNITS_TO_FAIL: f64 = 20.0;
const LEAST_UNITS_TO_HOLD: f64 = 5.0;
/// A slice has few tasks, so its sequence is tuned to harm of this many margins.
const TUNING: f64 = 3.0;
/// The harm, in standard errors, at which a rate and an amount look harmed.
const SUSPICIOUS: [f64; 2] = [2.0, 2.5];
/// With more slices than this it takes more to look harmed, or chance would always hold some slice under suspicion.
const USUAL_SLICES: f64 = 10.0;

/// The tasks of one type or of one agent. A unit is those of its tasks that are in the slice.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slice {
    pub cells: Vec<Cell>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SliceState {
    Harmed,
    LooksHarmed,
    NoSignOfHarm,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SliceJudgement {
    /// The positions of the slice, and of the metric's test.
    pub slice: usize,
    pub metric: usize,
    pub estimate: Estimate,
    pub state: SliceState,
}

/// Each metric of each slice that both arms have.
pub(super) fn estimates(design: &Design, slices: &[Slice]) -> Vec<SliceJudgement> {
    let mut judgements = Vec::new();
    for (slice, Slice { cells }) in slices.iter().enumerate() {
        for (metric, test) in design.tests.iter().enumerate().filter(|(_, test)| test.is_sliced) {
            let strata = stratify(cells, |cell| cell.mature, |cell| cell.metrics[metric]);
            if let Some(estimate) = Estimate::of(&strata, test.scale, test.higher_is_better) {
                judgements.push(SliceJudgement { slice, metric, estimate, state: SliceState::NoSignOfHarm });
            }
        }
    }
    judgements
}

/// The slices share `alpha`. Only harm beyond the margin counts, as it would for the whole.
pub(super) fn judge(design: &Design, judgements: &mut [SliceJudgement], alpha: f64) {
    let alpha = alpha / judgements.len() as f64;
    let crowding = (judgements.chunk_by(|a, b| a.slice == b.slice).count() as f64 / USUAL_SLICES).max(1.0);
    for SliceJudgement { metric, estimate, state, .. } in judgements {
        let test = &design.tests[*metric];
        let Estimate { harm, variance, effective_units, .. } = *estimate;
        if !harm.is_finite() || harm < test.margin * test.part_to_clear {
            continue;
        }
        let suspicious = (SUSPICIOUS[usize::from(test.scale == Scale::Log)].powi(2) + 2.0 * crowding.ln()).sqrt();
        if effective_units >= LEAST_UNITS_TO_FAIL - 1e-9 && harm > radius(variance, TUNING * test.margin, alpha) {
            *state = SliceState::Harmed;
        } else if effective_units >= LEAST_UNITS_TO_HOLD - 1e-9 && harm > suspicious * variance.sqrt() {
            *state = SliceState::LooksHarmed;
        }
    }
}
