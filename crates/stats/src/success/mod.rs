//! The one estimate of success. `docs/success-method.md` gives the formulas and the simulated results.
//!
//! A task that ended in an error is known to have failed. The others are healthy, and only some of them have a label: a
//! verdict from a judge or from the application, or a person's review. A rate is found in four steps:
//!
//! 1. A [`History`] of all tasks is cut into [`Eras`]: the stretches of time in which an agent was labelled in one way.
//! 2. Each task becomes an [`Outcome`], which is its era and its labels.
//! 3. A [`Tally`] adds up the outcomes of any group of tasks.
//! 4. [`Success::of`] fits a rate to each era's healthy tasks, and joins those rates with the known failures.

mod era;
mod eras;
mod estimate;
mod fit;
mod history;
mod labels;
mod line;
mod outcome;
mod plan;
mod stretch;
mod tally;
mod windows;

pub use self::era::{Basis, Era};
pub use self::eras::Eras;
pub use self::estimate::{Purchase, Success};
pub use self::history::{History, Sighting};
pub use self::line::Line;
pub use self::outcome::{Marks, Outcome};
pub use self::plan::{Discernment, ReviewPlan};
pub use self::tally::Tally;
pub use self::windows::Windows;

/// A figure with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounded {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Bounded {
    fn wilson(rate: f64, tries: f64) -> Option<Self> {
        let value = rate.clamp(0.0, 1.0);
        crate::interval::wilson(value, tries).map(|[low, high]| Self { value, low, high })
    }

    /// A rate, with how far its interval reaches down and up.
    fn reaching(rate: f64, [down, up]: [f64; 2]) -> Self {
        let value = rate.clamp(0.0, 1.0);
        Self { value, low: (value - down).max(0.0), high: (value + up).min(1.0) }
    }

    fn reach(self) -> [f64; 2] {
        [self.value - self.low, self.high - self.value]
    }
}

/// The reach of a sum of two independent figures.
fn joined(one: [f64; 2], other: [f64; 2]) -> [f64; 2] {
    [one[0].hypot(other[0]), one[1].hypot(other[1])]
}
