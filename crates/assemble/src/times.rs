//! When a task ran, from the times of its spans that can be true.

use std::time::Duration;

use smallvec::SmallVec;
use tracelake_model::{Task, TaskState, Time};

use crate::Span;
use crate::tree::{Tree, is_call};

/// A span that starts this long before its root has a wrong clock.
const EARLIEST_BEFORE_ROOT: Duration = Duration::from_secs(24 * 3600);

/// A span that seems older than this when it is sent is old traffic, and not that of a producer whose clock is slow.
const SLOWEST_CLOCK: Duration = Duration::from_secs(3600);

fn start_of(span: &Span) -> Option<Time> {
    span.start_time.filter(|time| span.believes(*time))
}

fn end_of(span: &Span) -> Option<Time> {
    span.end_time.filter(|time| span.believes(*time))
}

/// Whether only one of its two times can be true, so that nothing says how long it took.
pub(crate) fn is_half_wrong(span: &Span) -> bool {
    span.start_time.zip(span.end_time).is_some_and(|(start, end)| span.believes(start) != span.believes(end))
}

fn duration_ms(start: Option<Time>, end: Option<Time>) -> Option<f64> {
    start.zip(end).filter(|(start, end)| start <= end).map(|(start, end)| end.millis_since(start))
}

/// When the trace was last heard from, by tracelake's clock where that can be told. A span whose own times are missing or
/// unbelievable was last heard from when it arrived.
pub(crate) fn last_active(spans: &[Span]) -> Time {
    let heard_at = |span: &Span| {
        let own = start_of(span).max(end_of(span))?;
        let sent_at = span.sent_at.filter(|sent_at| own.plus(SLOWEST_CLOCK) > *sent_at);
        Some(sent_at.unwrap_or(own.min(span.received_at)))
    };
    spans
        .iter()
        .filter_map(heard_at)
        .max()
        .or_else(|| spans.iter().map(|span| span.received_at).max())
        .unwrap_or_default()
}

pub(crate) fn set_times(task: &mut Task, tree: &Tree) {
    let root = tree.root.map(|root| &tree.spans[root]);
    let earliest = root.and_then(start_of).map(|start| start.minus(EARLIEST_BEFORE_ROOT));
    let is_near_root = |span: &&Span| start_of(span).zip(earliest).is_none_or(|(start, earliest)| start >= earliest);
    let is_sound =
        |span: &Span| is_near_root(&span) && start_of(span) == span.start_time && end_of(span) == span.end_time;
    task.clock_suspect = !tree.spans.iter().all(is_sound);
    let trusted = || tree.spans.iter().filter(is_near_root);

    let started = trusted().filter_map(start_of).min();
    // Work that outlives the root, such as a write in the background, did not keep the user waiting.
    let bounding = root.filter(|root| !is_call(root) && tree.tops().count() == 1);
    let ended = bounding.and_then(end_of).or_else(|| trusted().filter_map(end_of).max());
    task.start_time = started.or(ended);
    task.end_time = ended.filter(|_| task.state != TaskState::Running);
    task.duration_ms = match root {
        Some(root) if is_half_wrong(root) => None,
        // A clock that is wrong throughout still measures how long the task took.
        Some(root) if task.start_time.is_none() => duration_ms(root.start_time, root.end_time),
        _ => duration_ms(started, task.end_time),
    };
    if task.state == TaskState::Finished && !task.clock_suspect {
        task.longest_silence_ms = longest_silence_ms(tree);
    }
}

/// A span is sent when it ends, so a trace is silent from one end to the next.
fn longest_silence_ms(tree: &Tree) -> Option<f64> {
    let mut ends: SmallVec<[Time; 32]> = tree.spans.iter().filter_map(end_of).collect();
    ends.sort_unstable();
    ends.windows(2).map(|pair| pair[1].millis_since(pair[0])).reduce(f64::max).map(f64::ceil)
}
