use tracelake_model::{
    Ending, HUMAN_JUDGE, SUCCESS_SCORE, SUCCESS_VALUES, Score, SuccessSource, Task, TaskState, Text, Time,
};

/// Labels that only repeat the score's value.
const PLAIN_VERDICTS: [&str; 8] = ["fail", "failed", "failure", "false", "no", "incorrect", "bad", "none"];

/// All that some success scores say of one task.
#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    /// Whether it is a reviewer's comes first, since that outranks any other.
    deciding: (bool, Word),
    review: Option<Word>,
    feedback: Option<Word>,
    verdict: Option<Verdict>,
    /// The label of the latest score that fails the task and says how.
    category: Option<(Word, Text)>,
}

/// Of several, the greatest counts: the latest, and of two at one instant, the failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Word {
    time: Time,
    has_failed: bool,
    has_own_time: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Verdict {
    word: Word,
    instrument: Text,
    /// The bits of a number, which unlike the number have an order.
    share: Option<u64>,
    is_of_a_model_or_rule: bool,
}

impl Word {
    fn own_time(self) -> Option<Time> {
        self.has_own_time.then_some(self.time)
    }
}

impl Ruling {
    pub fn of(score: &Score) -> Option<Self> {
        let value = score.value.filter(|value| score.name == SUCCESS_SCORE && SUCCESS_VALUES.contains(value))?;
        let word = Word {
            time: score.time.unwrap_or(score.received_at),
            has_failed: value < 0.5,
            has_own_time: score.time.is_some(),
        };
        let is_reviewers = score.judge.as_deref() == Some(HUMAN_JUDGE) && !score.is_feedback();
        let verdict = || Verdict {
            word,
            instrument: score.instrument(),
            share: score.share.map(f64::to_bits),
            is_of_a_model_or_rule: score.judge.is_some(),
        };
        let names_a_failure =
            |label: &Text| word.has_failed && !PLAIN_VERDICTS.iter().any(|plain| label.eq_ignore_ascii_case(plain));
        Some(Self {
            category: score.label.clone().filter(names_a_failure).map(|label| (word, label)),
            deciding: (is_reviewers, word),
            review: (is_reviewers && score.is_random()).then_some(word),
            feedback: score.is_feedback().then_some(word),
            verdict: (!is_reviewers && score.is_random()).then(verdict),
        })
    }

    /// The order in which rulings are joined makes no difference.
    pub fn join(self, other: Self) -> Self {
        Self {
            deciding: self.deciding.max(other.deciding),
            review: self.review.max(other.review),
            feedback: self.feedback.max(other.feedback),
            verdict: self.verdict.max(other.verdict),
            category: self.category.max(other.category),
        }
    }

    pub fn deciding(scores: &[Score]) -> Option<Self> {
        scores.iter().filter_map(Self::of).reduce(Self::join)
    }
}

/// Overrules whatever outcome a closed task has.
///
/// Scores are never withdrawn, so this can revise a stored task without its spans.
pub fn apply_ruling(task: &mut Task, ruling: Option<Ruling>) {
    let Some(ruling) = ruling.filter(|_| task.state != TaskState::Running) else { return };
    task.fill_ending();
    let (_, deciding) = ruling.deciding;
    task.success = Some(!deciding.has_failed);
    task.success_source = Some(SuccessSource::Score);
    task.scored_time = deciding.own_time();
    task.category = ruling.category.filter(|_| deciding.has_failed).map(|(_, label)| label);

    // A judge that passes a task which ended in an error is known to be wrong.
    let has_failed = task.ending == Some(Ending::Error);
    let verdict = ruling.verdict.filter(|verdict| !(has_failed && verdict.is_of_a_model_or_rule));
    task.ending.get_or_insert(Ending::Undecided);
    task.review = ruling.review.map(|word| !word.has_failed);
    task.feedback = ruling.feedback.map(|word| !word.has_failed);
    task.labelled_time = verdict.as_ref().map(|verdict| verdict.word).or(ruling.review).and_then(Word::own_time);
    task.verdict = verdict.as_ref().map(|verdict| !verdict.word.has_failed);
    task.verdict_share = verdict.as_ref().and_then(|verdict| verdict.share).map(f64::from_bits);
    task.verdict_by = verdict.map(|verdict| verdict.instrument).filter(|instrument| !instrument.is_empty());
}
