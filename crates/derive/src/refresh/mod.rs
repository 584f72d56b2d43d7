//! Keeps `tasks` and `calls` equal to what the facts give.
//!
//! Apart from the timeouts that it learns, a refresher holds nothing but caches of immutable files.
//! Each round reads what it needs from the lake and commits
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
mod silences;
mod view;

use std::sync::Arc;
use std::time::Duration;

use tracelake_assemble::{Rules, USUAL_TIMEOUT};
use tracelake_store::Lake;

pub use self::cache::FileCache;
pub(crate) use self::cache::{TraceKey, TraceSet, Traced};
use self::derive::Assemblers;
pub(crate) use self::derive::{Derived, Facts};
pub(crate) use self::revision::fold_pending;
pub(crate) use self::sealed::sealed_marker;
pub use self::silences::learned_timeouts;
use self::silences::{Observed, Silences};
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
    /// For a lake whose rules are not known: new traces are taken in, and closed tasks are left as they are.
    pub keeps_stored_rows: bool,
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
            keeps_stored_rows: false,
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
    /// `None` until they have been read from the lake.
    silences: Option<Silences>,
    /// What the latest round's closed tasks showed.
    observed: Observed,
    /// The traces that were closed by a timeout which has grown since.
    reopened: TraceSet,
}

impl Refresher {
    pub fn new(lake: &Lake, rules: Rules, settings: RefreshSettings) -> Self {
        Self {
            lake: lake.clone(),
            fingerprint: rules.fingerprint(),
            task_timeout: rules.timeouts.shortest_default(),
            silences: None,
            observed: Observed::default(),
            reopened: TraceSet::default(),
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

    /// Takes in what the latest round showed of silences, and saves it if that changes a timeout or `must_save` says so.
    async fn learn_timeouts(&mut self, must_save: bool) -> Result<()> {
        let Observed { silences: newer, lately_abandoned } = std::mem::take(&mut self.observed);
        if self.assemblers.rules.timeouts.overall.is_some() || (self.silences.is_some() && newer.is_empty()) {
            return Ok(());
        }
        let silences = match &mut self.silences {
            Some(silences) => silences,
            unread => unread.insert(Silences::read(&self.lake).await?),
        };
        let has_news = !newer.is_empty();
        silences.add(newer);
        let learned = Arc::new(silences.timeouts());
        let before = std::mem::replace(&mut *self.assemblers.learned.lock(), learned.clone());
        if learned.iter().any(|(name, timeout)| timeout > before.get(name).unwrap_or(&USUAL_TIMEOUT)) {
            self.reopened.extend(lately_abandoned);
        }
        if has_news && (must_save || learned != before) {
            silences.write(&self.lake).await?;
        }
        Ok(())
    }

    /// What it remembers of the lake's files, for upkeep that looks into the same ones.
    pub fn cache(&mut self) -> &mut FileCache {
        &mut self.cache
    }
}
