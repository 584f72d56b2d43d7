//! Chooses the one process that has a duty.
//!
//! A folder offers "create if absent" and no other condition, so each holder creates the next numbered note, and the
//! highest number holds the lease until its note expires.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracelake_model::Time;

use crate::error::Result;
use crate::lake::Lake;

const TERM: Duration = Duration::from_secs(8);
/// How often a process that waits for another looks again.
pub const WAITING_INTERVAL: Duration = Duration::from_millis(200);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// Work that one process does at a time.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Duty {
    Refresh,
    Schedules,
    Judging,
}

impl Duty {
    fn folder(self) -> &'static str {
        match self {
            Self::Refresh => "lease",
            Self::Schedules => "lease-schedules",
            Self::Judging => "lease-judging",
        }
    }

    fn note(self, number: i64) -> String {
        format!("{}/{number}", self.folder())
    }

    async fn numbers(self, lake: &Lake) -> Result<Vec<i64>> {
        lake.notes.numbers_in(self.folder()).await
    }

    async fn is_highest(self, lake: &Lake, number: i64) -> Result<bool> {
        Ok(self.numbers(lake).await?.into_iter().all(|other| other <= number))
    }

    pub async fn is_taken(self, lake: &Lake) -> Result<bool> {
        let Some(highest) = self.numbers(lake).await?.into_iter().max() else { return Ok(false) };
        // A note that is gone has just been succeeded.
        Ok(lake.notes.read::<Term>(&self.note(highest)).await?.is_none_or(|term| term.expires_at > lake.now()))
    }
}

/// Tells the parts of a process whether it has a duty at the moment. Clones share their state.
#[derive(Debug, Clone, Default)]
pub struct DutyFlag(Arc<AtomicBool>);

impl DutyFlag {
    pub fn set(&self, has_duty: bool) {
        self.0.store(has_duty, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Serialize, Deserialize)]
struct Term {
    expires_at: Time,
}

/// Renews itself until it is released or dropped.
pub struct Lease {
    duty: Duty,
    is_held: DutyFlag,
    stop: oneshot::Sender<()>,
    renewer: JoinHandle<()>,
}

impl Lease {
    /// `None` while another process holds it.
    pub async fn try_acquire(lake: &Lake, duty: Duty) -> Result<Option<Self>> {
        if duty.is_taken(lake).await? { Ok(None) } else { Self::try_seize(lake, duty).await }
    }

    /// Takes the lease from its holder, if there is one. `None` if another process did so at the same moment.
    async fn try_seize(lake: &Lake, duty: Duty) -> Result<Option<Self>> {
        let earlier = duty.numbers(lake).await?;
        let number = earlier.iter().max().map_or(1, |highest| highest + 1);
        if !lake.notes.create(&duty.note(number), &Term { expires_at: lake.now().plus(TERM) }).await?
            || !duty.is_highest(lake, number).await?
        {
            return Ok(None);
        }
        for number in earlier {
            lake.notes.delete(&duty.note(number)).await?;
        }
        let is_held = DutyFlag::default();
        is_held.set(true);
        let (stop, stopped) = oneshot::channel();
        let renewer = tokio::spawn(keep(lake.clone(), duty, number, is_held.clone(), stopped));
        Ok(Some(Self { duty, is_held, stop, renewer }))
    }

    /// Waits until it has taken the lease from its holder.
    pub async fn seize(lake: &Lake, duty: Duty) -> Result<Self> {
        loop {
            if let Some(lease) = Self::try_seize(lake, duty).await? {
                return Ok(lease);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    /// Takes it back if another process has seized it, since a busy holder would otherwise win every commit.
    pub async fn regain(&mut self, lake: &Lake) -> Result<()> {
        if !self.is_held() {
            *self = Self::seize(lake, self.duty).await?;
        }
        Ok(())
    }

    pub fn is_held(&self) -> bool {
        self.is_held.is_set()
    }

    /// Lets the next process take over at once.
    pub async fn release(self) {
        drop(self.stop);
        let _ = self.renewer.await;
    }
}

async fn keep(lake: Lake, duty: Duty, number: i64, is_held: DutyFlag, mut stopped: oneshot::Receiver<()>) {
    loop {
        let is_last = tokio::time::timeout(RENEWAL_INTERVAL, &mut stopped).await.is_ok();
        let renewal = async {
            let term = Term { expires_at: if is_last { Time(0) } else { lake.now().plus(TERM) } };
            let is_ours = duty.is_highest(&lake, number).await?;
            if is_ours {
                lake.notes.write(&duty.note(number), &term).await?;
            }
            Result::Ok(is_ours)
        };
        match renewal.await {
            Ok(true) if !is_last => {}
            Err(error) if !is_last => tracing::warn!(%error, ?duty, "cannot renew a lease"),
            _ => return is_held.set(false),
        }
    }
}
