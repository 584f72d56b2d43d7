use super::{Stratum, Sums};
use crate::{stabilise, unstabilise};

const LEAST_LOG_VARIANCE: f64 = 1e-12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Differences on the arcsine scale.
    Rate,
    /// Ratios.
    Log,
}

impl Scale {
    pub fn worsened(self, value: f64, harm: f64, higher_is_better: bool) -> f64 {
        let change = if higher_is_better { -harm } else { harm };
        match self {
            Self::Log => value * change.exp(),
            Self::Rate => unstabilise(stabilise(value) + change),
        }
    }
}

/// One metric in both arms, at the same mix of steps and types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub baseline: f64,
    pub candidate: f64,
    /// The difference on the metric's scale; positive is always worse. Not finite where a ratio has a zero.
    pub harm: f64,
    pub variance: f64,
    /// The weight of the strata that both arms have enough of.
    pub coverage: f64,
    pub effective_units: f64,
    pub(super) least_denominator: f64,
}

/// One arm's weighted ratio, on the metric's scale, with each stratum's variance for a single task.
struct Arm {
    ratio: f64,
    level: f64,
    floor: f64,
    weights: Vec<f64>,
    variances: Vec<f64>,
}

impl Arm {
    fn new(strata: &[(f64, Sums)], scale: Scale) -> Self {
        let mean =
            |part: fn(&Sums) -> f64| strata.iter().map(|(weight, sums)| weight * part(sums) / sums.n).sum::<f64>();
        let y = mean(|sums| sums.y);
        let x = mean(|sums| sums.x);
        // Where a few labels stand for many tasks, a rate can stray past its ends.
        let ratio = if scale == Scale::Rate { (y / x).clamp(0.0, 1.0) } else { y / x };
        let weights: Vec<f64> = strata.iter().map(|(weight, sums)| weight * weight / sums.n).collect();
        let tasks = 1.0 / weights.iter().sum::<f64>();
        let rate = (ratio * tasks + 0.5) / (tasks + 1.0);
        let (level, divisor, floor) = match scale {
            Scale::Log => (ratio.ln(), y * y, LEAST_LOG_VARIANCE),
            Scale::Rate => (stabilise(rate), rate * (1.0 - rate), 1.0 / tasks),
        };
        let variance = |(_, s): &(f64, Sums)| {
            let offset = (s.y - ratio * s.x) / s.n;
            let squares = s.yy + ratio * ratio * s.xx + offset * offset * s.nn;
            let products = ratio * s.xy + offset * s.ny - ratio * offset * s.nx;
            (squares - 2.0 * products).max(0.0) / s.n / divisor
        };
        Self { ratio, level, floor, weights, variances: strata.iter().map(variance).collect() }
    }

    fn variance_with(&self, variances: &[f64]) -> f64 {
        self.weights.iter().zip(variances).map(|(weight, variance)| weight * variance).sum::<f64>().max(self.floor)
    }
}

impl Estimate {
    /// `None` if no stratum has enough of both arms.
    pub fn of(strata: &[Stratum], scale: Scale, higher_is_better: bool) -> Option<Self> {
        let usable: Vec<&Stratum> = strata.iter().filter(|stratum| stratum.is_usable()).collect();
        let coverage = usable.iter().map(|stratum| stratum.weight).reduce(|a, b| a + b)?;
        let arm = |sums: fn(&Stratum) -> Sums| {
            Arm::new(
                &usable.iter().map(|stratum| (stratum.weight / coverage, sums(stratum))).collect::<Vec<_>>(),
                scale,
            )
        };
        let baseline = arm(|stratum| stratum.baseline);
        let candidate = arm(|stratum| stratum.candidate);
        // Borrowing the baseline's spread keeps a candidate that has yet to meet a costly task from looking precise.
        let candidate_variance =
            candidate.variance_with(&candidate.variances).max(candidate.variance_with(&baseline.variances));
        let thinness = |stratum: &&Stratum| {
            (stratum.weight / coverage).powi(2) / stratum.baseline.units.min(stratum.candidate.units)
        };
        let denominator = |sums: fn(&Stratum) -> Sums| usable.iter().map(|stratum| sums(stratum).x).sum::<f64>();
        Some(Self {
            baseline: baseline.ratio,
            candidate: candidate.ratio,
            harm: if higher_is_better { baseline.level - candidate.level } else { candidate.level - baseline.level },
            variance: baseline.variance_with(&baseline.variances) + candidate_variance,
            coverage,
            effective_units: 1.0 / usable.iter().map(thinness).sum::<f64>(),
            least_denominator: denominator(|stratum| stratum.baseline).min(denominator(|stratum| stratum.candidate)),
        })
    }

    /// Each side has its tuning and its risk.
    pub(super) fn bounds(&self, lower: (f64, f64), upper: (f64, f64), growth: f64) -> (f64, f64) {
        let variance = self.variance / growth;
        (self.harm - radius(variance, lower.0, lower.1), self.harm + radius(variance, upper.0, upper.1))
    }

    /// The baseline's value, made worse by `harm`.
    pub fn value_at(&self, harm: f64, scale: Scale, higher_is_better: bool) -> f64 {
        scale.worsened(self.baseline, harm, higher_is_better)
    }
}

/// A one-sided normal-mixture boundary, which holds at all sample sizes at once. It is tightest for effects near `tuning`.
pub(super) fn radius(variance: f64, tuning: f64, alpha: f64) -> f64 {
    let information = tuning * tuning / variance;
    (2.0 * variance * (1.0 + 1.0 / information) * (1.0 + (1.0 + information).sqrt() / (2.0 * alpha)).ln()).sqrt()
}
