//! Refreshes and maintains the lake while this process holds the lease, and stands by while another does.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracelake_lake::{Affected, Duty, LakeError, Lease, Refresher};

use crate::shared::Shared;

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(5);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub(crate) struct Keeper {
    shared: Arc<Shared>,
    refresher: Refresher,
    lease: Option<Lease>,
    last_compaction: Instant,
    last_sweep: Instant,
    next_expiry: Instant,
}

fn is_due(last: &mut Instant, interval: Duration) -> bool {
    let is_due = last.elapsed() >= interval;
    if is_due {
        *last = Instant::now();
    }
    is_due
}

impl Keeper {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let (service, now) = (&shared.service, Instant::now());
        let refresher = Refresher::new(&service.lake, service.rules.clone(), service.refresh.clone());
        Self { shared, refresher, lease: None, last_compaction: now, last_sweep: now, next_expiry: now + TIDY_INTERVAL }
    }

    pub(crate) async fn run(mut self, stop: CancellationToken) {
        loop {
            let (is_last, next) = (stop.is_cancelled(), tokio::time::Instant::now() + REFRESH_INTERVAL);
            let problem = self.round(is_last).await.err().map(|error| error.to_string());
            if std::mem::replace(&mut *self.shared.refresh_problem.lock(), problem.clone()) != problem {
                match &problem {
                    Some(error) => tracing::error!(error, "cannot refresh tasks; trying again"),
                    None => tracing::info!("tasks are being refreshed again"),
                }
            }
            if is_last {
                break;
            }
            if problem.is_some() {
                // Another process may fare better, and must not wait on this one.
                futures::future::OptionFuture::from(self.lease.take().map(Lease::release)).await;
                stop.run_until_cancelled(tokio::time::sleep(RETRY_DELAY)).await;
            }
            stop.run_until_cancelled(tokio::time::sleep_until(next)).await;
        }
        if let Some(lease) = self.lease {
            lease.release().await;
        }
    }

    async fn round(&mut self, is_last: bool) -> Result<(), LakeError> {
        let lake = &self.shared.service.lake;
        if !self.lease.as_ref().is_some_and(Lease::is_held) {
            self.lease = Lease::try_acquire(lake, Duty::Refresh).await?;
            self.shared.holds_refresh.store(self.lease.is_some(), Ordering::Relaxed);
            if self.lease.is_none() {
                return Ok(());
            }
            tracing::info!("this process now refreshes the lake");
        }
        if let Some(refreshed) = self.refresher.refresh(is_last || is_due(&mut self.last_sweep, SWEEP_INTERVAL)).await?
            && refreshed.tasks > 0
        {
            tracing::debug!(tasks = refreshed.tasks, "refreshed");
        }
        if is_due(&mut self.last_compaction, COMPACTION_INTERVAL) {
            lake.compact().await?;
        }
        if !is_last && self.next_expiry <= Instant::now() {
            self.expire().await?;
        }
        Ok(())
    }

    async fn expire(&mut self) -> Result<(), LakeError> {
        let (service, mut expired) = (&self.shared.service, Affected::default());
        let period = service.refresh.retention.shortest().unwrap_or(Duration::MAX);
        // Set first, so that a step which fails does not stop every round.
        self.next_expiry = Instant::now() + LONGEST_EXPIRY_INTERVAL.min(period / 4);
        if self.refresher.expire(service.rules.task_timeout, &mut expired).await? {
            self.next_expiry = Instant::now();
        }
        for (table, rows) in expired.0 {
            tracing::info!(table, rows, "expired");
        }
        Ok(())
    }
}

/// The upkeep that no refresh need wait for.
pub(crate) async fn tidy(shared: Arc<Shared>) {
    let service = &shared.service;
    loop {
        tokio::time::sleep(TIDY_INTERVAL).await;
        if shared.refreshes()
            && let Err(error) = service.lake.tidy(service.refresh.grace).await
        {
            shared.upkeep_failures.inc();
            tracing::warn!(%error, "cannot write checkpoints or delete old files; trying again");
        }
    }
}
