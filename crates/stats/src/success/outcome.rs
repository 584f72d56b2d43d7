use super::Era;

const SHARE_UNITS: f64 = 1e6;

/// What is known of one closed task, apart from feedback and chosen labels.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Marks {
    pub ended_in_error: bool,
    pub field: Option<bool>,
    pub verdict: Option<bool>,
    /// The chance that it had of getting the verdict, where the judge says.
    pub share: Option<f64>,
    pub review: Option<bool>,
}

impl Marks {
    pub fn has_label(&self) -> bool {
        self.field.or(self.verdict).or(self.review).is_some()
    }
}

/// A task's era and labels, as one number that SQL can carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Outcome(pub i64);

impl Outcome {
    #[inline]
    pub(super) fn new(era_number: usize, era: &Era, marks: Marks) -> Self {
        let field = marks.field.filter(|_| era.uses_fields);
        let (verdict, review) = if marks.ended_in_error {
            (marks.review.or(marks.verdict).or(marks.field).or(Some(false)), None)
        } else if era.is_status() {
            (Some(true), None)
        } else if era.is_settled {
            (marks.verdict.or(field), marks.review)
        } else {
            (None, None)
        };
        // A task with a field would have had a label whether or not a judge drew it.
        let share = marks.share.filter(|_| verdict.is_some() && field.is_none() && !marks.ended_in_error);
        let share = share.map_or(SHARE_UNITS, |share| (share * SHARE_UNITS).round().clamp(1.0, SHARE_UNITS)) as i64;
        let code = |label: Option<bool>| label.map_or(0, |passes| 1 + i64::from(passes));
        Self(
            (era_number as i64) << 25
                | share << 5
                | code(review) << 3
                | code(verdict) << 1
                | i64::from(!marks.ended_in_error),
        )
    }

    pub fn era(self) -> usize {
        (self.0 >> 25) as usize
    }

    pub fn is_healthy(self) -> bool {
        self.0 & 1 == 1
    }

    /// For a task that is not healthy, this is its known outcome.
    pub fn verdict(self) -> Option<bool> {
        self.label_at(1)
    }

    pub fn review(self) -> Option<bool> {
        self.label_at(3)
    }

    pub fn share(self) -> f64 {
        (self.0 >> 5 & 0xf_ffff).max(1) as f64 / SHARE_UNITS
    }

    fn label_at(self, shift: u32) -> Option<bool> {
        let code = self.0 >> shift & 3;
        (code > 0).then_some(code == 2)
    }
}
