//! How a series rises and falls with the hour of the day and of the week.
//!
//! Three layers are fitted, each to what the last has left: a stretch of the week that stands apart, such as a weekend in
//! any time zone; the hour of the day; and the hour of the week. A layer keeps only what recurs, so one incident is never
//! learned, even though alerted periods are among what it learns from.

use std::ops::Range;

use super::{WINDOWS_PER_DAY, Window};

const DAY: usize = 24;
const WEEK: usize = 7 * DAY;
const WINDOWS_PER_HOUR: i64 = WINDOWS_PER_DAY / DAY as i64;
const WEEKS_LEARNED_FROM: i64 = 4;
const STRETCHES: [usize; 3] = [DAY, 2 * DAY, 3 * DAY];
/// A stretch stands apart at this many standard errors.
const CLEAR: f64 = 3.5;
/// A single hour begins to at this many.
const CLEAR_IN_A_SLOT: f64 = 2.5;

/// Finds one part of a rhythm in the hours that it is given.
type Layer = fn(&[Excess]) -> Vec<f64>;

/// What is added to the series' mean in each hour of the week.
#[derive(Debug, Clone)]
pub(super) struct Rhythm([f64; WEEK]);

/// Some tasks, and how far their values lie above the level, in sum.
#[derive(Clone, Copy, Default)]
struct Excess {
    tasks: f64,
    sum: f64,
}

impl Excess {
    fn plus(self, other: Self, sign: f64) -> Self {
        Self { tasks: self.tasks + sign * other.tasks, sum: self.sum + sign * other.sum }
    }

    fn mean(self) -> f64 {
        if self.tasks > 1e-6 { self.sum / self.tasks } else { 0.0 }
    }
}

fn total(parts: impl Iterator<Item = Excess>) -> Excess {
    parts.fold(Excess::default(), |sum, part| sum.plus(part, 1.0))
}

/// The sums of the first none, the first one, and so on.
fn running_totals(hours: &[Excess]) -> Vec<Excess> {
    let mut totals = vec![Excess::default()];
    for hour in hours {
        totals.push(totals[totals.len() - 1].plus(*hour, 1.0));
    }
    totals
}

/// The mean of some repeats. If one of them makes up most of that, it is the mean of the others, or zero.
fn recurring(repeats: impl Iterator<Item = Excess> + Clone) -> f64 {
    let all = total(repeats.clone());
    let way = all.mean().signum();
    let without_each = repeats.filter(|repeat| repeat.tasks > 0.0).map(|repeat| way * all.plus(repeat, -1.0).mean());
    let least = without_each.fold(all.mean().abs(), f64::min).max(0.0);
    if least > 0.7 * all.mean().abs() { all.mean() } else { way * least }
}

impl Rhythm {
    pub(super) const NONE: Self = Self([0.0; WEEK]);

    pub(super) fn at(&self, window: i64) -> f64 {
        self.0[window.div_euclid(WINDOWS_PER_HOUR).rem_euclid(WEEK as i64) as usize]
    }

    /// From the windows of the weeks before `end`.
    pub(super) fn fit(windows: &[Window], end: i64) -> Self {
        let earliest = end - WEEKS_LEARNED_FROM * 7 * WINDOWS_PER_DAY;
        let windows = super::within(windows, &(earliest..end));
        let hour_of = |window: &Window| window.index.div_euclid(WINDOWS_PER_HOUR);
        let (Some(first), Some(last)) = (windows.first().map(hour_of), windows.last().map(hour_of)) else {
            return Self::NONE;
        };
        let mut hours = vec![Excess::default(); (last - first + 1) as usize];
        for window in windows {
            let hour = &mut hours[(hour_of(window) - first) as usize];
            *hour = hour.plus(Excess { tasks: window.tasks, sum: window.sum }, 1.0);
        }
        take_out_the_level(&mut hours);

        let mut offsets = [0.0; WEEK];
        let layers: [Layer; 3] = [standing_apart, |hours| by_slot(hours, DAY), |hours| by_slot(hours, WEEK)];
        for layer in layers {
            let found = layer(&hours);
            for (hour, offset) in hours.iter_mut().zip(found.iter().cycle()) {
                hour.sum -= hour.tasks * offset;
            }
            for (sum, offset) in offsets.iter_mut().zip(found.iter().cycle()) {
                *sum += offset;
            }
        }
        offsets.rotate_right(first.rem_euclid(WEEK as i64) as usize);
        Self(offsets)
    }
}

/// An hour's level is the mean of the whole week around it, so that neither a trend nor a new normal passes for a rhythm.
fn take_out_the_level(hours: &mut [Excess]) {
    let totals = running_totals(hours);
    let length = WEEK.min(hours.len());
    let last_start = hours.len() - length;
    for (position, hour) in hours.iter_mut().enumerate() {
        let start = position.saturating_sub(WEEK / 2).min(last_start);
        hour.sum -= hour.tasks * totals[start + length].plus(totals[start], -1.0).mean();
    }
}

/// The offsets of a week in which one stretch differs from the rest, or none.
fn standing_apart(hours: &[Excess]) -> Vec<f64> {
    if hours.len() < WEEK + DAY {
        return Vec::new();
    }
    let totals = running_totals(hours);
    let between = |range: Range<usize>| totals[range.end].plus(totals[range.start], -1.0);
    let all = between(0..hours.len());
    // One that the hours begin or end in counts if they have half of it.
    let repeats = |start: usize, length: usize| {
        let ends = ((start + length) % WEEK..hours.len() + length).step_by(WEEK);
        let ranges = ends.map(move |end| end.saturating_sub(length)..end.min(hours.len()));
        ranges.filter(move |range| 2 * range.len() >= length).map(between)
    };
    let mut best = None;
    let mut most_explained = 0.0;
    for (length, start) in STRETCHES.into_iter().flat_map(|length| (0..WEEK).map(move |start| (length, start))) {
        let inside = total(repeats(start, length));
        let share = inside.tasks / all.tasks;
        let explained = recurring(repeats(start, length)).powi(2) * inside.tasks / (1.0 - share);
        if explained > most_explained && share < 0.9 {
            most_explained = explained;
            best = Some((start, length, share));
        }
    }
    let Some((start, length, share)) = best else { return Vec::new() };
    let offset = recurring(repeats(start, length));
    let mut offsets = vec![-offset * share / (1.0 - share); WEEK];
    for hour in start..start + length {
        offsets[hour % WEEK] = offset;
    }

    // What is left from day to day says how large such a stretch could be by chance.
    let left = |(day, hours): (usize, &[Excess])| {
        let fitted = hours.iter().zip(day * DAY..).map(|(hour, position)| hour.tasks * offsets[position % WEEK]);
        (total(hours.iter().copied()).sum - fitted.sum::<f64>()).powi(2)
    };
    let scatter = hours.chunks(DAY).enumerate().map(left).sum::<f64>() / all.tasks;
    if most_explained > CLEAR * CLEAR * scatter { offsets } else { Vec::new() }
}

/// The offsets of each hour in a cycle. One that the scatter between its repeats could explain is left at zero.
fn by_slot(hours: &[Excess], cycle: usize) -> Vec<f64> {
    let repeats = |slot: usize| hours.iter().copied().skip(slot).step_by(cycle).filter(|hour| hour.tasks > 0.0);
    let mut squares = 0.0;
    let mut freedom = 0;
    for slot in 0..cycle {
        let mean = total(repeats(slot)).mean();
        squares += repeats(slot).map(|repeat| repeat.tasks * (repeat.mean() - mean).powi(2)).sum::<f64>();
        freedom += repeats(slot).count().saturating_sub(1);
    }
    if freedom < cycle / 2 {
        return Vec::new();
    }
    let offset = |slot: usize| {
        let offset = recurring(repeats(slot));
        let by_chance = CLEAR_IN_A_SLOT.powi(2) * squares / freedom as f64 / total(repeats(slot)).tasks;
        if offset * offset > by_chance { offset - by_chance / offset } else { 0.0 }
    };
    (0..cycle).map(offset).collect()
}
