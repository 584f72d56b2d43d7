//! The tables of what tracelake itself has said: `alerts`, `verdicts` and `results`.

use tracelake_model::{Alert, AlertState, Row, ScheduledResult, Time, VerdictRecord};

use crate::error::Result;
use crate::table::Change;
use crate::{DataFile, Lake, Snapshot};

const LAST_ID: &str = "tracelake/last-alert";

/// Some alerts, and the version of the table that they were read at.
pub struct AlertLedger {
    /// By id.
    pub alerts: Vec<Alert>,
    pub last_id: i64,
    snapshot: Snapshot,
}

impl Lake {
    /// The alerts that are firing, and those that resolved at or after `resolved_since`.
    pub async fn read_alerts(&self, resolved_since: Time) -> Result<AlertLedger> {
        let (snapshot, mut alerts) = (self.alerts.snapshot().await?, Vec::<Alert>::new());
        for file in snapshot.files().iter().filter(|file| file.may_hold(Some(resolved_since), None)) {
            alerts.extend(self.alerts.read_rows(file).await?);
        }
        alerts.retain(|alert| alert.resolved_at.is_none_or(|time| time >= resolved_since));
        alerts.sort_by_key(|alert| alert.id);
        Ok(AlertLedger { alerts, last_id: snapshot.marker(LAST_ID).unwrap_or(0), snapshot })
    }

    /// `alerts` is every alert that now fires, and those of `ledger` that have just resolved. False, with nothing
    /// changed, if another process has written since `ledger` was read; so an alert cannot fire twice.
    pub async fn write_alerts(&self, ledger: &AlertLedger, alerts: Vec<Alert>) -> Result<bool> {
        let last_id = alerts.iter().map(|alert| alert.id).fold(ledger.last_id, i64::max);
        let removed = ledger.snapshot.files().iter().filter(|file| file.holds_running).cloned().collect();
        let mut change = Change { removed, markers: vec![(LAST_ID.into(), last_id)], ..Change::default() };
        let (firing, resolved): (Vec<_>, Vec<_>) =
            alerts.into_iter().partition(|alert| alert.state == AlertState::Firing);
        for (rows, holds_running) in
            [(firing, true), (resolved, false)].into_iter().filter(|(rows, _)| !rows.is_empty())
        {
            change
                .added
                .push(DataFile { holds_running, ..self.alerts.write_file(vec![Alert::to_batch(&rows)]).await? });
        }
        self.alerts.commit_after(&ledger.snapshot, &change).await
    }

    pub async fn record_verdict(&self, record: VerdictRecord) -> Result<()> {
        let added = vec![self.verdicts.write_file(vec![VerdictRecord::to_batch(&[record])]).await?];
        self.verdicts.commit_if(&Change { added, ..Change::default() }, &[]).await.map(drop)
    }

    /// The time up to which a schedule's runs are done. A schedule that is new to the lake starts from `now`.
    pub async fn schedule_position(&self, schedule: &str, now: Time) -> Result<Time> {
        let marker = schedule_marker(schedule);
        loop {
            if let Some(position) = self.results.snapshot().await?.marker(&marker) {
                return Ok(Time(position));
            }
            let start = Change { markers: vec![(marker.clone(), now.0)], ..Change::default() };
            self.results.commit_if(&start, &[(marker.clone(), None)]).await?;
        }
    }

    /// False, with nothing stored, if the schedule is no longer at `position`; so no run is stored twice.
    pub async fn store_result(&self, result: ScheduledResult, position: Time) -> Result<bool> {
        let marker = schedule_marker(&result.schedule);
        let markers = vec![(marker.clone(), result.due_at.0)];
        let added = vec![self.results.write_file(vec![ScheduledResult::to_batch(&[result])]).await?];
        self.results.commit_if(&Change { added, markers, ..Change::default() }, &[(marker, Some(position.0))]).await
    }

    /// A schedule's runs that ran at or after `since`, in the order that they were due.
    pub async fn read_results(&self, schedule: &str, since: Time) -> Result<Vec<ScheduledResult>> {
        let mut results = Vec::<ScheduledResult>::new();
        for file in self.results.snapshot().await?.files().iter().filter(|file| file.may_hold(Some(since), None)) {
            let rows = self.results.read_rows::<ScheduledResult>(file).await?;
            results.extend(rows.into_iter().filter(|result| result.schedule == schedule && result.ran_at >= since));
        }
        results.sort_by_key(|result| result.due_at);
        Ok(results)
    }
}

fn schedule_marker(schedule: &str) -> String {
    format!("tracelake/schedule/{schedule}")
}
