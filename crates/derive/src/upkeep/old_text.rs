//! Drops the text of rows that stay.

use std::sync::Arc;

use tracelake_model::{Reject, Row, Score, Span, Time};
use tracelake_store::{Choice, DataFile, Lake, Marker, Rewrite, Shards, Table};

use super::affected::Affected;
use super::old_spans::{FILES_IN_A_STEP, TIME_COLUMNS, time_of};
use crate::error::Result;
use crate::refresh::{View, lowest};

/// One step. True if more is due.
pub(super) async fn expire_text(lake: &Lake, view: &View, cutoff: Time, expired: &mut Affected) -> Result<bool> {
    let span_is_due = |span: &Span| time_of(span) < cutoff && span.clone().texts().iter().any(|text| text.is_some());
    let spans = Choice { columns: &[Span::TEXT_COLUMNS, TIME_COLUMNS].concat(), includes: &span_is_due };
    let blank = |span: &mut Span| span.texts().into_iter().for_each(|text| *text = None);
    let score_is_due = |score: &Score| score.received_at < cutoff && score.comment.is_some();
    let scores = Choice { columns: &["received_at", "comment"], includes: &score_is_due };
    let reject_is_due = |reject: &Reject| reject.received_at < cutoff && reject.raw.is_some();
    let rejects = Choice { columns: &["received_at", "raw"], includes: &reject_is_due };
    let read = |cursor| lowest(&view.tasks, cursor, Shards::ALL);
    let steps = [
        step((&lake.spans, read(Marker::Replay)), cutoff, spans, &blank, expired).await?,
        step((&lake.scores, read(Marker::ScoresCursor)), cutoff, scores, &|score| score.comment = None, expired)
            .await?,
        step((&lake.rejects, i64::MAX), cutoff, rejects, &|reject| reject.raw = None, expired).await?,
    ];
    Ok(steps.contains(&true))
}

/// It reads the files that have come since the last step, up to the version `settled`, and those whose rows have since
/// grown old. Two markers say which those are, so that no older file is read again.
async fn step<R: Row>(
    (table, settled): (&Table, i64),
    cutoff: Time,
    choice: Choice<'_, R>,
    blank: &(dyn Fn(&mut R) + Sync),
    expired: &mut Affected,
) -> Result<bool> {
    let snapshot = table.snapshot().await?;
    let cursor = snapshot.marker(&Marker::TextCursor);
    let last_cutoff = snapshot.marker(&Marker::TextExpiredBefore).map(Time);
    let settled = settled.min(snapshot.version).max(cursor.unwrap_or(-1));
    let old = snapshot.files().iter().filter(|file| file.may_hold(None, Some(cutoff)) && !file.is_after(Some(settled)));
    let (mut new, mut due): (Vec<Arc<DataFile>>, Vec<_>) = old.cloned().partition(|file| file.is_after(cursor));
    due.retain(|file| file.may_hold(last_cutoff, Some(cutoff)));
    new.sort_by_key(|file| file.sequence);
    let reached = new.get(FILES_IN_A_STEP).and_then(|file| file.sequence).unwrap_or(settled);
    due.extend(new.into_iter().filter(|file| !file.is_after(Some(reached))));
    if due.is_empty() {
        return Ok(false);
    }
    let Rewrite { mut change, rows } = choice.rewrite(table, &due, Some(blank)).await?;
    change.markers.extend([(Marker::TextCursor, reached), (Marker::TextExpiredBefore, cutoff.0)]);
    let has_landed = table.commit_if(&change, &[]).await?.has_landed();
    if has_landed && rows > 0 {
        *expired.0.entry("text").or_default() += rows;
    }
    Ok(!has_landed || reached < settled)
}
