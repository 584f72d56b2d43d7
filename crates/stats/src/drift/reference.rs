//! What a series is like when nothing has changed.

use std::ops::Range;

use super::{Alert, Baseline, Detector, LEAST_TASKS, Scale, WINDOWS_PER_DAY, Window};
use crate::{stabilise, unstabilise};

const SMALLEST_RATE_EFFECT: f64 = 0.12;
const FEWEST_EVENTS: f64 = 20.0;
/// No shift is looked for that is within this many standard errors of the reference's mean.
const STANDARD_ERRORS: f64 = 10.0;
const SMALLEST_LOG_EFFECT: f64 = 1.2;

pub(super) struct Reference {
    pub(super) baseline: Baseline,
    scale: Scale,
    /// The standard deviation of one task.
    spread: f64,
    /// How much sessions inflate the variance.
    clustering: f64,
    /// The variance of the ordinary wobble between windows.
    wobble: f64,
    /// The shift that the test looks for.
    effect: f64,
}

impl Reference {
    /// Fits the windows in `period` that no alert covers; `None` if they hold too few tasks.
    pub(super) fn fit(detector: &Detector, windows: &[Window], period: Range<i64>, alerts: &[Alert]) -> Option<Self> {
        let was_alerted =
            |index: i64| alerts.iter().any(|alert| (alert.onset..=alert.resolved.unwrap_or(i64::MAX)).contains(&index));
        let recent = &windows[windows.partition_point(|window| window.index < period.start)..];
        let windows: Vec<&Window> = recent
            .iter()
            .take_while(|window| window.index < period.end)
            .filter(|window| !was_alerted(window.index))
            .collect();
        let total = |part: fn(&Window) -> f64| windows.iter().map(|window| part(window)).sum::<f64>();
        let tasks = total(|window| window.tasks);
        let sum = total(|window| window.sum);
        if tasks - total(|window| window.unseen) < LEAST_TASKS {
            return None;
        }

        let (mean, variance) = match detector.scale {
            Scale::Rate => {
                let rate = (sum + 0.5) / (tasks + 1.0);
                (rate, rate * (1.0 - rate))
            }
            Scale::Log => {
                (sum / tasks, (total(|window| window.sum_of_squares) / tasks - (sum / tasks).powi(2)).max(1e-4))
            }
        };
        let spread = variance.sqrt();
        let between_units = total(|window| window.unit_yy) - 2.0 * mean * total(|window| window.unit_ny)
            + mean * mean * total(|window| window.unit_nn);
        // Too few events to show whether they come in sessions: assume that they do.
        let session_size = total(|window| window.unit_nn) / tasks;
        let is_rare = detector.scale == Scale::Rate && sum.min(tasks - sum) < FEWEST_EVENTS * session_size;
        let clustering = (between_units / (tasks * variance)).max(if is_rare { session_size } else { 1.0 });

        let between_blocks = |length: i64| {
            let blocks =
                || windows.chunk_by(|a, b| (period.end - 1 - a.index) / length == (period.end - 1 - b.index) / length);
            let residual =
                |block: &[&Window]| block.iter().map(|window| (window.sum - window.tasks * mean) / spread).sum::<f64>();
            // The mean was fitted to these same blocks, which hides one block's worth of variation. That matters early on.
            let count = blocks().count() as f64;
            blocks().map(|block| residual(block).powi(2)).sum::<f64>() * count / (count - 1.0).max(1.0)
        };
        let variation = (clustering * tasks)
            .max(between_blocks(WINDOWS_PER_DAY / 12))
            .max(between_blocks(WINDOWS_PER_DAY / 4))
            .max(between_blocks(WINDOWS_PER_DAY));
        let smallest =
            if detector.scale == Scale::Rate { SMALLEST_RATE_EFFECT } else { SMALLEST_LOG_EFFECT.ln() / spread };
        // A short reference may have missed the mean, and missed some of the wobble, so its evidence counts for less.
        let days = (period.end - windows[0].index) as f64 / WINDOWS_PER_DAY as f64;
        let caution = 1.0 + (1.0 / days).clamp(0.15, 1.0);
        let windows_used = windows.first().map_or(period.start, |window| window.index)..period.end;
        Some(Self {
            baseline: Baseline { windows: windows_used, tasks, mean: sum / tasks },
            scale: detector.scale,
            spread,
            clustering: clustering * caution,
            wobble: (variation - clustering * tasks) * caution / total(|window| window.tasks * window.tasks),
            effect: (smallest * detector.effect_factor).max(STANDARD_ERRORS * variation.sqrt() / tasks),
        })
    }

    /// The log-likelihood ratio of a shift in one direction, discounted for sessions and wobble.
    pub(super) fn evidence(&self, window: &Window, is_rise: bool) -> f64 {
        let n = window.tasks;
        let y = window.sum;
        let shift = if is_rise { self.effect } else { -self.effect };
        let Baseline { tasks, mean, .. } = self.baseline;
        let likelihood_ratio = match self.scale {
            Scale::Log => shift * (y - n * mean) / self.spread - n * shift * shift / 2.0,
            Scale::Rate => {
                let rate = (mean * tasks + 0.5) / (tasks + 1.0);
                let angle = stabilise(rate) + shift;
                if angle <= 0.0 || angle >= std::f64::consts::PI {
                    return f64::NEG_INFINITY;
                }
                let shifted = unstabilise(angle);
                y * (shifted / rate).ln() + (n - y) * ((1.0 - shifted) / (1.0 - rate)).ln()
            }
        };
        likelihood_ratio / (self.clustering + n * self.wobble).max(n * shift * shift / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_holds() {
        let baseline = Baseline { windows: 0..0, tasks: 1e12, mean: 0.8 };
        let reference =
            Reference { baseline, scale: Scale::Rate, spread: 0.4, clustering: 1.0, wobble: 0.002, effect: 0.12 };
        let window = Window { tasks: 50.0, sum: 33.0, ..Window::default() };
        assert!((reference.evidence(&window, false) - 1.51335).abs() < 1e-5);
        assert!((reference.evidence(&window, true) + 2.34439).abs() < 1e-5);
        assert!((super::super::threshold(300, 1.0) - 14.36).abs() < 0.005);
    }
}
