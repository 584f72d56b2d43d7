//! The sums of some tasks on one side, and how far chance may move their mean.

use super::Scale;

/// With this many units, and for a rate this many of its rarer outcome, a group shows its own scatter well.
const MANY_UNITS: f64 = 50.0;
const MANY_OUTCOMES: f64 = 8.0;

/// A mean is tested on `tamed`, which is `y` with its long tail drawn in. Each sum is weighted.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Group {
    pub(super) units: f64,
    pub(super) tasks: f64,
    /// The sum of each unit's squared weight, and of each task's.
    pub(super) squares: f64,
    pub(super) task_squares: f64,
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) tamed: f64,
    /// The variance of the tamed mean as the units themselves show it. A search leaves it at zero.
    pub(super) variance: f64,
    /// The same for the metric, and for the sum of `y`.
    pub(super) raw_variance: f64,
    pub(super) total_variance: f64,
}

impl Group {
    pub(super) fn value(&self) -> Option<f64> {
        (self.x > 0.0).then(|| self.y / self.x)
    }

    pub(super) fn mean(&self) -> f64 {
        self.tamed / self.x
    }

    /// The number of equal, independent units that it is worth.
    pub(super) fn worth(&self) -> f64 {
        self.tasks * self.tasks / self.squares
    }

    /// It leaves out the variances, which do not add up.
    pub(super) fn plus(self, other: &Self, sign: f64) -> Self {
        Self {
            units: self.units + sign * other.units,
            tasks: self.tasks + sign * other.tasks,
            squares: self.squares + sign * other.squares,
            task_squares: self.task_squares + sign * other.task_squares,
            x: self.x + sign * other.x,
            y: self.y + sign * other.y,
            tamed: self.tamed + sign * other.tamed,
            ..Self::default()
        }
    }
}

/// How much more of `y` the later side has than it would at the earlier value, and the standard error of that.
pub(super) fn excess([before, after]: &[Group; 2], scale: Scale) -> (f64, f64) {
    if scale == Scale::Total {
        return (after.y - before.y, (before.total_variance + after.total_variance).sqrt());
    }
    // The term for rounding keeps equal values from differing beyond chance.
    let error = after.x * (before.raw_variance + after.raw_variance).sqrt() + 1e-9 * after.y.abs();
    (after.y - after.x * before.y / before.x, error)
}

/// How much single tasks scatter about their mean.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spread {
    pub(super) scale: Scale,
    /// For an amount: the variance over the squared mean. It is zero where groups show their own.
    pub(super) relative: f64,
}

impl Spread {
    /// The variance of the difference between two groups' means. A small group that has yet to meet a failure or a costly
    /// task would look precise, so it borrows the scatter of the larger one.
    pub(super) fn of_difference(self, pair: [&Group; 2]) -> f64 {
        let pooled = (pair[0].tamed + pair[1].tamed) / (pair[0].x + pair[1].x);
        let larger = if pair[0].units >= pair[1].units { pair[0] } else { pair[1] };
        let variance = |group: &Group| {
            let rarer_outcomes = group.mean().min(1.0 - group.mean()) * group.worth();
            if group.variance > 0.0
                && group.units >= MANY_UNITS
                && (self.scale != Scale::Rate || rarer_outcomes >= MANY_OUTCOMES)
            {
                return group.variance;
            }
            let worth = group.tasks * group.tasks / group.task_squares;
            let of_one = |mean: f64| match self.scale {
                Scale::Rate => {
                    let rate = (mean.clamp(0.0, 1.0) * worth + 0.5) / (worth + 1.0);
                    rate * (1.0 - rate)
                }
                _ => self.relative.max(1e-12) * mean * mean,
            };
            let if_independent = of_one(pooled).max(of_one(group.mean())) / worth;
            group.variance.max(if_independent).max(larger.variance * larger.worth() / group.worth())
        };
        variance(pair[0]) + variance(pair[1])
    }
}
