//! What a series is like when nothing has changed.

use std::ops::Range;

use super::rhythm::Rhythm;
use super::wobble::{Lasting, variation};
use super::{Alert, Baseline, Detector, LEAST_TASKS, Scale, WINDOWS_PER_DAY, Window, within};
use crate::{stabilise, unstabilise};

const SMALLEST_RATE_EFFECT: f64 = 0.12;
const FEWEST_EVENTS: f64 = 20.0;
/// No shift is looked for that is within this many standard errors of the reference's mean.
const STANDARD_ERRORS: f64 = 10.0;
const SMALLEST_LOG_EFFECT: f64 = 1.2;
/// A lasting wobble has few swings in two weeks, so it is sought in this many windows.
const LONG_PAST: i64 = 42 * WINDOWS_PER_DAY;
/// It adds this many times its variance to a window's, which is how long it lasts in both directions.
const REACH_OF_LASTING: f64 = 2.0 * WINDOWS_PER_DAY as f64;
/// Where one cannot be ruled out, it is presumed to be up to this part of the smallest effect, less the caution
/// that a short reference already has.
const PRESUMED_LASTING: f64 = 0.27;
/// A shift must lie this many standard deviations beyond where the series could wander.
const BEYOND_WANDERING: f64 = 4.4;
/// A rhythm never takes a rate, or its complement, below this part of its mean.
const LEAST_PART_OF_RATE: f64 = 0.25;

#[derive(Clone)]
pub(super) struct Reference {
    /// Its mean is without the rhythm.
    pub(super) baseline: Baseline,
    rhythm: Rhythm,
    scale: Scale,
    /// The standard deviation of one task.
    spread: f64,
    /// How much sessions inflate the variance.
    clustering: f64,
    /// The variance of the ordinary wobble between windows.
    wobble: f64,
    /// The variance of one that lasts for about a day: as it has shown itself, and as it may be.
    lasting_wobble: f64,
    wandering: f64,
    /// The shift that the test looks for.
    pub(super) effect: f64,
    /// The least that is worth an alert, however sure.
    pub(super) smallest_effect: f64,
}

impl Reference {
    /// Fits the windows in `period` that no alert covers; `None` if they hold too few tasks.
    pub(super) fn fit(
        detector: &Detector,
        windows: &[Window],
        period: Range<i64>,
        rhythm: Rhythm,
        alerts: &[Alert],
    ) -> Option<Self> {
        let was_alerted = |window: &Window| alerts.iter().any(|alert| alert.covers(window.index));
        let long_past = within(windows, &(period.start.min(period.end - LONG_PAST)..period.end));
        let windows: Vec<&Window> = within(windows, &period).iter().filter(|window| !was_alerted(window)).collect();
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

        let usual_offset = windows.iter().map(|window| window.tasks * rhythm.at(window.index)).sum::<f64>() / tasks;
        let residual =
            |window: &Window| (window.sum - window.tasks * (mean - usual_offset + rhythm.at(window.index))) / spread;
        let residuals: Vec<_> = windows.iter().map(|window| (*window, residual(window))).collect();
        let variation = variation(&residuals, period.end).max(clustering * tasks);
        let residuals: Vec<_> =
            long_past.iter().filter(|window| !was_alerted(window)).map(|window| (window, residual(window))).collect();
        let lasting = Lasting::fit(&residuals, period.end);
        let smallest =
            if detector.scale == Scale::Rate { SMALLEST_RATE_EFFECT } else { SMALLEST_LOG_EFFECT.ln() / spread };
        // A short reference may have missed the mean, and missed some of the wobble, so its evidence counts for less.
        let age = (period.end - windows[0].index) as f64 / WINDOWS_PER_DAY as f64;
        let caution = 1.0 + (1.0 / age).clamp(0.15, 1.0);
        let windows_used = windows.first().map_or(period.start, |window| window.index)..period.end;
        Some(Self {
            baseline: Baseline { windows: windows_used, tasks, mean: sum / tasks - usual_offset },
            rhythm,
            scale: detector.scale,
            spread,
            clustering: clustering * caution,
            wobble: (variation - clustering * tasks) * caution / total(|window| window.tasks * window.tasks),
            lasting_wobble: lasting.shown,
            wandering: lasting.possible.min((PRESUMED_LASTING * smallest / caution).powi(2)).max(lasting.shown),
            effect: (smallest * detector.effect_factor).max(STANDARD_ERRORS * variation.sqrt() / tasks),
            smallest_effect: smallest * detector.effect_factor,
        })
    }

    fn mean_at(&self, window: i64) -> f64 {
        let level = self.baseline.mean;
        let mean = level + self.rhythm.at(window);
        if self.scale == Scale::Log {
            return mean;
        }
        let level = level.clamp(0.0, 1.0);
        mean.clamp(LEAST_PART_OF_RATE * level, 1.0 - LEAST_PART_OF_RATE * (1.0 - level))
    }

    pub(super) fn baseline_for(&self, windows: &[Window]) -> Baseline {
        let tasks: f64 = windows.iter().map(|window| window.tasks).sum();
        let sum: f64 = windows.iter().map(|window| window.tasks * self.mean_at(window.index)).sum();
        Baseline { mean: if tasks > 0.0 { sum / tasks } else { self.baseline.mean }, ..self.baseline.clone() }
    }

    /// A change in the mean, in the unit of an effect.
    pub(super) fn size_of(&self, change: f64) -> f64 {
        match self.scale {
            Scale::Log => change.abs() / self.spread,
            Scale::Rate => (stabilise(self.baseline.mean + change) - stabilise(self.baseline.mean)).abs(),
        }
    }

    /// An alert would resolve at once if the test looked for a much larger shift than the one that raised it.
    pub(super) fn looking_for(self, effect: f64) -> Self {
        Self { effect: self.effect.min(effect), ..self }
    }

    /// The log-likelihood ratio of a shift in one direction, discounted for sessions and wobble.
    pub(super) fn evidence(&self, window: &Window, is_rise: bool) -> f64 {
        let n = window.tasks;
        let y = window.sum;
        let shift = if is_rise { self.effect } else { -self.effect };
        let tasks = self.baseline.tasks;
        let mean = self.mean_at(window.index);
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
        let wobble = self.wobble.max(REACH_OF_LASTING * self.lasting_wobble);
        likelihood_ratio / (self.clustering + n * wobble).max(n * shift * shift / 4.0)
    }

    /// Whether some last part of the windows lies further out than the series could wander. A slight shift that lasts
    /// for days would otherwise gather evidence without end.
    pub(super) fn is_left_by(&self, windows: &[Window], is_rise: bool) -> bool {
        let mut tasks = 0.0;
        let mut residuals = 0.0;
        let mut variance = 0.0;
        windows.iter().rev().any(|window| {
            tasks += window.tasks;
            residuals += (window.sum - window.tasks * self.mean_at(window.index)) / self.spread;
            variance += window.tasks * (self.clustering + window.tasks * self.wobble);
            let deviation = (variance + tasks * tasks * self.wandering).sqrt();
            (residuals > 0.0) == is_rise && residuals.abs() > BEYOND_WANDERING * deviation
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_holds() {
        let baseline = Baseline { windows: 0..0, tasks: 1e12, mean: 0.8 };
        let reference = Reference {
            baseline,
            scale: Scale::Rate,
            spread: 0.4,
            clustering: 1.0,
            wobble: 0.002,
            lasting_wobble: 0.0,
            wandering: 0.0,
            effect: 0.12,
            smallest_effect: 0.12,
            rhythm: Rhythm::NONE,
        };
        let window = Window { tasks: 50.0, sum: 33.0, ..Window::default() };
        assert!((reference.evidence(&window, false) - 1.51335).abs() < 1e-5);
        assert!((reference.evidence(&window, true) + 2.34439).abs() < 1e-5);
        assert!((super::super::threshold(300, 1.0) - 14.36).abs() < 0.005);
    }
}
