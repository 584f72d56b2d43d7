//! Detects a lasting shift in one series of 15-minute windows, with a two-sided CUSUM against a moving reference. The
//! reference has the series' daily and weekly `rhythm`, and once a day the series is also tested for `creep`.
//!
//! Only the windows are stored: the state is rebuilt by a `replay` of them.

mod creep;
mod reference;
mod replay;
mod rhythm;
mod wobble;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::replay::Bookmark;

pub const WINDOW_SECONDS: i64 = 15 * 60;
pub const WINDOWS_PER_DAY: i64 = 24 * 3600 / WINDOW_SECONDS;
pub const REFERENCE_DAYS: i64 = 14;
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
