//! Whether a task succeeded.

use tracelake_model::{Ending, SpanKind, Status, SuccessSource, Task, TaskState};

use crate::Span;
use crate::agents::Agents;
use crate::calls::Counted;
use crate::tree::{Tree, is_call};

/// The outcome that the spans give a closed task. With `is_scored`, a healthy status is not enough for success.
pub(crate) fn decide(task: &mut Task, tree: &Tree, agents: &Agents<'_>, calls: &[Counted], is_scored: bool) {
    let spans = &tree.spans;
    // By the latest of a call's spans: a framework's span starts before the failed attempts within it.
    let model_calls = calls.iter().filter(|counted| counted.call.kind == SpanKind::Llm);
    let last_model_call = model_calls.max_by_key(|counted| counted.spans.iter().max()).map(|counted| &counted.call);
    let failed_call = last_model_call.filter(|call| call.status == Status::Error);
    let failed_run = deciding_spans(tree, agents).find(|span| span.status == Status::Error);
    let is_abandoned = task.state == TaskState::Abandoned;
    let has_failed = failed_run.is_some() || failed_call.is_some();

    if has_failed || is_abandoned {
        let latest_error =
            || spans.iter().rev().filter(|span| span.status == Status::Error).find_map(|span| span.error_type);
        let own = failed_run.and_then(|span| span.error_type).or_else(|| failed_call?.error_type);
        task.error_type = own.or_else(|| latest_error().filter(|_| is_abandoned)).map(Into::into);
    }

    // A call's own `success`, or a sub-agent's, is not the task's.
    let speaks_for_task = |index: &usize| {
        tree.depth[*index] == 0 && tree.root.is_some() || !(is_call(&spans[*index]) || agents.in_subagent[*index])
    };
    let mut speakers = tree
        .root
        .into_iter()
        .filter(|root| !is_call(&spans[*root]))
        .chain((0..spans.len()).rev().filter(speaks_for_task));
    // An agent that was only created has done nothing that could succeed.
    let did_nothing = spans.iter().all(|span| span.kind == SpanKind::Other && !span.reports_spend());
    let ending = if has_failed || is_abandoned {
        Ending::Error
    } else if did_nothing || task.state == TaskState::Paused {
        Ending::Undecided
    } else {
        Ending::Healthy
    };
    task.ending = Some(ending);
    task.reported_success = speakers.find_map(|index| spans[index].success);
    let outcome = match (task.reported_success, ending) {
        (Some(success), _) => Some((success, SuccessSource::Field)),
        (None, Ending::Error) if is_abandoned => Some((false, SuccessSource::Abandoned)),
        (None, Ending::Error) => Some((false, SuccessSource::Status)),
        (None, Ending::Healthy) if !is_scored => Some((true, SuccessSource::Status)),
        (None, Ending::Healthy | Ending::Undecided) => None,
    };
    (task.success, task.success_source) = outcome.unzip();
}

/// Whether the run stopped for a person, and has neither gone on nor failed since.
pub(crate) fn is_waiting(tree: &Tree) -> bool {
    let pauses = tree.spans.iter().filter(|span| span.is_paused == Some(true));
    let Some(pause) = pauses.max_by_key(|span| span.end_time.or(span.start_time)) else { return false };
    let paused_at = pause.end_time.or(pause.start_time);
    // Another tool may only be finishing the same step.
    let goes_on = |span: &Span| span.kind == SpanKind::Llm || (span.kind == SpanKind::Tool && span.tool == pause.tool);
    let is_later = |span: &&Span| span.is_paused != Some(true) && paused_at.is_some() && span.start_time >= paused_at;
    let has_failed =
        tree.root.is_some_and(|root| tree.spans[root].status == Status::Error && tree.spans[root].error_type.is_some());
    !has_failed && !tree.spans.iter().filter(is_later).any(goes_on)
}

/// The spans whose status is the run's: the root, and the last agent within a root that merely wraps agents.
fn deciding_spans<'a>(tree: &'a Tree, agents: &Agents<'_>) -> impl Iterator<Item = &'a Span<'a>> {
    let spans = &tree.spans;
    let last_to_end =
        |candidates: &mut dyn Iterator<Item = usize>| candidates.max_by_key(|index| (spans[*index].end_time, *index));
    let root = tree.root.and_then(|root| {
        last_to_end(&mut tree.tops().filter(|top| *top == root || spans[*top].parent_span_id.is_none()))
    });
    let wraps_agents = |root: &usize| spans[*root].kind == SpanKind::Agent && spans[*root].agent.is_none();
    let is_main_agent =
        |index: &usize| spans[*index].kind == SpanKind::Agent && tree.depth[*index] > 0 && !agents.in_subagent[*index];
    let wrapped = root.filter(wraps_agents).and_then(|_| last_to_end(&mut (0..spans.len()).filter(is_main_agent)));
    root.into_iter().chain(wrapped).map(|index| &spans[index])
}
