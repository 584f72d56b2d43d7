use tracelake_model::{SUCCESS_SCORE, SUCCESS_VALUES, Score, SuccessSource, Task, TaskState, Time};

/// All that a success score says of a task's outcome. Of several, the greatest decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ruling {
    // In order of rank. Of two scores at one instant, the failure wins.
    is_human: bool,
    time: Time,
    has_failed: bool,
    has_own_time: bool,
}

impl Ruling {
    pub fn of(score: &Score) -> Option<Self> {
        Some(Self {
            is_human: score.judge.as_deref() == Some("human"),
            time: score.time.unwrap_or(score.received_at),
            has_failed: score.value.filter(|value| score.name == SUCCESS_SCORE && SUCCESS_VALUES.contains(value))?
                < 0.5,
            has_own_time: score.time.is_some(),
        })
    }

    pub fn deciding(scores: &[Score]) -> Option<Self> {
        scores.iter().filter_map(Self::of).max()
    }
}

/// Overrules whatever outcome a closed task has.
///
/// Scores are never withdrawn, so this can revise a stored task without its spans.
pub fn apply_ruling(task: &mut Task, ruling: Option<Ruling>) {
    if let Some(ruling) = ruling.filter(|_| task.state != TaskState::Running) {
        (task.success, task.success_source) = (Some(!ruling.has_failed), Some(SuccessSource::Score));
        task.scored_time = ruling.has_own_time.then_some(ruling.time);
    }
}
