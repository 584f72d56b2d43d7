//! Chooses the one process that has a duty, and the processes that help it.
//!
//! A folder offers "create if absent" and no other condition, so each holder creates the next numbered note, and the
//! highest number holds the lease until its note expires. A process that would help keeps a note in the same folder, and
//! the holder's note lists those that it has taken on.

mod holder;
mod standby;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracelake_model::Time;

pub use self::holder::Lease;
pub use self::standby::Standby;
use crate::error::Result;
use crate::lake::Lake;

const TERM: Duration = Duration::from_secs(8);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// A quiet lake has little work for a successor, so its leases are renewed less often.
const QUIET_TERM: Duration = Duration::from_secs(30);
const QUIET_RENEWAL_INTERVAL: Duration = Duration::from_secs(20);
/// How often a process that waits for another looks again.
pub const WAITING_INTERVAL: Duration = Duration::from_millis(200);
const HELPER: &str = "helper-";

/// Work that one process is in charge of at a time.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Duty {
    Refresh,
    Schedules,
    Judging,
}

#[derive(Default, Serialize, Deserialize)]
struct Term {
    expires_at: Time,
    /// The names of the helpers' notes, in the order of their places after the holder's.
    #[serde(default)]
    helpers: Vec<String>,
    /// Whether a command took it. Another waits for that one, since two would undo each other's every step.
    #[serde(default)]
    is_seized: bool,
}

/// The notes in a duty's folder.
struct Roll {
    numbers: Vec<i64>,
    helpers: Vec<String>,
}

impl Duty {
    fn folder(self) -> &'static str {
        match self {
            Self::Refresh => "lease",
            Self::Schedules => "lease-schedules",
            Self::Judging => "lease-judging",
        }
    }

    fn note(self, name: impl std::fmt::Display) -> String {
        format!("{}/{name}", self.folder())
    }

    async fn roll(self, lake: &Lake) -> Result<Roll> {
        let notes = lake.notes.sizes_in(self.folder()).await?;
        let names = || notes.iter().filter_map(|(name, _)| name.rsplit('/').next());
        let mut helpers: Vec<String> = names().filter(|name| name.starts_with(HELPER)).map(Into::into).collect();
        helpers.sort();
        Ok(Roll { numbers: names().filter_map(|name| name.parse().ok()).collect(), helpers })
    }

    /// The holder's term, unless it has run out.
    async fn present_term(self, lake: &Lake) -> Result<Option<Term>> {
        let Some(highest) = self.roll(lake).await?.numbers.into_iter().max() else { return Ok(None) };
        // A note that is gone has just been succeeded.
        let succeeded = || Term { expires_at: lake.now().plus(RENEWAL_INTERVAL), ..Term::default() };
        let term = lake.exactly().notes.read(&self.note(highest)).await?.unwrap_or_else(succeeded);
        Ok((term.expires_at > lake.now()).then_some(term))
    }

    pub async fn is_taken(self, lake: &Lake) -> Result<bool> {
        Ok(self.present_term(lake).await?.is_some())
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
