//! Turns spans into columns as they are decoded, and notes on the way what the callers need to know of them.

use arrow::array::RecordBatch;
use tracelake_decode::Decoded;
use tracelake_model::{BatchBuilder, Reject, Row, Span, SpanKind, Status, Time};

use crate::Summary;

pub(crate) struct Spans {
    columns: <Span as Row>::Builder,
    counts: Summary,
    has_children: bool,
    /// The latest end that can be believed.
    pub(crate) newest: Option<Time>,
}

impl Spans {
    pub(crate) fn expecting(count: usize) -> Self {
        Self { columns: Span::builder(count), counts: Summary::default(), has_children: false, newest: None }
    }

    /// `sent_at` is for spans that come live.
    pub(crate) fn take_from(&mut self, decoded: &mut Decoded, sent_at: Option<Time>) {
        for span in &mut decoded.spans {
            span.sent_at = sent_at;
            self.columns.push(span);
            self.counts.spans += 1;
            self.counts.spans_without_time += u64::from(span.start_time.or(span.end_time).is_none());
            self.has_children |= span.parent_span_id.is_some();
            let has_outcome = span.success.is_some() || span.status != Status::Unset;
            self.counts.tasks_without_outcome +=
                u64::from(span.kind == SpanKind::Agent && !has_outcome && span.is_flat());
            let names_a_parent = |json: &str| json.contains("\"parent") || json.contains("\"references\"");
            self.counts.rows_like_spans += u64::from(
                span.parent_span_id.is_none()
                    && span.is_flat()
                    && span.attributes.as_deref().is_some_and(names_a_parent),
            );
            self.newest = self.newest.max(span.end_time.filter(|_| !span.is_from_the_future()));
        }
        decoded.spans.clear();
    }

    /// Takes the last spans of `decoded`. The summary also counts its scores.
    pub(crate) fn finish<'a>(
        mut self,
        decoded: &mut Decoded,
        rejects: impl ExactSizeIterator<Item = &'a Reject>,
    ) -> (RecordBatch, Summary) {
        self.take_from(decoded, None);
        let mut summary = Summary {
            scores: decoded.scores.len() as u64,
            ignored_logs: decoded.ignored_logs as u64,
            skipped_rows: decoded.skipped_rows as u64,
            tasks_without_outcome: if self.has_children { 0 } else { self.counts.tasks_without_outcome },
            ..self.counts
        };
        summary.add(Summary::of_rejects(rejects));
        (self.columns.finish(), summary)
    }
}
