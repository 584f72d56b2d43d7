//! The work that a command asks for once. It may run beside a server, with which it shares the refresh lease.

use std::time::Duration;

use tracelake_store::{Duty, Lake, Lease, Marker, Shards, WAITING_INTERVAL, garbage};

use crate::error::Result;
use crate::refresh::{Refreshed, Refresher, View, lowest};
use crate::upkeep::{Affected, UpkeepSettings, compact, expire, join_share};

#[derive(Debug, Clone, Default)]
pub struct Maintained {
    pub merged_files: u64,
    pub expired: Affected,
    /// Replaced files, orphans and log entries.
    pub deleted_objects: u64,
}

/// Returns once the files of `tasks` and `calls` reflect every fact stored so far. If another process holds the lease,
/// that one does the work, and this returns `None`.
pub async fn catch_up(refresher: &mut Refresher, upkeep: &UpkeepSettings) -> Result<Option<Refreshed>> {
    let lake = refresher.lake.clone();
    let mut request = None;
    loop {
        if let Some(lease) = Lease::try_acquire(&lake, Duty::Refresh).await? {
            match work_under(lease, refresher, upkeep).await? {
                None => continue,
                refreshed => return Ok(refreshed),
            }
        }
        match request {
            // A killed holder's lease runs on for a while, but only a live one takes up a request.
            None => request = Some(lake.spans.stamp(Marker::SweepRequest).await?),
            Some(version) if has_answered(&lake, version).await? => return Ok(None),
            Some(_) => {}
        }
        tokio::time::sleep(WAITING_INTERVAL).await;
    }
}

async fn has_answered(lake: &Lake, request: i64) -> Result<bool> {
    let view = View::read(lake).await?;
    Ok(lowest(&view.tasks, Marker::SpansCursor, Shards::ALL) >= request && !view.has_lost_facts())
}

/// Derives both tables anew from the facts, taking the lease from its holder meanwhile. It goes on with one that
/// was interrupted.
pub async fn rebuild(refresher: &mut Refresher, upkeep: &UpkeepSettings) -> Result<Refreshed> {
    let lake = refresher.lake.clone();
    refresher.ask_for_rebuild();
    loop {
        let lease = Lease::seize(&lake, Duty::Refresh).await?;
        if let Some(refreshed) = work_under(lease, refresher, upkeep).await? {
            return Ok(refreshed);
        }
        tokio::time::sleep(WAITING_INTERVAL).await;
    }
}

/// Does all the upkeep that is due. A server stands by meanwhile, and goes on storing records.
pub async fn maintain(refresher: &mut Refresher, upkeep: &UpkeepSettings) -> Result<Maintained> {
    let lake = refresher.lake.clone();
    let mut lease = Lease::seize(&lake, Duty::Refresh).await?;
    let maintained = async {
        while refresher.refresh(true).await?.is_none() {
            lease.regain(&lake).await?;
        }
        let mut expired = Affected::default();
        while expire(refresher, &upkeep.retention, Duration::ZERO, &mut expired).await? {
            lease.regain(&lake).await?;
        }
        let mut merged_files = compact(&lake).await?;
        while let joined @ 1.. = join_share(&lake, Shards::ALL, &refresher.settings).await? {
            merged_files += joined;
        }
        Result::Ok(Maintained { merged_files, expired, deleted_objects: 0 })
    };
    let maintained = maintained.await;
    lease.release().await;
    let maintained = maintained?;
    garbage::write_checkpoints(&lake).await?;
    Ok(Maintained { deleted_objects: garbage::delete_all_due(&lake, upkeep.grace).await?, ..maintained })
}

/// Gives `None` if the lease was lost before the work was done.
async fn work_under(lease: Lease, refresher: &mut Refresher, upkeep: &UpkeepSettings) -> Result<Option<Refreshed>> {
    let mut refreshed = Ok(None);
    while lease.is_held() && matches!(refreshed, Ok(None)) {
        refreshed = refresher.refresh(true).await;
        // If this fails, the next renewal tells whether the lease has been taken.
        if matches!(refreshed, Ok(None)) {
            let _ = lease.renew().await;
        }
    }
    if matches!(refreshed, Ok(Some(_))) {
        let compacted = compact(&refresher.lake).await;
        let tidied = garbage::tidy(&refresher.lake, upkeep.grace).await;
        if let Err(error) = compacted.and(tidied) {
            tracing::warn!(%error, "cannot compact the lake");
        }
    }
    lease.release().await;
    refreshed
}
