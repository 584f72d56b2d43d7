use crate::column::text_enum;
use crate::row::row;
use crate::{Text, Time};

/// The name of the score that decides a task's outcome.
pub const SUCCESS_SCORE: &str = "success";

/// The values that it can have.
pub const SUCCESS_VALUES: std::ops::RangeInclusive<f64> = 0.0..=1.0;

/// The `judge` of feedback from an agent's own users.
pub const USER_JUDGE: &str = "user";
pub const HUMAN_JUDGE: &str = "human";

/// A method with one of these words in it is feedback.
const FEEDBACK_WORDS: [&str; 6] = ["thumb", "thumbs", "thumbsup", "rating", "ratings", "feedback"];

text_enum! {
    pub enum Sample {
        Random = "random",
        Chosen = "chosen",
    }
}

row! {
    /// A judgement of a task, of one of its spans, or of a session. It may arrive days after its trace, or before it.
    pub struct Score {
        /// The trace that was judged; NULL when only `response_id` or `session_id` says what was.
        pub trace_id: Option<Text>,
        /// The span that was judged.
        pub span_id: Option<Text>,
        /// What was measured. The score named `success` decides the task's outcome.
        pub name: Text,
        /// The score as a number; true and false are 1 and 0.
        pub value: Option<f64>,
        /// The score as a word.
        pub label: Option<Text>,
        /// One of human, model, rule, or user for feedback from the agent's own users.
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
        /// random, or chosen if what happened in the task had a part in its being scored. Chosen scores enter no rate.
        pub sample: Option<Sample>,
        /// The chance that the task had of being scored, where the judge says.
        pub share: Option<f64>,
        /// The model that judged.
        pub model: Option<Text>,
        /// Differs whenever the rubric's text does.
        pub rubric_version: Option<Text>,
        /// The session that was judged, for a score that names neither a trace nor a response.
        pub session_id: Option<Text>,
        /// For a person's label that was sent to a server: the name of whoever was signed in, or of the token.
        pub reviewer: Option<Text>,
    }
}

impl Score {
    pub fn is_feedback(&self) -> bool {
        match self.judge.as_deref() {
            Some(USER_JUDGE) => true,
            // A model that is asked for a rating is still a model.
            Some(HUMAN_JUDGE) | None => self.method.as_deref().is_some_and(speaks_of_feedback),
            Some(_) => false,
        }
    }

    /// Whether it may stand for other tasks than its own.
    pub fn is_random(&self) -> bool {
        // The dashboard once stored every label so, whether or not its task had been drawn at random.
        let is_of_unknown_origin =
            self.judge.as_deref() == Some(HUMAN_JUDGE) && self.method.as_deref() == Some("review");
        !self.is_feedback() && self.sample.map_or(!is_of_unknown_origin, |sample| sample == Sample::Random)
    }

    /// Fills in what a score that has just arrived leaves unsaid.
    pub fn classify(&mut self) {
        if self.is_feedback() {
            self.judge = Some(USER_JUDGE.into());
            self.sample = Some(Sample::Chosen);
        }
        self.sample.get_or_insert(Sample::Random);
    }

    /// Differs whenever the same task could be given another verdict. It is empty if the score names no judge at all.
    pub fn instrument(&self) -> Text {
        let parts = [&self.judge, &self.method, &self.model, &self.rubric_version];
        parts.into_iter().filter_map(Option::as_deref).collect::<Vec<_>>().join(" ").into()
    }
}

fn speaks_of_feedback(method: &str) -> bool {
    let mut words = String::new();
    for letter in method.chars() {
        // Words may be joined in camel case.
        if letter.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    words.split(' ').any(|word| FEEDBACK_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_that_speaks_of_feedback_is_the_users_unless_a_machine_applied_it() {
        let is_feedback = |judge: Option<&str>, method: &str| {
            Score { judge: judge.map(Into::into), method: Some(method.into()), ..Score::default() }.is_feedback()
        };
        for method in ["thumbs", "Thumbs-Up", "userFeedback", "star_rating", "USER_RATINGS"] {
            assert!(is_feedback(None, method) && is_feedback(Some("human"), method), "{method}");
            assert!(!is_feedback(Some("model"), method), "{method}");
        }
        for method in ["operating", "thumbnail-check", "review"] {
            assert!(!is_feedback(Some("human"), method), "{method}");
        }
    }
}
