//! Finds where the candidate's share of traffic changed, when nobody says.

/// Twice the log-likelihood ratio that a change must reach, where tasks are independent.
const EVIDENCE_NEEDED: f64 = 20.0;
/// A controller moves the share by more than this factor; a daily wobble does not.
const LEAST_CHANGE: f64 = 1.2;
const MOST_STEPS: usize = 32;

/// The tasks that started in one short period.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Arrivals {
    pub baseline: f64,
    pub candidate: f64,
}

impl Arrivals {
    fn share(self) -> f64 {
        self.candidate / (self.baseline + self.candidate)
    }

    fn log_likelihood(self) -> f64 {
        let part = |count: f64| if count > 0.0 { count * (count / (self.baseline + self.candidate)).ln() } else { 0.0 };
        part(self.baseline) + part(self.candidate)
    }

    fn plus(self, other: Self, sign: f64) -> Self {
        Self { baseline: self.baseline + sign * other.baseline, candidate: self.candidate + sign * other.candidate }
    }
}

/// The positions at which later steps begin, by binary segmentation. `clustering` is how many tasks arrive together
/// in one arm, which makes chance runs longer.
pub fn find_steps(periods: &[Arrivals], clustering: f64) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut to_split = vec![(0, periods.len())];
    while let Some((first, end)) = to_split.pop().filter(|_| starts.len() + 1 < MOST_STEPS) {
        let whole = periods[first..end].iter().fold(Arrivals::default(), |sum, period| sum.plus(*period, 1.0));
        let mut before = Arrivals::default();
        let mut best = (EVIDENCE_NEEDED * clustering.max(1.0), None);
        for split in first + 1..end {
            before = before.plus(periods[split - 1], 1.0);
            let after = whole.plus(before, -1.0);
            let evidence = 2.0 * (before.log_likelihood() + after.log_likelihood() - whole.log_likelihood());
            let odds = |part: Arrivals| part.share() / (1.0 - part.share());
            if evidence > best.0 && (odds(before) / odds(after)).max(odds(after) / odds(before)) > LEAST_CHANGE {
                best = (evidence, Some(split));
            }
        }
        if let Some(split) = best.1 {
            starts.push(split);
            to_split.extend([(first, split), (split, end)]);
        }
    }
    starts.sort_unstable();
    starts
}
