//! The tables of what tracelake itself has said: `alerts` and `verdicts`.

use tracelake_model::{Alert, AlertState, Row, Time, VerdictRecord};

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
        Ok(AlertLedger { alerts, last_id: snapshot.marker(LAST_ID).await?.unwrap_or(0), snapshot })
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
}
