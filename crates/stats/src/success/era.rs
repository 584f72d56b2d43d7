use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Outcome;
use super::history::{DAY, UNTIMED};
use super::labels::{Labels, Reading};

/// Reviews correct the verdicts of the tasks that are at most this many days from them.
pub(super) const REVIEW_REACH_DAYS: i64 = 30;

/// What a rate rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Field,
    Reviewed,
    Judged,
    Status,
}

impl Basis {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Field => "field",
            Self::Reviewed => "reviewed",
            Self::Judged => "judged",
            Self::Status => "status",
        }
    }
}

/// A stretch of time in which one agent's tasks were labelled in one way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Era {
    pub basis: Basis,
    /// The judges that gave its verdicts, if they have names.
    pub judges: Option<String>,
    /// Whether the agent's sources of labels have stayed the same since it began. Reviews that begin or cease to correct a
    /// judge change the era, but not this.
    pub is_current: bool,
    /// Whether its agent's latest labels give a rate that cannot be compared with this era's.
    pub is_superseded: bool,
    /// The eras of one agent and environment have the same.
    pub(super) timeline: usize,
    /// Whether most of its labels are verdicts, which reviews may correct.
    pub(super) has_judge: bool,
    pub(super) uses_fields: bool,
    /// Whether its tasks that have a field are another kind of work, and belong to the era after it instead.
    pub(super) sets_fields_apart: bool,
    /// False while the failures' scores are still to come, though the successes' have.
    pub(super) is_settled: bool,
    /// The labels of each day that is within reach of it, if reviews correct it.
    pub(super) days: BTreeMap<i64, Labels>,
}

pub(super) static STATUS: Era = Era {
    basis: Basis::Status,
    judges: None,
    is_current: true,
    is_superseded: false,
    timeline: 0,
    has_judge: false,
    uses_fields: false,
    sets_fields_apart: false,
    is_settled: true,
    days: BTreeMap::new(),
};

impl Era {
    pub(super) fn is_status(&self) -> bool {
        self.basis == Basis::Status
    }

    /// The judges that its rate takes at their word.
    pub fn uncorrected_judges(&self) -> Option<&str> {
        self.judges.as_deref().filter(|_| self.basis == Basis::Judged)
    }

    pub(super) fn is_comparable_with(&self, other: &Self) -> bool {
        self.basis == other.basis && self.uncorrected_judges() == other.uncorrected_judges()
    }

    /// The label that is comparable from task to task, before any correction.
    pub(super) fn reading(&self) -> Reading {
        match self.basis {
            Basis::Reviewed if self.has_judge => Reading::Verdict,
            Basis::Reviewed => Reading::Review,
            Basis::Field | Basis::Judged | Basis::Status => Reading::Best,
        }
    }

    /// A task's outcome before any correction; `None` if it is healthy and has no label.
    pub fn label(&self, outcome: Outcome) -> Option<bool> {
        if outcome.is_healthy() { self.reading().of(outcome.verdict(), outcome.review()) } else { outcome.verdict() }
    }

    pub(super) fn labels_around(&self, times: Option<(i64, i64)>) -> Labels {
        let (first, last) = times.unwrap_or((i64::MIN, i64::MAX));
        labels_within_reach(&self.days, first.div_euclid(DAY), last.div_euclid(DAY))
    }
}

pub(super) fn labels_within_reach(days: &BTreeMap<i64, Labels>, first: i64, last: i64) -> Labels {
    let mut labels = days.get(&UNTIMED).copied().unwrap_or_default();
    for (_, day) in days.range(first - REVIEW_REACH_DAYS..=last + REVIEW_REACH_DAYS) {
        labels.merge(day);
    }
    labels
}
