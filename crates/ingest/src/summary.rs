use tracelake_decode::Decoded;
use tracelake_model::{Reject, SpanKind, Status};

const MOST_EXAMPLES: usize = 5;

/// What a load stored.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub spans: u64,
    pub scores: u64,
    pub rejects: u64,
    /// OTLP log records that are not evaluations.
    pub ignored_logs: u64,
    pub spans_without_time: u64,
    /// Flat rows for a whole task that say nothing of how it ended.
    pub tasks_without_outcome: u64,
    /// The first few rejects, without their bytes.
    pub examples: Vec<Reject>,
}

impl Summary {
    pub(crate) fn of<'a>(decoded: &Decoded, rejects: impl ExactSizeIterator<Item = &'a Reject>) -> Self {
        let count = |test: fn(&&tracelake_model::Span) -> bool| decoded.spans.iter().filter(test).count() as u64;
        let has_children = count(|span| span.parent_span_id.is_some()) > 0;
        Self {
            spans: decoded.spans.len() as u64,
            scores: decoded.scores.len() as u64,
            rejects: rejects.len() as u64,
            ignored_logs: decoded.ignored_logs as u64,
            spans_without_time: count(|span| span.start_time.is_none() && span.end_time.is_none()),
            tasks_without_outcome: u64::from(!has_children)
                * count(|span| {
                    let is_whole_task = span.kind == SpanKind::Agent && span.parent_span_id.is_none() && span.is_flat();
                    is_whole_task && span.success.is_none() && span.status == Status::Unset
                }),
            examples: rejects.take(MOST_EXAMPLES).map(|reject| Reject { raw: None, ..reject.clone() }).collect(),
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.spans += other.spans;
        self.scores += other.scores;
        self.rejects += other.rejects;
        self.ignored_logs += other.ignored_logs;
        self.spans_without_time += other.spans_without_time;
        self.tasks_without_outcome += other.tasks_without_outcome;
        self.examples.extend(other.examples);
        self.examples.truncate(MOST_EXAMPLES);
    }
}
