//! The tables of what there is to tell: `alerts` and `results`.

use futures::TryStreamExt;
use tracelake_model::{Alert, AlertState, Row, ScheduledResult, Time};
use tracelake_store::{Change, Commit, Lake, Marker, Result, Snapshot, Table};

/// Some alerts, and the version of the table that they were read at.
pub struct AlertLedger {
    /// They are in the order of their ids.
    pub alerts: Vec<Alert>,
    pub last_id: i64,
    table: Table,
    snapshot: Snapshot,
}

impl AlertLedger {
    pub async fn firing(lake: &Lake) -> Result<Self> {
        Self::read(lake, Time(i64::MAX)).await
    }

    /// The alerts that are firing, and those that resolved at or after `resolved_since`.
    pub async fn read(lake: &Lake, resolved_since: Time) -> Result<Self> {
        let table = lake.alerts.clone();
        let snapshot = table.snapshot().await?;
        let mut alerts = Vec::<Alert>::new();
        for file in snapshot.files().iter().filter(|file| file.may_hold(Some(resolved_since), None)) {
            // Couriers look every second.
            let mut batches = table.recall_and_keep(file, table.schema(), None).await?;
            while let Some(batch) = batches.try_next().await? {
                alerts.extend(Alert::from_batch(&batch)?);
            }
        }
        alerts.retain(|alert| alert.resolved_at.is_none_or(|time| time >= resolved_since));
        alerts.sort_by_key(|alert| alert.id);
        Ok(Self { alerts, last_id: snapshot.marker(&Marker::LastAlert).unwrap_or(0), table, snapshot })
    }

    pub async fn find(lake: &Lake, id: i64) -> Result<Option<Alert>> {
        Ok(Self::read(lake, Time(i64::MIN)).await?.alerts.into_iter().find(|alert| alert.id == id))
    }

    /// `alerts` is every alert that now fires, and those of the ledger that have just resolved. The commit is lost if
    /// another process has written since the ledger was read, so an alert cannot fire twice.
    pub async fn write(&self, alerts: Vec<Alert>) -> Result<Commit> {
        let last_id = alerts.iter().map(|alert| alert.id).fold(self.last_id, i64::max);
        let removed = self.snapshot.files().iter().filter(|file| file.holds_running).cloned().collect();
        let mut change = Change { removed, markers: vec![(Marker::LastAlert, last_id)], ..Change::default() };
        let (firing, resolved): (Vec<_>, Vec<_>) =
            alerts.into_iter().partition(|alert| alert.state == AlertState::Firing);
        for (rows, are_firing) in [(firing, true), (resolved, false)] {
            if !rows.is_empty() {
                let mut file = self.table.write_file(vec![Alert::to_batch(&rows)]).await?;
                file.holds_running = are_firing;
                change.added.push(file);
            }
        }
        self.table.commit_after(&self.snapshot, &change).await
    }
}

/// The stored runs of one schedule.
pub struct ScheduleLog {
    table: Table,
    schedule: String,
}

impl ScheduleLog {
    pub fn new(lake: &Lake, schedule: &str) -> Self {
        Self { table: lake.results.clone(), schedule: schedule.into() }
    }

    /// The time up to which its runs are done. A schedule that is new to the lake starts from `now`.
    pub async fn position(&self, now: Time) -> Result<Time> {
        loop {
            if let Some(position) = self.table.snapshot().await?.marker(&self.marker()) {
                return Ok(Time(position));
            }
            let start = Change { markers: vec![(self.marker(), now.0)], ..Change::default() };
            // If another process was first, its start counts.
            let _ = self.table.commit_if(&start, &[(self.marker(), None)]).await?;
        }
    }

    /// The commit is lost if the schedule is no longer at `position`, so no run is stored twice.
    pub async fn store(&self, result: ScheduledResult, position: Time) -> Result<Commit> {
        let markers = vec![(self.marker(), result.due_at.0)];
        let added = vec![self.table.write_file(vec![ScheduledResult::to_batch(&[result])]).await?];
        self.table
            .commit_if(&Change { added, markers, ..Change::default() }, &[(self.marker(), Some(position.0))])
            .await
    }

    /// The runs that ran at or after `since`, in the order that they were due.
    pub async fn read(&self, since: Time) -> Result<Vec<ScheduledResult>> {
        let mut results = Vec::<ScheduledResult>::new();
        for file in self.table.snapshot().await?.files().iter().filter(|file| file.may_hold(Some(since), None)) {
            let rows = self.table.read_rows::<ScheduledResult>(file).await?;
            results
                .extend(rows.into_iter().filter(|result| result.schedule == self.schedule && result.ran_at >= since));
        }
        results.sort_by_key(|result| result.due_at);
        Ok(results)
    }

    fn marker(&self) -> Marker {
        Marker::Schedule(self.schedule.clone())
    }
}
