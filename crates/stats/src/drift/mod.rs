//! Detects a lasting shift in one series of 15-minute windows, with a two-sided CUSUM against a moving reference. The
//! reference has the series' daily and weekly `rhythm`, and once a day the series is also tested for `creep`.
//!
//! Only the windows are kept between checks: the state is rebuilt by replaying them.

mod creep;
mod reference;
mod rhythm;
mod wobble;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::reference::Reference;
use self::rhythm::Rhythm;

pub const WINDOW_SECONDS: i64 = 15 * 60;
pub const WINDOWS_PER_DAY: i64 = 24 * 3600 / WINDOW_SECONDS;
pub const REFERENCE_DAYS: i64 = 14;
const LONGEST_SUSPICION: i64 = 7 * WINDOWS_PER_DAY;
/// A series is watched once it has a day of history and this many tasks.
pub const LEAST_TASKS: f64 = 200.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Each task is 0 or 1.
    Rate,
    /// Each task has the logarithm of an amount.
    Log,
}

/// The sums of one window. A unit is one session's tasks within it, with `n` tasks whose values add up to `y`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Window {
    /// Windows since 1970.
    pub index: i64,
    pub tasks: f64,
    /// How many of the tasks were dropped by sampling, and are only stood for.
    pub unseen: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
    pub unit_nn: f64,
    pub unit_ny: f64,
    pub unit_yy: f64,
}

/// A window without the names of its parts, which would take most of the room.
type Stored = (i64, [f64; 7]);

impl From<Stored> for Window {
    fn from((index, [tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy]): Stored) -> Self {
        Self { index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy }
    }
}

impl From<Window> for Stored {
    fn from(Window { index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy }: Window) -> Self {
        (index, [tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy])
    }
}

impl Window {
    /// Takes in the sums of other units.
    pub fn add(&mut self, other: &Self) {
        let ((index, own), (_, more)) = (Stored::from(*self), Stored::from(*other));
        *self = Self::from((index, std::array::from_fn(|part| own[part] + more[part])));
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Detector {
    pub scale: Scale,
    /// The alarm level, from [`threshold`].
    pub threshold: f64,
    /// Multiplies the smallest shift worth an alert: 0.12 on the arcsine scale, or 20% of an amount.
    pub effect_factor: f64,
    /// Compare with these windows for good, instead of with the recent past.
    pub pinned_reference: Option<Range<i64>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assessment {
    /// `None` while the series is learning.
    pub reference: Option<Baseline>,
    pub firing: Option<Alert>,
    /// Alerts that have ended, oldest first.
    pub resolved: Vec<Alert>,
    /// How far the evidence has come toward an alert, from 0 to 1.
    pub evidence: f64,
}

impl Assessment {
    /// The current figure is since the onset if the series is firing, else over its last day.
    pub fn first_current_window(&self, windows: &[Window]) -> i64 {
        let last_day = windows.last().map_or(0, |window| window.index + 1 - WINDOWS_PER_DAY);
        self.firing.map_or(last_day, |alert| alert.onset)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Baseline {
    pub windows: Range<i64>,
    pub tasks: f64,
    /// The mean that is usual for the hours of the current windows.
    pub mean: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Alert {
    pub is_rise: bool,
    /// The first window of the shift.
    pub onset: i64,
    /// The window that raised the alert.
    pub opened: i64,
    pub resolved: Option<i64>,
}

impl Alert {
    fn covers(&self, window: i64) -> bool {
        (self.onset..=self.resolved.unwrap_or(i64::MAX)).contains(&window)
    }
}

fn within<'a>(windows: &'a [Window], period: &Range<i64>) -> &'a [Window] {
    let [start, end] = [period.start, period.end].map(|index| windows.partition_point(|window| window.index < index));
    &windows[start..end.max(start)]
}

/// The alarm level that keeps `series` steady series within `false_alerts_per_month` between them.
pub fn threshold(series: usize, false_alerts_per_month: f64) -> f64 {
    (2.0 * series as f64 * (30 * WINDOWS_PER_DAY) as f64 / false_alerts_per_month).ln()
}

/// The evidence for a shift in one direction.
#[derive(Clone, Copy, Default)]
struct Side {
    evidence: f64,
    onset: i64,
}

impl Detector {
    /// `windows` are in order; empty ones may be left out.
    pub fn replay(&self, windows: &[Window]) -> Assessment {
        let mut assessment = Assessment::default();
        let mut sides = [Side::default(); 2];
        let Some((start, first)) = self.first_reference(windows) else { return assessment };
        let learned_until = first.baseline.windows.end;
        let mut refit_at = first.baseline.windows.end + WINDOWS_PER_DAY;
        let mut reference = first;

        for (position, window) in windows.iter().enumerate().skip(start) {
            if window.index >= refit_at {
                let past = &windows[..position];
                let rhythm = Rhythm::fit(past, window.index);
                let may_move = assessment.firing.is_none() && self.pinned_reference.is_none();
                // The last day is held back, and so is a shift that is being tested, lest it become its own reference.
                let suspected = sides.iter().filter(|side| side.evidence > self.threshold / 2.0);
                let onsets = suspected.map(|side| side.onset.max(window.index - LONGEST_SUSPICION));
                let end = onsets.fold(window.index - WINDOWS_PER_DAY, i64::min).max(learned_until);
                let fit = |period| Reference::fit(self, past, period, rhythm.clone(), &assessment.resolved);
                if may_move && let Some((alert, earlier)) = creep::find(self, past, &rhythm, &assessment.resolved) {
                    sides[usize::from(alert.is_rise)] = Side { evidence: self.threshold, onset: alert.onset };
                    assessment.firing = Some(alert);
                    reference = earlier;
                } else if may_move && let Some(moved) = fit(end - REFERENCE_DAYS * WINDOWS_PER_DAY..end) {
                    reference = moved;
                } else if let Some(same) = fit(reference.baseline.windows.clone()) {
                    // A reference that stays still learns the rhythm. One that began on a weekend would otherwise have
                    // every weekday alerted.
                    reference = if assessment.firing.is_some() { same.looking_for(reference.effect) } else { same };
                }
                refit_at = window.index + WINDOWS_PER_DAY;
            }
            for (side, is_rise) in sides.iter_mut().zip([false, true]) {
                if side.evidence == 0.0 {
                    side.onset = window.index;
                }
                let step = reference.evidence(window, is_rise).clamp(-0.4 * self.threshold, 0.4 * self.threshold);
                side.evidence = (side.evidence + step).clamp(0.0, self.threshold);
            }
            if let Some(alert) = assessment.firing.take_if(|alert| sides[usize::from(alert.is_rise)].evidence == 0.0) {
                assessment.resolved.push(Alert { resolved: Some(window.index), ..alert });
            }
            for (side, is_rise) in sides.iter().zip([false, true]) {
                if assessment.firing.is_none()
                    && side.evidence >= self.threshold
                    && reference.is_left_by(within(windows, &(side.onset..window.index + 1)), is_rise)
                {
                    assessment.firing =
                        Some(Alert { is_rise, onset: side.onset, opened: window.index, resolved: None });
                }
            }
        }
        assessment.evidence = sides[0].evidence.max(sides[1].evidence) / self.threshold;
        let current = within(windows, &(assessment.first_current_window(windows)..i64::MAX));
        assessment.reference = Some(reference.baseline_for(current));
        assessment
    }

    /// The first reference, and the position of the first window that is tested against it.
    fn first_reference(&self, windows: &[Window]) -> Option<(usize, Reference)> {
        let period = match &self.pinned_reference {
            Some(pinned) => pinned.clone(),
            None => {
                let first = windows.first()?.index;
                let mut tasks = 0.0;
                let last = windows.iter().find(|window| {
                    tasks += window.tasks - window.unseen;
                    tasks >= LEAST_TASKS && window.index + 1 >= first + WINDOWS_PER_DAY
                })?;
                first..last.index + 1
            }
        };
        let start = windows.partition_point(|window| window.index < period.end);
        let rhythm = Rhythm::fit(windows, period.end);
        Some((start, Reference::fit(self, windows, period, rhythm, &[])?))
    }
}
