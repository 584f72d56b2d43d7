use crate::row::row;
use crate::{Text, Time};

/// The name of the score that decides a task's outcome.
pub const SUCCESS_SCORE: &str = "success";

/// The values that it can have.
pub const SUCCESS_VALUES: std::ops::RangeInclusive<f64> = 0.0..=1.0;

row! {
    /// A judgement of a task or of one of its spans. It may arrive days after its trace, or before it.
    pub struct Score {
        /// The trace that was judged; NULL when only `response_id` says what was.
        pub trace_id: Option<Text>,
        /// The span that was judged.
        pub span_id: Option<Text>,
        /// What was measured. The score named `success` decides the task's outcome.
        pub name: Text,
        /// The score as a number; true and false are 1 and 0.
        pub value: Option<f64>,
        /// The score as a word.
        pub label: Option<Text>,
        /// One of human, model, rule.
        pub judge: Option<Text>,
        /// The definition or rubric that was applied.
        pub method: Option<Text>,
        /// When the judgement was made.
        pub time: Option<Time>,
        /// The judge's explanation.
        pub comment: Option<Text>,
        /// The provider's id for the response that was judged.
        pub response_id: Option<Text>,
        /// JSON: whatever else came with the score.
        pub attributes: Option<Text>,
        /// When tracelake received the score.
        pub received_at: Time,
    }
}
