//! The work that a command asks for once. It may run beside a server, with which it shares the refresh lease.

use std::time::Duration;

use tracelake_store::{Duty, Lake, Lease, WAITING_INTERVAL, garbage};

use crate::error::Result;
use crate::refresh::{Goal, Refreshed, Refresher, SWEEP_REQUEST, View};
use crate::upkeep::{Affected, Expiry, UpkeepSettings, compact};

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
    let spans = lake.spans.snapshot().await?;
    let scores = lake.scores.snapshot().await?;
    loop {
        if let Some(lease) = Lease::try_acquire(&lake, Duty::Refresh).await? {
            match work_under(lease, refresher, Goal::Sweep, upkeep).await? {
                None => continue,
                refreshed => return Ok(refreshed),
            }
        }
        let view = View { spans: spans.clone(), scores: scores.clone(), ..View::read(&lake).await? };
        let (new_spans, new_scores) = view.unread_files();
        if view.has_pending() {
            lake.notes.write(SWEEP_REQUEST, &()).await?;
        } else if new_spans.is_empty()
            && new_scores.is_empty()
            && !view.has_lost_facts()
            && holder_is_alive(&lake).await?
        {
            return Ok(None);
        }
        tokio::time::sleep(WAITING_INTERVAL).await;
    }
}

/// Derives both tables anew from the facts, taking the lease from its holder meanwhile.
pub async fn rebuild(refresher: &mut Refresher, upkeep: &UpkeepSettings) -> Result<Refreshed> {
    let lake = refresher.lake.clone();
    loop {
        let lease = Lease::seize(&lake, Duty::Refresh).await?;
        if let Some(refreshed) = work_under(lease, refresher, Goal::Rebuild, upkeep).await? {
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
        while refresher.rounds(Goal::Sweep).await?.is_none() {
            lease.regain(&lake).await?;
        }
        let expiry = Expiry::new(refresher, upkeep.retention);
        let mut expired = Affected::default();
        while expiry.step(refresher.cache(), Duration::ZERO, &mut expired).await? {
            lease.regain(&lake).await?;
        }
        Result::Ok(Maintained { merged_files: compact(&lake).await?, expired, deleted_objects: 0 })
    };
    let maintained = maintained.await;
    lease.release().await;
    let maintained = maintained?;
    garbage::write_checkpoints(&lake).await?;
    Ok(Maintained { deleted_objects: garbage::delete_all_due(&lake, upkeep.grace).await?, ..maintained })
}

/// A killed holder's lease runs on for a while, and it would time no task out. A live one takes up a request.
async fn holder_is_alive(lake: &Lake) -> Result<bool> {
    lake.notes.write(SWEEP_REQUEST, &()).await?;
    while Duty::Refresh.is_taken(lake).await? {
        if lake.notes.read::<()>(SWEEP_REQUEST).await?.is_none() {
            return Ok(true);
        }
        tokio::time::sleep(WAITING_INTERVAL).await;
    }
    Ok(false)
}

/// Gives `None` if the lease was lost before the work was done.
async fn work_under(
    lease: Lease,
    refresher: &mut Refresher,
    goal: Goal,
    upkeep: &UpkeepSettings,
) -> Result<Option<Refreshed>> {
    let mut refreshed = Ok(None);
    while lease.is_held() && matches!(refreshed, Ok(None)) {
        refreshed = refresher.rounds(goal).await;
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
