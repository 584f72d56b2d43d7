//! Expires spans. A task is sealed before its first span goes, since what is left of them would give a smaller task.

use std::collections::HashMap;
use std::sync::Arc;

use tracelake_model::{Score, Span, Task, Text, Time};
use tracelake_store::shard::key_of;
use tracelake_store::{Choice, Commit, DataFile, Lake, Marker, Shards};

use super::affected::Affected;
use super::expired::{commit, files_before};
use crate::error::Result;
use crate::find::{Finder, Keys};
use crate::refresh::{View, lowest, sealed_marker};

/// Keeps a step short, since the refresh waits for it.
pub(super) const FILES_IN_A_STEP: usize = 16;
const ROWS_IN_A_STEP: u64 = 2 << 20;
pub(super) const TIME_COLUMNS: &[&str] = &["trace_id", "start_time", "end_time", "received_at"];

/// The time that a span's period runs from.
pub(super) fn time_of(span: &Span) -> Time {
    span.start_time.or(span.end_time).filter(|_| !span.is_from_the_future()).unwrap_or(span.received_at)
}

/// One step. Once it has been through every old span, it gives the traces that are not settled and keep everything.
pub(super) async fn expire_spans(
    lake: &Lake,
    finder: &mut Finder,
    view: &View,
    cutoff: Time,
    settled_before: Time,
    expired: &mut Affected,
) -> Result<Option<Keys>> {
    let mut spared = finder.indexes.traces_in(&lake.spans, &view.unsettled_spans()).await?;
    spared.extend(finder.indexes.traces_in(&lake.tasks, &view.running_files(Shards::ALL)).await?);
    let mut old_files = files_before(&view.spans, cutoff);
    old_files.retain(|file| !file.is_after(Some(lowest(&view.tasks, Marker::Replay, Shards::ALL))));
    let largest = old_files.iter().map(|file| file.rows).max().unwrap_or(0).max(1);
    let mut steps = old_files.chunks(((ROWS_IN_A_STEP / largest) as usize).clamp(1, FILES_IN_A_STEP));
    while let Some(files) = steps.next() {
        let mut expiring = Keys::default();
        for file in files {
            let sort = |span: Span| {
                if span.received_at > settled_before {
                    spared.insert(key_of(&span.trace_id));
                }
                if time_of(&span) < cutoff {
                    expiring.insert(key_of(&span.trace_id));
                }
            };
            lake.spans.visit(file, TIME_COLUMNS, sort).await?;
        }
        expiring.retain(|key| !spared.contains(key));
        if !seal(lake, finder, view, &mut expiring, cutoff).await?.has_landed() {
            return Ok(None);
        }
        if !expiring.is_empty() {
            if !name_the_traces_of_scores(lake, files, &expiring).await?.has_landed() {
                return Ok(None);
            }
            let is_expired = |span: &Span| time_of(span) < cutoff && expiring.contains(&key_of(&span.trace_id));
            let rewrite =
                Choice { columns: TIME_COLUMNS, includes: &is_expired }.rewrite(&lake.spans, files, None).await?;
            if !commit(&lake.spans, None, rewrite, cutoff, expired).await?.has_landed() || steps.len() > 0 {
                return Ok(None);
            }
        }
    }
    Ok(Some(spared))
}

/// A score that names only a response could not be traced to its task or its user once the span had gone.
async fn name_the_traces_of_scores(lake: &Lake, spans: &[Arc<DataFile>], expiring: &Keys) -> Result<Commit> {
    const IDS: &[&str] = &["trace_id", "response_id"];
    let scores = lake.scores.snapshot().await?;
    let mut traces = HashMap::<Text, Option<Text>>::new();
    for file in scores.files() {
        let note =
            |score: Score| traces.extend(score.response_id.filter(|_| score.trace_id.is_none()).map(|id| (id, None)));
        lake.scores.visit(file, IDS, note).await?;
    }
    for file in if traces.is_empty() { &[] } else { spans } {
        let note = |span: Span| {
            if let Some(trace) = span.response_id.and_then(|id| traces.get_mut(&id))
                && expiring.contains(&key_of(&span.trace_id))
            {
                *trace = Some(span.trace_id);
            }
        };
        lake.spans.visit(file, IDS, note).await?;
    }
    if traces.values().all(Option::is_none) {
        return Ok(Commit::Landed);
    }
    let trace_of = |score: &Score| traces.get(score.response_id.as_ref()?)?.clone();
    let is_due = |score: &Score| score.trace_id.is_none() && trace_of(score).is_some();
    let name = |score: &mut Score| score.trace_id = trace_of(score);
    let named = Choice { columns: IDS, includes: &is_due }.rewrite(&lake.scores, scores.files(), Some(&name)).await?;
    Ok(lake.scores.commit_if(&named.change, &[]).await?)
}

/// Seals the traces' tasks, and takes out the traces whose tasks are young.
async fn seal(lake: &Lake, finder: &mut Finder, view: &View, traces: &mut Keys, cutoff: Time) -> Result<Commit> {
    let files = finder.files_with((&lake.tasks, &view.tasks), traces).await?;
    for file in &files {
        // One span with a wrong clock does not make a task old.
        let spare_if_young = |task: Task| {
            if !task.is_sealed && task.start_time >= Some(cutoff) {
                traces.remove(&key_of(&task.trace_id));
            }
        };
        lake.tasks.visit(file, &["trace_id", "start_time", "is_sealed"], spare_if_young).await?;
    }
    let is_due = |task: &Task| !task.is_sealed && traces.contains(&key_of(&task.trace_id));
    let choice = Choice { columns: &["trace_id", "is_sealed"], includes: &is_due };
    let mut sealed = choice.rewrite(&lake.tasks, &files, Some(&|task: &mut Task| task.is_sealed = true)).await?;
    sealed.change.markers.push(sealed_marker(&view.tasks, cutoff));
    if sealed.rows == 0 {
        return Ok(Commit::Landed);
    }
    Ok(lake.tasks.commit_after(&view.tasks, &sealed.change).await?)
}
