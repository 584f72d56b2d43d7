//! Keeps `tasks` and `calls` equal to what the facts give.
//!
//! A refresher holds nothing but caches of immutable files. Each round reads what it needs from the lake and commits
//! against the snapshots that it read, so a crash, a restart or a second refresher can only cause repeated work.

mod cache;
mod derive;
mod excerpt;
mod gather;
mod kept;
mod portion;
mod revision;
mod round;
mod running;
mod scores;
mod sealed;
mod view;

use std::sync::Arc;
use std::time::Duration;

use tracelake_assemble::Rules;
use tracelake_store::Lake;

pub use self::cache::FileCache;
pub(crate) use self::cache::{TraceKey, TraceSet, Traced};
use self::derive::Assemblers;
pub(crate) use self::derive::{Derived, Facts};
pub(crate) use self::revision::fold_pending;
pub(crate) use self::sealed::sealed_marker;
pub(crate) use self::view::View;
use crate::error::Result;

/// Left by a process that waits for the lease holder to fold the pending rows in.
pub(crate) const SWEEP_REQUEST: &str = "sweep-requested";

#[derive(Debug, Clone)]
pub struct RefreshSettings {
    /// In a lake too large to index whole, how far behind the newest data a trace is still looked for.
    pub revision_window: Duration,
    /// The memory for knowing which files hold which traces.
    pub index_bytes: usize,
    /// Revisions to rows in a larger file wait for a sweep.
    pub most_rows_rewritten_at_once: u64,
    /// A longer backlog of spans or scores is taken in several rounds.
    pub most_rows_in_a_round: u64,
    /// Of a larger file, only the spans of running tasks are kept in memory between rounds.
    pub most_rows_of_a_cached_file: u64,
    /// Spans of incomplete traces in memory, at up to a kilobyte each.
    pub most_spans_held: usize,
    /// A trace with more is sealed with this many.
    pub most_spans_in_a_trace: usize,
    /// A round fails rather than keep more tasks running.
    pub most_running: usize,
}

impl Default for RefreshSettings {
    fn default() -> Self {
        Self {
            revision_window: Duration::from_secs(14 * 24 * 3600),
            index_bytes: 256 << 20,
            most_rows_rewritten_at_once: 8192,
            most_rows_in_a_round: 4_000_000,
            most_rows_of_a_cached_file: 32 * 1024,
            most_spans_held: 300_000,
            most_spans_in_a_trace: 100_000,
            most_running: 500_000,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Refreshed {
    /// Task rows that were added or replaced.
    pub tasks: u64,
    pub was_rebuilt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Refresh,
    Sweep,
    Rebuild,
}

/// Its methods compute on the calling thread, so give a long-running one a thread of its own.
pub struct Refresher {
    pub(crate) lake: Lake,
    pub(crate) fingerprint: i64,
    pub(crate) task_timeout: Duration,
    pub(crate) settings: RefreshSettings,
    pub(crate) cache: FileCache,
    assemblers: Arc<Assemblers>,
}

impl Refresher {
    pub fn new(lake: &Lake, rules: Rules, settings: RefreshSettings) -> Self {
        Self {
            lake: lake.clone(),
            fingerprint: rules.fingerprint(),
            task_timeout: rules.task_timeout,
            cache: FileCache::new(&settings),
            assemblers: Arc::new(Assemblers::new(rules)),
            settings,
        }
    }

    /// Takes in every fact stored so far, for the lease holder. `None` if another process committed first.
    pub async fn refresh(&mut self, sweep: bool) -> Result<Option<Refreshed>> {
        let is_requested = self.lake.notes.read::<()>(SWEEP_REQUEST).await?.is_some();
        if is_requested {
            self.lake.notes.delete(SWEEP_REQUEST).await?;
        }
        self.rounds(if sweep || is_requested { Goal::Sweep } else { Goal::Refresh }).await
    }

    /// What it remembers of the lake's files, for upkeep that looks into the same ones.
    pub fn cache(&mut self) -> &mut FileCache {
        &mut self.cache
    }
}
