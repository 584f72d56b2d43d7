//! Drops the text of rows that stay: their columns of text, and the attributes that are not labels.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_mask::Labels;
use tracelake_model::{Reject, Row, Score, Span, Task, Text, Time};
use tracelake_store::{Choice, DataFile, Lake, Marker, Rewrite, Shards, Snapshot, Table};
use xxhash_rust::xxh3::xxh3_64;

use super::affected::Affected;
use super::old_spans::{FILES_IN_A_STEP, TIME_COLUMNS, time_of};
use crate::error::Result;
use crate::refresh::{View, lowest};

/// How far behind the clock of a process that adds files may be.
const CLOCK_SLACK: Duration = Duration::from_secs(600);

/// The order in which a table's files are looked at, so that one number says which have been.
#[derive(Clone, Copy)]
enum Order {
    /// Facts go by the version that first held them, up to this one.
    Sequence(i64),
    /// A file of `tasks` keeps its sequence when late rows join it, so those go by when they were added, up to this time.
    Addition(Time),
}

impl Order {
    fn place_of(self, file: &DataFile) -> i64 {
        match self {
            Self::Sequence(_) => file.sequence.unwrap_or(-1),
            Self::Addition(_) => file.added_at.0,
        }
    }

    /// The last place that may be looked at, and the cursor to leave once it has been.
    fn end(self, snapshot: &Snapshot) -> (i64, i64) {
        match self {
            Self::Sequence(settled) => (settled.min(snapshot.version), settled.min(snapshot.version)),
            Self::Addition(now) => (i64::MAX, now.minus(CLOCK_SLACK).0),
        }
    }
}

/// One step. True if more is due. No row of `tasks` may be pending.
pub(super) async fn expire_text(
    lake: &Lake,
    view: &View,
    (cutoff, labels): (Time, &Labels),
    expired: &mut Affected,
) -> Result<bool> {
    let blank_span = |span: &mut Span| {
        let mut had_text = keep_labels(&mut span.attributes, labels) | keep_labels(&mut span.resource, labels);
        had_text |= keep_labels_of_links(&mut span.links, labels);
        for text in span.texts() {
            had_text |= text.take().is_some();
        }
        had_text
    };
    let blank_score = |score: &mut Score| score.comment.take().is_some() | keep_labels(&mut score.attributes, labels);
    let spans = Blanking {
        columns: &[Span::TEXT_COLUMNS, TIME_COLUMNS, &["attributes", "resource", "links"]].concat(),
        time: time_of,
        blank: &blank_span,
    };
    let scores = Blanking {
        columns: &["received_at", "comment", "attributes"],
        time: |score: &Score| score.received_at,
        blank: &blank_score,
    };
    let rejects = Blanking {
        columns: &["received_at", "raw"],
        time: |reject: &Reject| reject.received_at,
        blank: &|reject: &mut Reject| reject.raw.take().is_some(),
    };
    let tasks = Blanking {
        columns: &["start_time", "attributes"],
        // Nothing says how old a task without a time is, and its spans keep the attributes until they are due.
        time: |task: &Task| task.start_time.unwrap_or_default(),
        blank: &|task: &mut Task| keep_labels(&mut task.attributes, labels),
    };
    let read = |cursor| Order::Sequence(lowest(&view.tasks, cursor, Shards::ALL));
    let rule = (cutoff, (xxh3_64(json!(labels).to_string().as_bytes()) >> 1) as i64);
    let steps = [
        spans.step(&lake.spans, read(Marker::Replay), rule, expired).await?,
        scores.step(&lake.scores, read(Marker::ScoresCursor), rule, expired).await?,
        rejects.step(&lake.rejects, Order::Sequence(i64::MAX), rule, expired).await?,
        tasks.step(&lake.tasks, Order::Addition(lake.now()), rule, expired).await?,
    ];
    Ok(steps.contains(&true))
}

/// True if the object had other members. If it had none, its bytes stay as they are.
fn keep_labels(attributes: &mut Option<Text>, labels: &Labels) -> bool {
    let Some(json) = attributes.take_if(|json| !labels.allow_all(json)) else { return false };
    *attributes = labels.among(&json).map(Text::from);
    true
}

fn keep_labels_of_links(links: &mut Option<Text>, labels: &Labels) -> bool {
    let mut list: Vec<Value> = links.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut had_text = false;
    for attributes in list.iter_mut().filter_map(|link| link.get_mut("attributes")?.as_object_mut()) {
        let count = attributes.len();
        attributes.retain(|name, value| labels.allow_value(name, value));
        had_text |= attributes.len() < count;
    }
    if had_text {
        *links = Some(Value::from(list).to_string().into());
    }
    had_text
}

/// How one table's rows lose their text.
struct Blanking<'a, R> {
    /// All that the two functions read.
    columns: &'a [&'a str],
    time: fn(&R) -> Time,
    /// True if the row had text.
    blank: &'a (dyn Fn(&mut R) -> bool + Sync),
}

impl<R: Row + Clone> Blanking<'_, R> {
    /// It reads the files that have come since the last step, and those whose rows have since grown old. Two markers
    /// say which those are, so that no older file is read again while `labels`, a digest of those that stay, is the same.
    async fn step(
        &self,
        table: &Table,
        order: Order,
        (cutoff, labels): (Time, i64),
        expired: &mut Affected,
    ) -> Result<bool> {
        let snapshot = table.snapshot().await?;
        let cursor = snapshot
            .marker(&Marker::TextCursor)
            .filter(|_| snapshot.marker(&Marker::TextLabels) == Some(labels))
            .unwrap_or(-1);
        let last_cutoff = snapshot.marker(&Marker::TextExpiredBefore).map(Time);
        let (end, last_cursor) = order.end(&snapshot);
        let old = snapshot.files().iter().filter(|file| {
            !file.holds_running && file.may_hold(None, Some(cutoff)) && order.place_of(file) <= end.max(cursor)
        });
        let (mut new, mut due): (Vec<Arc<DataFile>>, Vec<_>) =
            old.cloned().partition(|file| order.place_of(file) > cursor);
        due.retain(|file| file.may_hold(last_cutoff, Some(cutoff)));
        new.sort_by_key(|file| order.place_of(file));
        let stop = new.get(FILES_IN_A_STEP).map(|file| order.place_of(file));
        due.extend(new.into_iter().filter(|file| stop.is_none_or(|stop| order.place_of(file) <= stop)));
        if due.is_empty() {
            return Ok(false);
        }
        let is_due = |row: &R| (self.time)(row) < cutoff && (self.blank)(&mut row.clone());
        let blank = |row: &mut R| {
            (self.blank)(row);
        };
        let choice = Choice { columns: self.columns, includes: &is_due };
        let Rewrite { mut change, rows } = choice.rewrite(table, &due, Some(&blank)).await?;
        let reached = stop.unwrap_or(last_cursor.max(cursor));
        change.markers.extend([
            (Marker::TextCursor, reached),
            (Marker::TextExpiredBefore, cutoff.0),
            (Marker::TextLabels, labels),
        ]);
        let commit = match order {
            Order::Sequence(_) => table.commit_if(&change, &[]).await?,
            Order::Addition(_) if snapshot.has_pending(Shards::ALL) => return Ok(true),
            Order::Addition(_) => table.commit_after(&snapshot, &change).await?,
        };
        if commit.has_landed() && rows > 0 {
            *expired.0.entry("text").or_default() += rows;
        }
        Ok(!commit.has_landed() || stop.is_some())
    }
}
