use super::fit::{Fit, Stratum};
use super::labels::Reading;
use super::{Eras, Outcome, Tally};

/// Gives each task of one era an estimate, such that their weighted mean is the era's rate, and the mean of any part
/// of them follows that part's labels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Line {
    rate: f64,
    mean_label: f64,
    /// The healthy tasks that a label stands for, over the part of a true difference that labels show.
    slope: f64,
    /// The first of those two.
    expansion: f64,
    /// The position of the reading in `READINGS`.
    reading: f64,
}

const READINGS: [Reading; 3] = [Reading::Verdict, Reading::Review, Reading::Best];

impl Line {
    /// The tally is of one era. `None` if it has healthy tasks and no label.
    pub fn of(tally: &Tally, eras: &Eras) -> Option<Self> {
        let (_, stratum) = Stratum::all(tally, eras, |_| true).pop_first()?;
        if stratum.healthy.count == 0.0 {
            return Some(Self::from([0.0; 5]));
        }
        Self::fitted(&stratum, stratum.corrected()?)
    }

    pub(super) fn fitted(stratum: &Stratum<'_>, fit: Fit) -> Option<Self> {
        let labels = stratum.labels.read(fit.reading);
        let expansion = stratum.healthy.weight / labels.weight();
        Some(Self {
            rate: fit.rate.value,
            mean_label: labels.rate()?,
            slope: expansion / fit.response,
            expansion,
            reading: READINGS.iter().position(|reading| *reading == fit.reading)? as f64,
        })
    }

    /// For how many tasks this one's outcome stands; `None` if it is healthy and has no label.
    pub fn stands_for(&self, outcome: Outcome) -> Option<f64> {
        if !outcome.is_healthy() {
            return Some(1.0);
        }
        READINGS.get(self.reading as usize)?.of(outcome.verdict(), outcome.review())?;
        Some(self.expansion / outcome.share())
    }

    /// The success of the tasks that it stands for.
    pub fn corrected_label(&self, outcome: Outcome) -> Option<f64> {
        let stands_for = self.stands_for(outcome)?;
        let estimate = self.estimate(outcome)?;
        Some(if stands_for == 1.0 { estimate } else { self.rate + (estimate - self.rate) / stands_for })
    }

    pub fn estimate(&self, outcome: Outcome) -> Option<f64> {
        if !outcome.is_healthy() {
            return outcome.verdict().map(f64::from);
        }
        let Some(passes) = READINGS.get(self.reading as usize)?.of(outcome.verdict(), outcome.review()) else {
            return Some(self.rate);
        };
        let estimate = self.rate + (f64::from(passes) - self.mean_label) * self.slope / outcome.share();
        // Where every task has its label, that is its estimate, without a trace of rounding.
        Some(if (estimate - f64::from(passes)).abs() < 1e-9 { f64::from(passes) } else { estimate })
    }
}

impl From<[f64; 5]> for Line {
    fn from([rate, mean_label, slope, expansion, reading]: [f64; 5]) -> Self {
        Self { rate, mean_label, slope, expansion, reading }
    }
}

impl From<Line> for [f64; 5] {
    fn from(Line { rate, mean_label, slope, expansion, reading }: Line) -> Self {
        [rate, mean_label, slope, expansion, reading]
    }
}
