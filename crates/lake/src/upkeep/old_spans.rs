//! Expires spans. A task is sealed before its first span goes, since what is left of them would give a smaller task.

use tracelake_model::{Span, Task, Time};

use super::Affected;
use super::expiry::commit;
use crate::Refresher;
use crate::error::Result;
use crate::refresh::{SPANS_CURSOR, TraceSet, Traced, View};
use crate::table::Choice;

/// Keeps a step short, since the refresh waits for it.
const FILES_IN_A_STEP: usize = 16;
const COLUMNS: &[&str] = &["trace_id", "start_time", "end_time", "received_at"];

/// The time that a span's period runs from.
fn time_of(span: &Span) -> Time {
    span.start_time.or(span.end_time).filter(|_| !span.is_from_the_future()).unwrap_or(span.received_at)
}

impl Refresher {
    /// One step. Once it has been through every old span, it gives the traces that are not settled and keep everything.
    pub(super) async fn expire_spans(
        &mut self,
        view: &View,
        cutoff: Time,
        settled_before: Time,
        expired: &mut Affected,
    ) -> Result<Option<TraceSet>> {
        let lake = self.lake.clone();
        let running: Vec<_> = view.tasks.files().iter().filter(|file| file.holds_running).cloned().collect();
        let mut spared = self.cache.traces_in(&lake.spans, &view.unread_files().0).await?;
        spared.extend(self.cache.traces_in(&lake.tasks, &running).await?);
        let mut old_files = view.spans.files_before(cutoff);
        old_files.retain(|file| !file.is_after(view.tasks.marker(SPANS_CURSOR)));
        let mut steps = old_files.chunks(FILES_IN_A_STEP);
        while let Some(files) = steps.next() {
            let mut expiring = TraceSet::default();
            for file in files {
                let sort = |span: Span| {
                    spared.extend((span.received_at > settled_before).then(|| span.key()));
                    expiring.extend((time_of(&span) < cutoff).then(|| span.key()));
                };
                lake.spans.visit(file, COLUMNS, sort).await?;
            }
            expiring.retain(|key| !spared.contains(key));
            if !self.seal(view, &mut expiring, cutoff).await? {
                return Ok(None);
            }
            if !expiring.is_empty() {
                let is_expired = |span: &Span| time_of(span) < cutoff && expiring.contains(&span.key());
                let rewrite =
                    lake.spans.rewrite(files, &Choice { columns: COLUMNS, includes: &is_expired }, None).await?;
                if !commit(&lake.spans, None, rewrite, cutoff, expired).await? || steps.len() > 0 {
                    return Ok(None);
                }
            }
        }
        Ok(Some(spared))
    }

    /// Seals the traces' tasks, and takes out the traces whose tasks are young. False if another process committed first.
    async fn seal(&mut self, view: &View, traces: &mut TraceSet, cutoff: Time) -> Result<bool> {
        // A task that is not sealed has all its spans, so it cannot be older than the oldest.
        let oldest_span = view.spans.files().iter().map(|file| file.oldest()).min().flatten();
        let Self { lake, cache, .. } = self;
        let mut candidates = view.tasks.files().to_vec();
        candidates.retain(|file| !file.holds_running && file.may_hold(oldest_span, None));
        let files = cache.files_with(&lake.tasks, &candidates, traces).await?;
        for file in &files {
            // One span with a wrong clock does not make a task old.
            let spare_if_young = |task: Task| {
                if !task.is_sealed && task.start_time >= Some(cutoff) {
                    traces.remove(&task.key());
                }
            };
            lake.tasks.visit(file, &["trace_id", "start_time", "is_sealed"], spare_if_young).await?;
        }
        let is_due = |task: &Task| !task.is_sealed && traces.contains(&task.key());
        let choice = Choice { columns: &["trace_id", "is_sealed"], includes: &is_due };
        let mut sealed = lake.tasks.rewrite(&files, &choice, Some(&|task: &mut Task| task.is_sealed = true)).await?;
        sealed.change.markers.push(view.tasks.sealed_marker(cutoff));
        Ok(sealed.rows == 0 || lake.tasks.commit_after(&view.tasks, &sealed.change).await?)
    }
}
