//! Drops the rows that are older than their table's period.

use std::time::Duration;

use tracelake_model::{
    Alert, AuditEntry, Call, Judgement, Reject, Row, SUCCESS_SCORE, ScheduledResult, Score, Task, Time, VerdictRecord,
};
use tracelake_store::shard::key_of;
use tracelake_store::{Choice, Commit, Lake, Marker, Shards, Table, conversations};

use super::affected::Affected;
use super::expired::{commit, files_before};
use super::fold::fold_pending;
use super::old_spans::expire_spans;
use super::old_text::expire_text;
use super::retention::Retention;
use crate::error::Result;
use crate::find::Keys;
use crate::refresh::{Refresher, View, lowest};

/// The cursor of a table that no refresh reads.
const ANY: Option<i64> = Some(i64::MAX);
/// A success score outlives the tasks of its time by this much, since it may have come before its task.
const SCORE_LEAD: Duration = Duration::from_secs(14 * 24 * 3600);

/// One step, for the lease holder. True if more is due. A trace that was heard from within `settling` is spared, so that
/// old traces which are being sent now become whole tasks first.
pub async fn expire(
    refresher: &mut Refresher,
    retention: &Retention,
    settling: Duration,
    expired: &mut Affected,
) -> Result<bool> {
    if retention.shortest().is_none() {
        return Ok(false);
    }
    let Some((tenure, _)) = refresher.claim_all().await? else { return Ok(true) };
    let Refresher { lake, finder, task_timeout, .. } = refresher;
    fold_pending(lake, finder, tenure).await?;
    let view = View::read(lake).await?;
    if view.has_pending(Shards::ALL) || !tenure.holds(&view.tasks) || !tenure.holds(&view.calls) {
        return Ok(true);
    }
    // What still waits in Kafka may belong to a trace that looks old.
    let cutoff = |period: Option<Duration>| period.map(|period| lake.now().minus(period).min(view.watermark));
    if let Some(spans_cutoff) = cutoff(retention.spans) {
        let settled_before = lake.now().minus(settling);
        let Some(spared) = expire_spans(lake, finder, &view, spans_cutoff, settled_before, expired).await? else {
            return Ok(true);
        };
        let cutoffs = [retention.calls, retention.tasks].map(cutoff);
        let ended_before = spans_cutoff.minus(*task_timeout);
        if !expire_derived(lake, &view, cutoffs, ended_before, &spared, expired).await?.has_landed() {
            return Ok(true);
        }
    }
    if let Some(cutoff) = cutoff(retention.tasks) {
        conversations::expire(lake, cutoff).await?;
    }
    // An outcome must not change when its score expires, and a score may come before its task.
    let outcomes = cutoff(retention.tasks).map(|cutoff| cutoff.minus(SCORE_LEAD));
    let is_spent = |score: &Score| score.name != SUCCESS_SCORE || Some(score.received_at) < outcomes;
    let read_scores = Some(lowest(&view.tasks, Marker::ScoresCursor, Shards::ALL));
    let steps = [
        expire_by(&lake.scores, cutoff(retention.scores), read_scores, expired, &["name"], |score: &Score| {
            is_spent(score).then_some(score.received_at)
        })
        .await?,
        expire_by(&lake.rejects, cutoff(retention.rejects), ANY, expired, &[], |row: &Reject| Some(row.received_at))
            .await?,
        expire_by(&lake.alerts, cutoff(retention.alerts), ANY, expired, &[], |row: &Alert| row.resolved_at).await?,
        expire_by(&lake.verdicts, cutoff(retention.verdicts), ANY, expired, &[], |row: &VerdictRecord| Some(row.time))
            .await?,
        expire_by(&lake.results, cutoff(retention.results), ANY, expired, &[], |row: &ScheduledResult| {
            Some(row.ran_at)
        })
        .await?,
        expire_by(&lake.judgements, cutoff(retention.judgements), ANY, expired, &[], |row: &Judgement| Some(row.time))
            .await?,
        expire_by(&lake.audit, cutoff(retention.audit), ANY, expired, &[], |row: &AuditEntry| Some(row.time)).await?,
    ];
    let has_more_text = match retention.text {
        Some(period) => expire_text(lake, &view, (lake.now().minus(period), &retention.labels), expired).await?,
        None => false,
    };
    Ok(has_more_text || steps.contains(&Commit::Lost))
}

/// Calls go before their tasks, and a task only once its spans have.
async fn expire_derived(
    lake: &Lake,
    view: &View,
    [calls_cutoff, tasks_cutoff]: [Option<Time>; 2],
    ended_before: Time,
    spared: &Keys,
    expired: &mut Affected,
) -> Result<Commit> {
    let Some(cutoff) = calls_cutoff else { return Ok(Commit::Landed) };
    let is_expired = |call: &Call| {
        call.task_start_time.is_some_and(|time| time < cutoff) && !spared.contains(&key_of(&call.trace_id))
    };
    let choice = Choice { columns: &["trace_id", "task_start_time"], includes: &is_expired };
    let calls = choice.rewrite(&lake.calls, &files_before(&view.calls, cutoff), None).await?;
    if !commit(&lake.calls, Some(&view.calls), calls, cutoff, expired).await?.has_landed() {
        return Ok(Commit::Lost);
    }
    let Some(cutoff) = tasks_cutoff else { return Ok(Commit::Landed) };
    let is_expired = |task: &Task| {
        let is_old = task.start_time.is_some_and(|time| time < cutoff) && task.end_time < Some(ended_before);
        is_old && task.is_sealed && !spared.contains(&key_of(&task.trace_id))
    };
    let choice = Choice { columns: &["trace_id", "start_time", "end_time", "is_sealed"], includes: &is_expired };
    let snapshot = lake.tasks.snapshot().await?;
    let tasks = choice.rewrite(&lake.tasks, &files_before(&snapshot, cutoff), None).await?;
    if snapshot.has_pending(Shards::ALL) {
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
