use tracelake_decode::Cause;
use tracelake_model::{Reject, Text};

const MOST_EXAMPLES: usize = 5;

/// What a load stored.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub spans: u64,
    pub scores: u64,
    pub rejects: u64,
    /// OTLP log records that are neither evaluations nor a known agent's work.
    pub ignored_logs: u64,
    /// Rows that the mapping leaves out.
    pub skipped_rows: u64,
    pub spans_without_time: u64,
    /// Flat rows for a whole task that say nothing of how it ended.
    pub tasks_without_outcome: u64,
    /// Flat rows that seem to name a parent under a key that is not read, and so each became a task.
    pub rows_like_spans: u64,
    /// The first few rejects, without their bytes.
    pub examples: Vec<Reject>,
    /// The inputs whose earlier load, under another mapping, this one has replaced.
    pub replaced: Vec<String>,
    /// For one push, the ids of what a person has labelled.
    pub reviewed: Vec<Text>,
}

impl Summary {
    pub(crate) fn of_rejects<'a>(rejects: impl ExactSizeIterator<Item = &'a Reject>) -> Self {
        Self {
            rejects: rejects.len() as u64,
            examples: rejects.take(MOST_EXAMPLES).map(|reject| Reject { raw: None, ..reject.clone() }).collect(),
            ..Self::default()
        }
    }

    /// Whether nothing came of the input, because it is in no format that is known.
    pub fn is_unreadable(&self) -> bool {
        let causes = [Cause::Malformed, Cause::Unrecognised].map(Cause::as_str);
        self.spans + self.scores + self.ignored_logs == 0
            && self.examples.iter().any(|reject| causes.contains(&reject.cause.as_str()))
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.spans += other.spans;
        self.scores += other.scores;
        self.rejects += other.rejects;
        self.ignored_logs += other.ignored_logs;
        self.skipped_rows += other.skipped_rows;
        self.spans_without_time += other.spans_without_time;
        self.tasks_without_outcome += other.tasks_without_outcome;
        self.rows_like_spans += other.rows_like_spans;
        self.examples.extend(other.examples);
        self.examples.truncate(MOST_EXAMPLES);
    }
}
