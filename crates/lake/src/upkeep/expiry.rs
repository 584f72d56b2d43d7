//! Drops the rows that are older than their table's period.
//!
//! A task is sealed before its first span goes. From then on it is never assembled again, since what is left of its
//! spans would give a smaller task.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tracelake_model::{
    Alert, Call, Reject, Row, SUCCESS_SCORE, ScheduledResult, Score, Span, Task, Time, VerdictRecord,
};

use super::Affected;
use crate::error::Result;
use crate::refresh::{SCORES_CURSOR, SEALED_MARKER, SPANS_CURSOR, TraceSet, Traced, View, has_pending};
use crate::table::{Choice, Rewrite};
use crate::{DataFile, Lake, Refresher, Snapshot, Table};

const EXPIRED_MARKER: &str = "tracelake/expired-before";
/// Keeps a step short, since the refresh waits for it.
const SPAN_FILES_IN_A_STEP: usize = 16;
const SPAN_COLUMNS: &[&str] = &["trace_id", "start_time", "end_time", "received_at"];
/// The cursor of a table that no refresh reads.
const ANY: Option<i64> = Some(i64::MAX);
const SHORTEST_PERIOD: Duration = Duration::from_secs(60);

/// How long each table keeps its rows. Without a period, for ever.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub spans: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub calls: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub tasks: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub scores: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub rejects: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub alerts: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub verdicts: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub results: Option<Duration>,
}

impl Retention {
    pub fn validate(&self) -> std::result::Result<(), String> {
        if self.shortest().is_some_and(|period| period < SHORTEST_PERIOD) {
            return Err("a period under [retention] is below a minute; to keep a table for ever, leave it out".into());
        }
        for ((source, sooner), (derived, later)) in
            [(("spans", self.spans), ("calls", self.calls)), (("calls", self.calls), ("tasks", self.tasks))]
        {
            if later.is_some_and(|later| sooner.is_none_or(|sooner| sooner > later)) {
                return Err(format!(
                    "retention.{derived} needs a retention.{source} that is no longer, since {source} would be left without their {derived}; set one"
                ));
            }
        }
        Ok(())
    }

    pub fn shortest(&self) -> Option<Duration> {
        let Self { spans, calls, tasks, scores, rejects, alerts, verdicts, results } = *self;
        [spans, calls, tasks, scores, rejects, alerts, verdicts, results].into_iter().flatten().min()
    }
}

impl Snapshot {
    /// Rows from before this time may have expired.
    pub fn expired_before(&self) -> Option<Time> {
        self.marker(EXPIRED_MARKER).map(Time)
    }

    fn files_before(&self, cutoff: Time) -> Vec<Arc<DataFile>> {
        self.files().iter().filter(|file| !file.holds_running && file.may_hold(None, Some(cutoff))).cloned().collect()
    }
}

/// The time that a span's period runs from.
fn time_of(span: &Span) -> Time {
    span.start_time.or(span.end_time).filter(|_| !span.is_from_the_future()).unwrap_or(span.received_at)
}

/// What a step found among the old spans.
#[derive(Default)]
struct OldSpans {
    files: Vec<Arc<DataFile>>,
    expiring: TraceSet,
    /// Traces that are not settled, and keep everything for now.
    spared: TraceSet,
}

impl Refresher {
    /// One step, for the lease holder. True if more is due. A trace that was heard from within `settling` is spared,
    /// so that old traces which are being sent now become whole tasks first.
    pub async fn expire(&mut self, settling: Duration, expired: &mut Affected) -> Result<bool> {
        let (lake, retention) = (self.lake.clone(), self.settings.retention);
        if retention.shortest().is_none() {
            return Ok(false);
        }
        self.fold_pending().await?;
        let view = View::read(&lake).await?;
        if view.has_pending() {
            return Ok(true);
        }
        // What still waits in Kafka may belong to a trace that looks old.
        let cutoff = |period: Option<Duration>| period.map(|period| lake.now().minus(period).min(view.watermark));
        if let Some(spans_cutoff) = cutoff(retention.spans) {
            let mut old = self.find_old_spans(&view, spans_cutoff, lake.now().minus(settling)).await?;
            if !self.seal(&view, &mut old, spans_cutoff).await? {
                return Ok(true);
            }
            let is_expired = |span: &Span| time_of(span) < spans_cutoff && old.expiring.contains(&span.key());
            let choice = Choice { columns: SPAN_COLUMNS, includes: &is_expired };
            let spans = lake.spans.rewrite(&old.files, &choice, None).await?;
            let has_more = old.files.len() == SPAN_FILES_IN_A_STEP && spans.rows > 0;
            if !commit(&lake.spans, None, spans, spans_cutoff, expired).await? || has_more {
                return Ok(true);
            }
            let cutoffs = [retention.calls, retention.tasks].map(cutoff);
            let ended_before = spans_cutoff.minus(self.task_timeout);
            if !expire_derived(&lake, &view, cutoffs, ended_before, &old.spared, expired).await? {
                return Ok(true);
            }
        }
        // An outcome must not change when its score expires, and a score may come before its task.
        let outcomes = cutoff(retention.tasks).map(|cutoff| cutoff.minus(self.settings.revision_window));
        let is_spent = |score: &Score| score.name != SUCCESS_SCORE || Some(score.received_at) < outcomes;
        let read_scores = view.tasks.marker(SCORES_CURSOR);
        let steps = [
            expire_by(&lake.scores, cutoff(retention.scores), read_scores, expired, &["name"], |score: &Score| {
                is_spent(score).then_some(score.received_at)
            })
            .await?,
            expire_by(&lake.rejects, cutoff(retention.rejects), ANY, expired, &[], |row: &Reject| {
                Some(row.received_at)
            })
            .await?,
            expire_by(&lake.alerts, cutoff(retention.alerts), ANY, expired, &[], |row: &Alert| row.resolved_at).await?,
            expire_by(&lake.verdicts, cutoff(retention.verdicts), ANY, expired, &[], |row: &VerdictRecord| {
                Some(row.time)
            })
            .await?,
            expire_by(&lake.results, cutoff(retention.results), ANY, expired, &[], |row: &ScheduledResult| {
                Some(row.ran_at)
            })
            .await?,
        ];
        Ok(steps.contains(&false))
    }

    async fn find_old_spans(&mut self, view: &View, cutoff: Time, settled_before: Time) -> Result<OldSpans> {
        let (Self { lake, cache, .. }, mut old) = (self, OldSpans::default());
        for file in view.unread_files().0 {
            old.spared.extend(&cache.index(&lake.spans, &file).await?.keys);
        }
        for file in view.tasks.files().iter().filter(|file| file.holds_running) {
            old.spared.extend(&cache.index(&lake.tasks, file).await?.keys);
        }
        let cursor = view.tasks.marker(SPANS_CURSOR);
        for file in view.spans.files_before(cutoff).into_iter().filter(|file| !file.is_after(cursor)) {
            let mut has_expiring = false;
            let sort = |span: Span| {
                if span.received_at > settled_before {
                    old.spared.insert(span.key());
                } else if time_of(&span) < cutoff && !old.spared.contains(&span.key()) {
                    has_expiring = true;
                    old.expiring.insert(span.key());
                }
            };
            lake.spans.visit(&file, SPAN_COLUMNS, sort).await?;
            old.files.extend(has_expiring.then_some(file));
            if old.files.len() == SPAN_FILES_IN_A_STEP {
                break;
            }
        }
        old.expiring.retain(|key| !old.spared.contains(key));
        Ok(old)
    }

    /// False if another process committed first.
    async fn seal(&mut self, view: &View, old: &mut OldSpans, cutoff: Time) -> Result<bool> {
        // A task that is not sealed has all its spans, so it cannot be older than the oldest.
        let oldest_span = view.spans.files().iter().map(|file| file.oldest()).min().flatten();
        let (Self { lake, cache, .. }, mut files) = (self, Vec::new());
        let candidates =
            view.tasks.files().iter().filter(|file| !file.holds_running && file.may_hold(oldest_span, None));
        for file in candidates.filter(|_| !old.files.is_empty()) {
            if !cache.index(&lake.tasks, file).await?.find(&old.expiring).is_empty() {
                // One span with a wrong clock does not make a task old.
                let spare_if_young = |task: Task| {
                    if !task.is_sealed && task.start_time >= Some(cutoff) {
                        old.expiring.remove(&task.key());
                    }
                };
                lake.tasks.visit(file, &["trace_id", "start_time", "is_sealed"], spare_if_young).await?;
                files.push(file.clone());
            }
        }
        let is_due = |task: &Task| !task.is_sealed && old.expiring.contains(&task.key());
        let choice = Choice { columns: &["trace_id", "is_sealed"], includes: &is_due };
        let mut sealed = lake.tasks.rewrite(&files, &choice, Some(&|task: &mut Task| task.is_sealed = true)).await?;
        sealed.change.markers.push((SEALED_MARKER.into(), 1));
        Ok(sealed.rows == 0 || lake.tasks.commit_after(&view.tasks, &sealed.change).await?)
    }
}

/// Calls go before their tasks, and a task only once its spans have. False if another process committed first.
async fn expire_derived(
    lake: &Lake,
    view: &View,
    [calls_cutoff, tasks_cutoff]: [Option<Time>; 2],
    ended_before: Time,
    spared: &TraceSet,
    expired: &mut Affected,
) -> Result<bool> {
    let Some(cutoff) = calls_cutoff else { return Ok(true) };
    let is_expired =
        |call: &Call| call.task_start_time.is_some_and(|time| time < cutoff) && !spared.contains(&call.key());
    let choice = Choice { columns: &["trace_id", "task_start_time"], includes: &is_expired };
    let calls = lake.calls.rewrite(&view.calls.files_before(cutoff), &choice, None).await?;
    if !commit(&lake.calls, Some(&view.calls), calls, cutoff, expired).await? {
        return Ok(false);
    }
    let Some(cutoff) = tasks_cutoff else { return Ok(true) };
    let is_expired = |task: &Task| {
        let is_old = task.start_time.is_some_and(|time| time < cutoff) && task.end_time < Some(ended_before);
        is_old && task.is_sealed && !spared.contains(&task.key())
    };
    let choice = Choice { columns: &["trace_id", "start_time", "end_time", "is_sealed"], includes: &is_expired };
    let snapshot = lake.tasks.snapshot().await?;
    let tasks = lake.tasks.rewrite(&snapshot.files_before(cutoff), &choice, None).await?;
    Ok(!has_pending(&snapshot) && commit(&lake.tasks, Some(&snapshot), tasks, cutoff, expired).await?)
}

/// `time` may read the table's time column and `columns`. Files after `cursor` are left alone.
async fn expire_by<R: Row>(
    table: &Table,
    cutoff: Option<Time>,
    cursor: Option<i64>,
    expired: &mut Affected,
    columns: &[&str],
    time: impl Fn(&R) -> Option<Time> + Sync,
) -> Result<bool> {
    let Some(cutoff) = cutoff else { return Ok(true) };
    let mut files = table.snapshot().await?.files_before(cutoff);
    files.retain(|file| !file.is_after(cursor));
    let is_expired = |row: &R| time(row).is_some_and(|time| time < cutoff);
    let choice = Choice { columns: &[columns, &[table.time_column()]].concat(), includes: &is_expired };
    commit(table, None, table.rewrite(&files, &choice, None).await?, cutoff, expired).await
}

/// Commits straight after `snapshot`, if one is given, and else whenever the files are still there.
async fn commit(
    table: &Table,
    snapshot: Option<&Snapshot>,
    Rewrite { mut change, rows }: Rewrite,
    cutoff: Time,
    expired: &mut Affected,
) -> Result<bool> {
    if rows == 0 {
        return Ok(true);
    }
    let latest_cutoff = table.snapshot().await?.expired_before().map_or(cutoff, |earlier| earlier.max(cutoff));
    change.markers.push((EXPIRED_MARKER.into(), latest_cutoff.0));
    let is_committed = match snapshot {
        Some(snapshot) => table.commit_after(snapshot, &change).await?,
        None => table.commit_if(&change, &[]).await?,
    };
    expired.add(table, rows * u64::from(is_committed));
    Ok(is_committed)
}
