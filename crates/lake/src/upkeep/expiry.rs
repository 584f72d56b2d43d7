//! Drops the rows that are older than their table's period.

use std::sync::Arc;
use std::time::Duration;

use tracelake_model::{Alert, Call, Reject, Row, SUCCESS_SCORE, ScheduledResult, Score, Task, Time, VerdictRecord};

use super::Affected;
use crate::error::Result;
use crate::refresh::{SCORES_CURSOR, TraceSet, Traced, View, has_pending};
use crate::table::{Choice, Rewrite};
use crate::{DataFile, Lake, Refresher, Snapshot, Table};

const EXPIRED_MARKER: &str = "tracelake/expired-before";
/// The cursor of a table that no refresh reads.
const ANY: Option<i64> = Some(i64::MAX);

impl Snapshot {
    /// Rows from before this time may have expired.
    pub fn expired_before(&self) -> Option<Time> {
        self.marker(EXPIRED_MARKER).map(Time)
    }

    pub(super) fn files_before(&self, cutoff: Time) -> Vec<Arc<DataFile>> {
        self.files().iter().filter(|file| !file.holds_running && file.may_hold(None, Some(cutoff))).cloned().collect()
    }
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
            let settled_before = lake.now().minus(settling);
            let Some(spared) = self.expire_spans(&view, spans_cutoff, settled_before, expired).await? else {
                return Ok(true);
            };
            let cutoffs = [retention.calls, retention.tasks].map(cutoff);
            let ended_before = spans_cutoff.minus(self.task_timeout);
            if !expire_derived(&lake, &view, cutoffs, ended_before, &spared, expired).await? {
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
pub(super) async fn commit(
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
