//! Reasons to distrust a comparison that would otherwise promote.

use super::estimate::radius;
use super::{Cell, Design, Estimate, SUCCESS_MARGIN, Scale, Sums, stratify};
use crate::stabilise;

const LEAST_COVERAGE: f64 = 0.95;
const MISSING_DATA_ALPHA: f64 = 0.005;
const SHARE_ALPHA: f64 = 0.0005;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objection {
    /// Too much of the traffic is of steps or types that one arm lacks.
    Coverage(f64),
    /// The ratio of the arms' costs before capping.
    UncappedCost(f64),
    /// The arms' shares of tasks with an outcome differ.
    Labelled { baseline: f64, candidate: f64 },
    /// The arms' shares of tasks with a cost differ.
    Priced { baseline: f64, candidate: f64 },
    /// The candidate has not had the share of units that it was meant to.
    Share { step: usize, expected: f64, found: f64 },
}

pub(super) fn objections(design: &Design, cells: &[Cell], judged: impl Iterator<Item = Estimate>) -> Vec<Objection> {
    let estimate =
        |metric: fn(&Cell) -> Sums, scale| Estimate::of(&stratify(cells, |cell| cell.mature, metric), scale, false);
    let unequal_share = |metric| {
        let differs = |share: &Estimate| share.harm.abs() > radius(share.variance, SUCCESS_MARGIN, MISSING_DATA_ALPHA);
        estimate(metric, Scale::Rate).filter(differs)
    };
    let coverage =
        judged.map(|estimate| estimate.coverage).reduce(f64::min).filter(|coverage| *coverage < LEAST_COVERAGE);
    let cost_ratio = estimate(|cell| cell.uncapped_cost, Scale::Log).map(|cost| cost.candidate / cost.baseline);
    let priced = design.cost_limit.and_then(|_| unequal_share(|cell| cell.mature));
    let fixed = [
        coverage.map(Objection::Coverage),
        cost_ratio.filter(|ratio| design.cost_limit.is_some_and(|limit| *ratio >= limit)).map(Objection::UncappedCost),
        unequal_share(|cell| cell.labelled)
            .map(|Estimate { baseline, candidate, .. }| Objection::Labelled { baseline, candidate }),
        priced.map(|Estimate { baseline, candidate, .. }| Objection::Priced { baseline, candidate }),
    ];
    fixed
        .into_iter()
        .flatten()
        .chain(design.shares.iter().enumerate().filter_map(|(step, share)| mismatch(cells, step, *share)))
        .collect()
}

fn mismatch(cells: &[Cell], step: usize, expected: f64) -> Option<Objection> {
    let started = |is_candidate| {
        cells
            .iter()
            .filter(|cell| cell.step == step && cell.is_candidate == is_candidate)
            .map(|cell| cell.started_units)
            .sum::<f64>()
    };
    let candidates = started(true);
    let units = started(true) + started(false);
    let tuning = (stabilise(1.2 * expected) - stabilise(expected)).max(0.01);
    let gap = (stabilise((candidates + 0.5) / (units + 1.0)) - stabilise(expected)).abs();
    (units > 0.0 && gap > radius(1.0 / units, tuning, SHARE_ALPHA)).then_some(Objection::Share {
        step,
        expected,
        found: candidates / units,
    })
}
