//! Drops the rows that are older than their table's period.

use std::time::Duration;

use tracelake_model::{
    Alert, Call, Judgement, Reject, Row, SUCCESS_SCORE, ScheduledResult, Score, Task, Time, VerdictRecord,
};
use tracelake_store::pending::has_pending;
use tracelake_store::{Choice, Commit, Lake, Marker, Table};

use super::affected::Affected;
use super::expired::{commit, files_before};
use super::old_spans::expire_spans;
use super::retention::Retention;
use crate::error::Result;
use crate::refresh::{FileCache, Refresher, TraceSet, Traced, View, fold_pending};

/// The cursor of a table that no refresh reads.
const ANY: Option<i64> = Some(i64::MAX);

pub struct Expiry {
    lake: Lake,
    retention: Retention,
    task_timeout: Duration,
    revision_window: Duration,
}

impl Expiry {
    /// What may go depends on how long the refresher keeps a task open to change.
    pub fn new(refresher: &Refresher, retention: Retention) -> Self {
        Self {
            lake: refresher.lake.clone(),
            retention,
            task_timeout: refresher.task_timeout,
            revision_window: refresher.settings.revision_window,
        }
    }

    /// One step, for the lease holder. True if more is due. A trace that was heard from within `settling` is spared,
    /// so that old traces which are being sent now become whole tasks first.
    pub async fn step(&self, cache: &mut FileCache, settling: Duration, expired: &mut Affected) -> Result<bool> {
        let Self { lake, retention, .. } = self;
        if retention.shortest().is_none() {
            return Ok(false);
        }
        fold_pending(lake, cache).await?;
        let view = View::read(lake).await?;
        if view.has_pending() {
            return Ok(true);
        }
        // What still waits in Kafka may belong to a trace that looks old.
        let cutoff = |period: Option<Duration>| period.map(|period| lake.now().minus(period).min(view.watermark));
        if let Some(spans_cutoff) = cutoff(retention.spans) {
            let settled_before = lake.now().minus(settling);
            let Some(spared) = expire_spans(lake, cache, &view, spans_cutoff, settled_before, expired).await? else {
                return Ok(true);
            };
            let cutoffs = [retention.calls, retention.tasks].map(cutoff);
            let ended_before = spans_cutoff.minus(self.task_timeout);
            if !expire_derived(lake, &view, cutoffs, ended_before, &spared, expired).await?.has_landed() {
                return Ok(true);
            }
        }
        // An outcome must not change when its score expires, and a score may come before its task.
        let outcomes = cutoff(retention.tasks).map(|cutoff| cutoff.minus(self.revision_window));
        let is_spent = |score: &Score| score.name != SUCCESS_SCORE || Some(score.received_at) < outcomes;
        let read_scores = view.tasks.marker(&Marker::ScoresCursor);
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
            expire_by(&lake.judgements, cutoff(retention.judgements), ANY, expired, &[], |row: &Judgement| {
                Some(row.time)
            })
            .await?,
        ];
        Ok(steps.contains(&Commit::Lost))
    }
}

/// Calls go before their tasks, and a task only once its spans have.
async fn expire_derived(
    lake: &Lake,
    view: &View,
    [calls_cutoff, tasks_cutoff]: [Option<Time>; 2],
    ended_before: Time,
    spared: &TraceSet,
    expired: &mut Affected,
) -> Result<Commit> {
    let Some(cutoff) = calls_cutoff else { return Ok(Commit::Landed) };
    let is_expired =
        |call: &Call| call.task_start_time.is_some_and(|time| time < cutoff) && !spared.contains(&call.key());
    let choice = Choice { columns: &["trace_id", "task_start_time"], includes: &is_expired };
    let calls = choice.rewrite(&lake.calls, &files_before(&view.calls, cutoff), None).await?;
    if !commit(&lake.calls, Some(&view.calls), calls, cutoff, expired).await?.has_landed() {
        return Ok(Commit::Lost);
    }
    let Some(cutoff) = tasks_cutoff else { return Ok(Commit::Landed) };
    let is_expired = |task: &Task| {
        let is_old = task.start_time.is_some_and(|time| time < cutoff) && task.end_time < Some(ended_before);
        is_old && task.is_sealed && !spared.contains(&task.key())
    };
    let choice = Choice { columns: &["trace_id", "start_time", "end_time", "is_sealed"], includes: &is_expired };
    let snapshot = lake.tasks.snapshot().await?;
    let tasks = choice.rewrite(&lake.tasks, &files_before(&snapshot, cutoff), None).await?;
    if has_pending(&snapshot) {
        return Ok(Commit::Lost);
    }
    commit(&lake.tasks, Some(&snapshot), tasks, cutoff, expired).await
}

/// `time` may read the table's time column and `columns`. Files after `cursor` are left alone.
async fn expire_by<R: Row>(
    table: &Table,
    cutoff: Option<Time>,
    cursor: Option<i64>,
    expired: &mut Affected,
    columns: &[&str],
    time: impl Fn(&R) -> Option<Time> + Sync,
) -> Result<Commit> {
    let Some(cutoff) = cutoff else { return Ok(Commit::Landed) };
    let mut files = files_before(&table.snapshot().await?, cutoff);
    files.retain(|file| !file.is_after(cursor));
    let is_expired = |row: &R| time(row).is_some_and(|time| time < cutoff);
    let choice = Choice { columns: &[columns, &[table.time_column()]].concat(), includes: &is_expired };
    commit(table, None, choice.rewrite(table, &files, None).await?, cutoff, expired).await
}
