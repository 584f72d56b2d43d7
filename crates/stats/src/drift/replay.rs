//! Runs the test over a series' windows, from the start or from where an earlier run left a bookmark.

use std::hash::{BuildHasher, Hash, Hasher};

use super::reference::Reference;
use super::rhythm::Rhythm;
use super::{Alert, Assessment, Detector, LEAST_TASKS, REFERENCE_DAYS, Stored, WINDOWS_PER_DAY, Window, creep, within};

const LONGEST_SUSPICION: i64 = 7 * WINDOWS_PER_DAY;

/// The evidence for a shift in one direction.
#[derive(Clone, Copy, Default)]
struct Side {
    evidence: f64,
    onset: i64,
}

/// It depends only on the windows before `position`.
#[derive(Clone)]
struct State {
    position: usize,
    assessment: Assessment,
    sides: [Side; 2],
    reference: Reference,
    learned_until: i64,
    refit_at: i64,
}

/// The state of a replay a day before its last window, since late tasks and labels still change that day.
#[derive(Default)]
pub struct Bookmark(Option<(Detector, u64, State)>);

/// Sums that are added up again differ in their last bits, which are left out.
fn digest(windows: &[Window]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    for (index, sums) in windows.iter().copied().map(Stored::from) {
        (index, sums.map(|sum| (sum as f32).to_bits())).hash(&mut hasher);
    }
    hasher.finish()
}

impl Detector {
    /// `windows` are in order; empty ones may be left out.
    pub fn replay(&self, windows: &[Window]) -> Assessment {
        self.resume(windows, &mut Bookmark::default())
    }

    /// The same, but from the bookmark if nothing before it has changed. It moves the bookmark on.
    pub fn resume(&self, windows: &[Window], bookmark: &mut Bookmark) -> Assessment {
        let still_holds = |(detector, seen, state): &(Self, u64, State)| {
            let Some((before, after)) = windows.split_at_checked(state.position) else { return false };
            // A window that comes late may belong to a pinned reference.
            let is_learned = after.first().is_none_or(|window| window.index >= state.learned_until);
            detector == self && is_learned && digest(before) == *seen
        };
        let resumed = bookmark.0.take().filter(still_holds).map(|(.., state)| state);
        let Some(mut state) = resumed.or_else(|| self.first_state(windows)) else { return Assessment::default() };
        let last_day = windows.last().map_or(0, |window| window.index - WINDOWS_PER_DAY);
        state.advance(self, windows, windows.partition_point(|window| window.index <= last_day));
        bookmark.0 = Some((self.clone(), digest(&windows[..state.position]), state.clone()));
        state.advance(self, windows, windows.len());

        let State { mut assessment, sides, reference, .. } = state;
        assessment.evidence = sides[0].evidence.max(sides[1].evidence) / self.threshold;
        let current = within(windows, &(assessment.first_current_window(windows)..i64::MAX));
        assessment.reference = Some(reference.baseline_for(current));
        assessment
    }

    /// With the first reference, at the first window that is tested against it.
    fn first_state(&self, windows: &[Window]) -> Option<State> {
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
        let position = windows.partition_point(|window| window.index < period.end);
        let rhythm = Rhythm::fit(windows, period.end);
        let reference = Reference::fit(self, windows, period, rhythm, &[])?;
        let learned_until = reference.baseline.windows.end;
        let (assessment, sides) = Default::default();
        Some(State { position, assessment, sides, reference, learned_until, refit_at: learned_until + WINDOWS_PER_DAY })
    }
}

impl State {
    fn advance(&mut self, detector: &Detector, windows: &[Window], end: usize) {
        while self.position < end {
            let window = &windows[self.position];
            if window.index >= self.refit_at {
                self.refit(detector, &windows[..self.position], window);
                self.refit_at = window.index + WINDOWS_PER_DAY;
            }
            self.weigh(detector, windows, window);
            self.position += 1;
        }
    }

    fn refit(&mut self, detector: &Detector, past: &[Window], window: &Window) {
        let Self { assessment, sides, reference, learned_until, .. } = self;
        let rhythm = Rhythm::fit(past, window.index);
        let may_move = assessment.firing.is_none() && detector.pinned_reference.is_none();
        // The last day is held back, and so is a shift that is being tested, lest it become its own reference.
        let suspected = sides.iter().filter(|side| side.evidence > detector.threshold / 2.0);
        let onsets = suspected.map(|side| side.onset.max(window.index - LONGEST_SUSPICION));
        let end = onsets.fold(window.index - WINDOWS_PER_DAY, i64::min).max(*learned_until);
        let fit = |period| Reference::fit(detector, past, period, rhythm.clone(), &assessment.resolved);
        if may_move && let Some((alert, earlier)) = creep::find(detector, past, &rhythm, &assessment.resolved) {
            sides[usize::from(alert.is_rise)] = Side { evidence: detector.threshold, onset: alert.onset };
            assessment.firing = Some(alert);
            *reference = earlier;
        } else if may_move && let Some(moved) = fit(end - REFERENCE_DAYS * WINDOWS_PER_DAY..end) {
            *reference = moved;
        } else if let Some(same) = fit(reference.baseline.windows.clone()) {
            // A reference that stays still learns the rhythm. One that began on a weekend would otherwise have
            // every weekday alerted.
            *reference = if assessment.firing.is_some() { same.looking_for(reference.effect) } else { same };
        }
    }

    fn weigh(&mut self, detector: &Detector, windows: &[Window], window: &Window) {
        let Self { assessment, sides, reference, .. } = self;
        for (side, is_rise) in sides.iter_mut().zip([false, true]) {
            if side.evidence == 0.0 {
                side.onset = window.index;
            }
            let step = reference.evidence(window, is_rise).clamp(-0.4 * detector.threshold, 0.4 * detector.threshold);
            side.evidence = (side.evidence + step).clamp(0.0, detector.threshold);
        }
        if let Some(alert) = assessment.firing.take_if(|alert| sides[usize::from(alert.is_rise)].evidence == 0.0) {
            assessment.resolved.push(Alert { resolved: Some(window.index), ..alert });
        }
        for (side, is_rise) in sides.iter().zip([false, true]) {
            if assessment.firing.is_none()
                && side.evidence >= detector.threshold
                && reference.is_left_by(within(windows, &(side.onset..window.index + 1)), is_rise)
            {
                assessment.firing = Some(Alert { is_rise, onset: side.onset, opened: window.index, resolved: None });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drift::{Scale, threshold};

    const DETECTOR: Detector =
        Detector { scale: Scale::Rate, threshold: 14.0, effect_factor: 1.0, pinned_reference: None };

    /// Fifty tasks in each window, of which fewer succeed from the fifth day to the seventh.
    fn windows(days: i64) -> Vec<Window> {
        let window = |index: i64| {
            let sum = (if (4..7).contains(&(index / WINDOWS_PER_DAY)) { 25 } else { 40 } + index % 3) as f64;
            Window {
                index,
                tasks: 50.0,
                unseen: 0.0,
                sum,
                sum_of_squares: sum,
                unit_nn: 50.0,
                unit_ny: sum,
                unit_yy: sum,
            }
        };
        (0..days * WINDOWS_PER_DAY).map(window).collect()
    }

    #[test]
    fn a_bookmark_changes_no_result_as_windows_come_change_and_go() {
        let mut all = windows(10);
        let mut bookmark = Bookmark::default();
        for end in (0..all.len()).step_by(37) {
            if end % 5 == 0 {
                all[end / 2].sum -= 3.0;
            }
            let detector = Detector { threshold: threshold(300 + end / 400, 1.0), ..DETECTOR };
            let seen = &all[end / 700 * 96..end];
            assert_eq!(detector.resume(seen, &mut bookmark), detector.replay(seen), "at {end}");
        }
        assert_eq!(DETECTOR.resume(&all, &mut bookmark).resolved.len(), 1);
    }

    #[test]
    fn a_replay_starts_at_the_bookmark() {
        let mut bookmark = Bookmark::default();
        DETECTOR.resume(&windows(10), &mut bookmark);
        bookmark.0.as_mut().unwrap().2.assessment.resolved.clear();
        assert_eq!(DETECTOR.resume(&windows(11), &mut bookmark).resolved, []);
    }
}
