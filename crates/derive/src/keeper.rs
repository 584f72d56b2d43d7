use std::time::Duration;

use tracelake_store::{Cadence, Duty, DutyFlag, Lake, Lease, Shards, Standby};

use crate::error::Result;
use crate::refresh::{Goal, Refresher, Step};
use crate::upkeep::{Affected, Retention, compact_share, expire, join_share};

const COMPACTION_INTERVAL: Duration = Duration::from_secs(2);
const JOIN_INTERVAL: Duration = Duration::from_secs(5);
const JOIN_RETRY_DELAY: Duration = Duration::from_secs(3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const FIRST_EXPIRY_DELAY: Duration = Duration::from_secs(5);
const LONGEST_EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

/// Refreshes and compacts this process's shards. The one that holds the refresh lease divides the shards among all the
/// keepers, and takes them back for a renewal or an expiry. What is due in a round goes by the lake's clock.
pub struct Keeper {
    lake: Lake,
    refresher: Refresher,
    retention: Retention,
    lease: Option<Lease>,
    standby: Standby,
    has_duty: DutyFlag,
    needs_all_shards: bool,
    compactions: Cadence,
    joins: Cadence,
    sweeps: Cadence,
    expiries: Cadence,
}

impl Keeper {
    /// It sets `has_duty` while it holds the lease.
    pub fn new(refresher: Refresher, retention: Retention, has_duty: DutyFlag) -> Self {
        let lake = refresher.lake.clone();
        let now = lake.now();
        lake.keep_what_is_written();
        Self {
            standby: Standby::new(&lake, Duty::Refresh),
            lake,
            refresher,
            retention,
            lease: None,
            has_duty,
            needs_all_shards: false,
            compactions: Cadence::after(now, COMPACTION_INTERVAL),
            joins: Cadence::after(now, JOIN_INTERVAL),
            sweeps: Cadence::after(now, SWEEP_INTERVAL),
            expiries: Cadence::after(now, FIRST_EXPIRY_DELAY),
        }
    }

    /// Those that it is to derive at the moment.
    pub fn shards(&self) -> Shards {
        self.lease.as_ref().map_or(self.standby.shards(), Lease::shards)
    }

    /// Gives true if more work waits. The last round before a stop leaves no row pending, and starts no expiry.
    pub async fn round(&mut self, is_last: bool) -> Result<bool> {
        self.attend_to_lease().await?;
        let now = self.lake.now();
        let must_expire = self.retention.shortest().is_some() && self.expiries.is_due(now) && !is_last;
        if let Some(lease) = &self.lease {
            lease.take_helpers(!self.needs_all_shards && !must_expire).await?;
        }
        let shards = self.shards();
        self.refresher.take_shards(shards);
        if shards == Shards::NONE {
            return Ok(false);
        }

        let is_sweep_due = self.sweeps.take_turn(now);
        let goal = if is_last {
            Goal::Settle
        } else if is_sweep_due {
            Goal::Sweep
        } else {
            Goal::Refresh
        };
        let has_more = match self.refresher.step(goal).await? {
            Step::Taken { tasks, has_more } => {
                if tasks > 0 {
                    tracing::debug!(tasks, "refreshed");
                }
                self.needs_all_shards &= has_more && !self.refresher.is_catching_up();
                has_more
            }
            Step::NeedsAllShards => {
                self.needs_all_shards = true;
                return Ok(self.lease.is_some());
            }
            Step::Ousted | Step::Lost => {
                // Claiming the shards back unasked would get in the way of whoever has been given them.
                self.standby.look_again();
                if let Some(lease) = &self.lease {
                    lease.renew().await?;
                }
                return Ok(false);
            }
        };
        if self.compactions.take_turn(self.lake.now()) {
            compact_share(&self.lake.at_leisure(), shards).await?;
        }
        if !has_more && !is_last && self.joins.is_due(self.lake.now()) {
            self.join(shards).await;
        }
        // The helpers stay out until the expiry is done, and one process may never catch up alone.
        let has_backlog = has_more && !self.refresher.is_catching_up();
        if must_expire && !has_backlog && self.lease.is_some() && shards == Shards::ALL {
            self.expire().await?;
        }
        Ok(has_more)
    }

    /// Lets another process take over at once.
    pub async fn stand_down(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.has_duty.set(false);
            lease.release().await;
        }
        // If this fails, the offer runs out by itself.
        let _ = self.standby.withdraw().await;
    }

    async fn attend_to_lease(&mut self) -> Result<()> {
        if self.lease.as_ref().is_some_and(Lease::is_held) {
            return Ok(());
        }
        self.lease = None;
        self.has_duty.set(false);
        // A standby learns in this way that the lake has woken.
        self.lake.at_leisure().spans.snapshot().await?;
        // Under other rules than the lake's it would be given shards, and derive nothing.
        self.needs_all_shards = self.needs_all_shards && self.refresher.needs_renewal().await?;
        self.standby.offer_help(!self.needs_all_shards).await?;
        self.lease = self.standby.try_acquire().await?;
        if self.lease.is_some() {
            self.has_duty.set(true);
            tracing::info!("this process now leads the refresh");
        }
        Ok(())
    }

    /// One old file that is damaged must not stop the refresh.
    async fn join(&mut self, shards: Shards) {
        let joined = join_share(&self.lake.at_leisure(), shards, &self.refresher.settings).await;
        if let Err(error) = &joined {
            tracing::warn!(%error, "cannot join old files; `tracelake verify` shows whether one is damaged");
        }
        self.joins = Cadence::after(self.lake.now(), if joined.is_ok() { JOIN_INTERVAL } else { JOIN_RETRY_DELAY });
    }

    async fn expire(&mut self) -> Result<()> {
        // This is set first, so that a step which fails does not stop every round.
        let interval = LONGEST_EXPIRY_INTERVAL.min(self.retention.shortest().unwrap_or(Duration::MAX) / 4);
        self.expiries = Cadence::after(self.lake.now(), interval);
        let settling = self.refresher.task_timeout;
        let mut expired = Affected::default();
        if expire(&mut self.refresher, &self.retention, settling, &mut expired).await? {
            self.expiries = Cadence::after(self.lake.now(), Duration::ZERO);
        }
        for (table, rows) in expired.0 {
            tracing::info!(table, rows, "expired");
        }
        Ok(())
    }
}
