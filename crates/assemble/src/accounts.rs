//! Makes one account of a coding agent's prompt that came both from its session file and from its telemetry.
//!
//! Telemetry has calls that files lack, such as those that write a title, so it leads. The file fills its gaps.

use std::collections::BTreeSet;

use foldhash::HashSet;
use tracelake_model::{Account, Time};

use crate::Span;

pub(crate) fn reconcile(spans: &mut Vec<Span>) {
    if !spans.iter().any(is_filed) {
        return;
    }
    let reported: Vec<&Span> = spans.iter().filter(|span| is_reported(span)).collect();
    // Gemini's spans of calls have no parent. Without its log records, they say less than the file does.
    if !reported.iter().any(|span| span.kind.is_model() && span.parent_span_id.is_some()) {
        spans.retain(|span| !is_reported(span));
        return;
    }
    let filed_calls: Vec<&Span> = spans.iter().filter(|span| is_filed(span) && span.kind.is_model()).collect();
    let missed = missed_calls(&filed_calls, &reported);
    let reported_root = reported.iter().filter(|span| is_root(span)).map(|span| span.span_id).max();
    // Under the same id the file's root is a copy, which adds the prompt's text and its end.
    let keeps_root = |span: &Span| is_root(span) && reported_root.is_none_or(|id| id == span.span_id);
    spans.retain(|span| !is_filed(span) || keeps_root(span) || missed.contains(span.span_id));
}

fn is_filed(span: &Span) -> bool {
    Account::of(span.scope) == Some(Account::SessionFile)
}

fn is_reported(span: &Span) -> bool {
    Account::of(span.scope) == Some(Account::Telemetry)
}

fn is_root(span: &Span) -> bool {
    span.parent_span_id.is_none() && !span.kind.is_model()
}

fn interval(span: &Span) -> Option<(Time, Time)> {
    let start = span.start_time.or(span.end_time)?;
    Some((start, span.end_time.unwrap_or(start).max(start)))
}

/// The ids of the file's calls that telemetry has no sign of, by their input or by their time. A call after the last
/// telemetry is not among them, since telemetry may have it under the next prompt.
fn missed_calls<'a>(filed_calls: &[&Span<'a>], reported: &[&Span]) -> HashSet<&'a str> {
    let last_heard = reported.iter().filter_map(|span| interval(span)).map(|(_, end)| end).max();
    let filed_inputs: HashSet<i64> = filed_calls.iter().filter_map(|call| call.input_tokens).collect();
    let mut reported_inputs = HashSet::default();
    let mut middles_of_the_rest = BTreeSet::new();
    for call in reported.iter().filter(|span| span.kind.is_model()) {
        let Some(input) = call.input_tokens else { continue };
        if filed_inputs.contains(&input) {
            reported_inputs.insert(input);
        } else if let Some((start, end)) = interval(call) {
            middles_of_the_rest.insert(Time(start.0.midpoint(end.0)));
        }
    }
    let is_missed = |call: &Span| {
        let Some((input, (start, end))) = call.input_tokens.zip(interval(call)) else { return false };
        Some(end) <= last_heard
            && !reported_inputs.contains(&input)
            && middles_of_the_rest.range(start..=end).next().is_none()
    };
    // A file that is loaded as it grows gives several copies of a call, and they must all agree.
    let mut missed: HashSet<&str> = filed_calls.iter().map(|call| call.span_id).collect();
    for call in filed_calls.iter().filter(|call| !is_missed(call)) {
        missed.remove(call.span_id);
    }
    missed
}
