//! Sees a change that is too slow for the moving reference, by setting the last week against weeks long past.

use std::ops::Range;

use super::reference::Reference;
use super::rhythm::Rhythm;
use super::{Alert, Detector, WINDOWS_PER_DAY, Window, within};

const WEEK: i64 = 7 * WINDOWS_PER_DAY;
/// The past is the two weeks that ended this long ago, or else the series' first week.
const DISTANCE: i64 = 3 * WEEK;
const STANDARD_ERRORS: f64 = 6.0;
/// The part of the smallest shift worth an alert that must have built up.
const LEAST_PART: f64 = 0.75;

/// One day's tasks, and their mean without the rhythm.
struct Day {
    start: i64,
    tasks: f64,
    mean: f64,
}

/// If the series has crept by the end of `windows`: the alert, and the past that it is to be compared with from now on.
pub(super) fn find(
    detector: &Detector,
    windows: &[Window],
    rhythm: &Rhythm,
    alerts: &[Alert],
) -> Option<(Alert, Reference)> {
    let now = windows.last()?.index + 1;
    let past_end = (now - DISTANCE).max(windows.first()?.index + WEEK);
    let past = past_end - 2 * WEEK..past_end;
    let recent = now - WEEK..now;
    if past.end > recent.start {
        return None;
    }
    let days = days_of(within(windows, &(past.start..now)), now, rhythm, alerts);
    let (before, before_days) = mean_over(&days, &past)?;
    let (after, after_days) = mean_over(&days, &recent)?;
    let change = after - before;
    let error = (daily_variance(&days)? * (1.0 / before_days + 1.0 / after_days)).sqrt();
    if change.abs() <= STANDARD_ERRORS * error {
        return None;
    }
    let reference = Reference::fit(detector, windows, past.clone(), rhythm.clone(), alerts)?;
    let size = reference.size_of(change);
    if size < LEAST_PART * reference.smallest_effect {
        return None;
    }
    // The onset is the day from which it lay nearer to where it is than to where it was.
    let mut lead = 0.0;
    let mut onset = (0.0, recent.start);
    for day in days.iter().rev().take_while(|day| day.start >= past.end) {
        lead += day.tasks * ((day.mean - before) / change - 0.5);
        if lead > onset.0 {
            onset = (lead, day.start);
        }
    }
    let alert = Alert { is_rise: change > 0.0, onset: onset.1, opened: now, resolved: None };
    Some((alert, reference.looking_for(size)))
}

/// Days are counted back from `now`, and leave out what was alerted.
fn days_of(windows: &[Window], now: i64, rhythm: &Rhythm, alerts: &[Alert]) -> Vec<Day> {
    let start_of = |window: &Window| now - ((now - 1 - window.index) / WINDOWS_PER_DAY + 1) * WINDOWS_PER_DAY;
    let mut days = Vec::new();
    for day in windows.chunk_by(|a, b| start_of(a) == start_of(b)) {
        let usual = || day.iter().filter(|window| !alerts.iter().any(|alert| alert.covers(window.index)));
        let tasks: f64 = usual().map(|window| window.tasks).sum();
        let sum: f64 = usual().map(|window| window.sum - window.tasks * rhythm.at(window.index)).sum();
        if tasks > 0.0 {
            days.push(Day { start: start_of(&day[0]), tasks, mean: sum / tasks });
        }
    }
    days
}

/// The mean, and the number of equal days that it is worth; `None` if those are under four.
fn mean_over(days: &[Day], period: &Range<i64>) -> Option<(f64, f64)> {
    let sum = |part: fn(&Day) -> f64| days.iter().filter(|day| period.contains(&day.start)).map(part).sum::<f64>();
    let tasks = sum(|day| day.tasks);
    let worth = tasks * tasks / sum(|day| day.tasks * day.tasks);
    (worth >= 4.0).then(|| (sum(|day| day.tasks * day.mean) / tasks, worth))
}

/// The scatter of the days about a straight line, enlarged by how much each resembles the next.
fn daily_variance(days: &[Day]) -> Option<f64> {
    let tasks: f64 = days.iter().map(|day| day.tasks).sum();
    let mean = |part: &dyn Fn(&Day) -> f64| days.iter().map(|day| day.tasks * part(day)).sum::<f64>() / tasks;
    let middle = mean(&|day| day.start as f64);
    let level = mean(&|day| day.mean);
    let slope = mean(&|day| (day.start as f64 - middle) * day.mean) / mean(&|day| (day.start as f64 - middle).powi(2));
    let residual = |day: &Day| day.tasks.sqrt() * (day.mean - level - slope * (day.start as f64 - middle));
    let squares: f64 = days.iter().map(|day| residual(day).powi(2)).sum();
    let products: f64 = days.windows(2).map(|pair| residual(&pair[0]) * residual(&pair[1])).sum();
    let count = days.len() as f64;
    (count > 4.0).then(|| (squares + products.max(0.0)) / tasks * count / (count - 4.0))
}
