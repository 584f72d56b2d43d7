//! The traffic that every engine is given.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tracelake_model::{SpanKind, TaskState, Time, Usage};
use tracelake_traffic::{Canary, Encoding, GeneratedTask, Record, Scenario, Tasks, Timeline, encode};

/// A day of it is a little over a million spans.
const TASKS_A_DAY: u64 = 111_000;
/// 2026-11-01.
const START: Time = Time(1_793_491_200_000_000);
const RECORDS_IN_A_REQUEST: usize = 200;

#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) days: u64,
    pub(crate) has_text: bool,
    /// No call is reported twice, no agent repeats its calls' usage, and every task ends and says how it went.
    pub(crate) is_plain: bool,
    /// Loads of which the best counts.
    pub(crate) rounds: usize,
}

fn without_quirks(GeneratedTask { mut spans, truth, .. }: GeneratedTask) -> impl Iterator<Item = Record> {
    spans.retain(|span| span.name.as_deref() != Some("anthropic.messages.create"));
    for span in spans.iter_mut().filter(|span| span.kind == SpanKind::Agent) {
        span.set_usage(Usage::default());
        span.success = span.parent_span_id.is_none().then_some(truth.success);
    }
    spans.into_iter().map(|span| Record::Span(span.into()))
}

/// Gives each message to `write`, with the time at which its last span ended.
pub(crate) fn in_messages(
    records: impl Iterator<Item = Record>,
    encoding: Encoding,
    mut write: impl FnMut(Vec<u8>, Option<Time>) -> Result<()>,
) -> Result<()> {
    let mut records = records.peekable();
    while records.peek().is_some() {
        let batch: Vec<_> = records.by_ref().take(RECORDS_IN_A_REQUEST).collect();
        let ends = batch.iter().filter_map(|record| if let Record::Span(span) = record { span.end_time } else { None });
        let time = ends.max();
        encode(&batch, encoding).into_iter().try_for_each(|message| write(message, time))?;
    }
    Ok(())
}

impl Traffic {
    /// Gives each message to `write`, and then the number of tasks. Spans that the generator delivers again are left out,
    /// so that the peers need not look for them.
    pub(crate) fn send(self, encoding: Encoding, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let scenario = Scenario {
            with_text: self.has_text,
            canary: Some(Canary { start: START, share: 0.1 }),
            ..Scenario::steady(1, START, Duration::from_secs(self.days * 24 * 3600), self.days * TASKS_A_DAY)
        };
        let mut tasks = 0;
        let records: Box<dyn Iterator<Item = Record>> = if self.is_plain {
            let finished = Tasks::new(&scenario).filter(|task| task.truth.state == TaskState::Finished);
            Box::new(finished.inspect(|_| tasks += 1).flat_map(without_quirks))
        } else {
            Box::new(Timeline::new(&scenario, |_| tasks += 1).map(|delivery| delivery.record))
        };
        let mut seen = HashSet::new();
        let is_new = |record: &Record| !matches!(record, Record::Span(span) if !seen.insert(span.span_id.clone()));
        in_messages(records.filter(is_new), encoding, |message, _| write(&message))?;
        Ok(tasks)
    }

    pub(crate) fn write(self, encoding: Encoding, path: &Path) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        self.send(encoding, |message| Ok(file.write_all(message)?))?;
        // Otherwise our own syncs would wait for this file to be written out.
        Ok(file.into_inner()?.sync_all()?)
    }
}
