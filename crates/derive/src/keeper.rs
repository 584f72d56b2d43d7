use std::time::Duration;

use tracelake_store::{Cadence, Duty, DutyFlag, Lake, Lease};

use crate::error::Result;
use crate::refresh::Refresher;
use crate::upkeep::{Affected, Expiry, Retention, compact};

const COMPACTION_INTERVAL: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const FIRST_EXPIRY_DELAY: Duration = Duration::from_secs(5);
const LONGEST_EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

/// Refreshes, compacts and expires while this process holds the refresh lease, and stands by while another does. What is
/// due in a round goes by the lake's clock.
pub struct Keeper {
    lake: Lake,
    refresher: Refresher,
    expiry: Expiry,
    expiry_interval: Duration,
    lease: Option<Lease>,
    has_duty: DutyFlag,
    compactions: Cadence,
    sweeps: Cadence,
    expiries: Cadence,
}

impl Keeper {
    /// It sets `has_duty` while it holds the lease.
    pub fn new(refresher: Refresher, retention: Retention, has_duty: DutyFlag) -> Self {
        let now = refresher.lake.now();
        Self {
            lake: refresher.lake.clone(),
            expiry: Expiry::new(&refresher, retention),
            expiry_interval: LONGEST_EXPIRY_INTERVAL.min(retention.shortest().unwrap_or(Duration::MAX) / 4),
            refresher,
            lease: None,
            has_duty,
            compactions: Cadence::after(now, COMPACTION_INTERVAL),
            sweeps: Cadence::after(now, SWEEP_INTERVAL),
            expiries: Cadence::after(now, FIRST_EXPIRY_DELAY),
        }
    }

    /// The last round before a stop leaves no row pending, and starts no expiry.
    pub async fn round(&mut self, is_last: bool) -> Result<()> {
        if !self.lease.as_ref().is_some_and(Lease::is_held) {
            self.lease = Lease::try_acquire(&self.lake, Duty::Refresh).await?;
            self.has_duty.set(self.lease.is_some());
            if self.lease.is_none() {
                return Ok(());
            }
            tracing::info!("this process now refreshes the lake");
        }
        let sweep = is_last || self.sweeps.take_turn(self.lake.now());
        if let Some(refreshed) = self.refresher.refresh(sweep).await?
            && refreshed.tasks > 0
        {
            tracing::debug!(tasks = refreshed.tasks, "refreshed");
        }
        if self.compactions.take_turn(self.lake.now()) {
            compact(&self.lake).await?;
        }
        if !is_last && self.expiries.is_due(self.lake.now()) {
            self.expire().await?;
        }
        Ok(())
    }

    /// Lets another process take over at once.
    pub async fn stand_down(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.has_duty.set(false);
            lease.release().await;
        }
    }

    async fn expire(&mut self) -> Result<()> {
        // This is set first, so that a step which fails does not stop every round.
        self.expiries = Cadence::after(self.lake.now(), self.expiry_interval);
        let settling = self.refresher.task_timeout;
        let mut expired = Affected::default();
        if self.expiry.step(self.refresher.cache(), settling, &mut expired).await? {
            self.expiries = Cadence::after(self.lake.now(), Duration::ZERO);
        }
        for (table, rows) in expired.0 {
            tracing::info!(table, rows, "expired");
        }
        Ok(())
    }
}
