use crate::column::text_enum;
use crate::row::row;
use crate::{Text, Time};

text_enum! {
    pub enum JudgementResult {
        Scored = "scored",
        Refused = "refused",
        Unreadable = "unreadable",
        Rejected = "rejected",
        NoText = "no_text",
    }
}

row! {
    /// One task that was put to one of tracelake's own judges, whether or not that gave a score.
    pub struct Judgement {
        /// When the judge answered.
        pub time: Time,
        /// The task's trace; NULL once it has been forgotten.
        pub trace_id: Option<Text>,
        /// The name of the score that was asked for.
        pub name: Text,
        /// The model that judged; NULL for a rule.
        pub model: Option<Text>,
        /// Differs whenever the rubric's text does.
        pub rubric_version: Text,
        /// scored; refused or unreadable, for the judge's reply; rejected, by its API; or no_text, if the task had none to judge.
        pub result: JudgementResult,
        /// The tokens that were sent.
        pub input_tokens: Option<i64>,
        /// The tokens of the reply, including reasoning.
        pub output_tokens: Option<i64>,
        /// The cost in US dollars; NULL if the model has no price or the reply no counts.
        pub cost_usd: Option<f64>,
        /// What it counted for against the daily cap: its cost, or else a guess.
        pub capped_usd: f64,
    }
}
