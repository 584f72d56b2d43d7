//! Keeps `tasks` and `calls` equal to what the facts give.
//!
//! A refresher holds nothing but caches of immutable files. Each round reads what it needs from the lake and commits
//! against the snapshots that it read, so a crash, a restart or a second refresher can only cause repeated work.

mod cache;
mod derive;
mod excerpt;
mod gather;
mod pending;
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
use tracelake_model::Time;

use self::cache::FileCache;
pub(crate) use self::cache::{TraceKey, TraceSet, Traced};
use self::derive::Assemblers;
pub(crate) use self::derive::{Derived, Facts};
pub(crate) use self::pending::has_pending;
pub(crate) use self::view::View;
use crate::error::Result;
use crate::lease::{Duty, WAITING_INTERVAL};
use crate::{Lake, LakeError, Lease, Retention};

pub(crate) const SPANS_CURSOR: &str = "tracelake/cursor/spans";
pub(crate) const SCORES_CURSOR: &str = "tracelake/cursor/scores";
const RULES_MARKER: &str = "tracelake/rules";
/// Left by a process that waits for the lease holder to fold the pending rows in.
const SWEEP_REQUEST: &str = "sweep-requested";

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
    /// How long replaced files and log entries stay.
    pub grace: Duration,
    pub retention: Retention,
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
            grace: Duration::from_secs(3600),
            retention: Retention::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Refreshed {
    /// Task rows that were added or replaced.
    pub tasks: u64,
    pub was_rebuilt: bool,
}

/// How `tasks` and `calls` stand to the facts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Freshness {
    /// When the oldest facts that they do not yet reflect were committed.
    pub unread_since: Option<Time>,
    /// Whether they were derived under the rules that were asked about.
    pub follows_rules: bool,
    /// Whether a process is keeping them up to date.
    pub is_attended: bool,
    /// The time up to which everything that was sent has been stored.
    pub watermark: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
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
        let (fingerprint, task_timeout) = (rules.fingerprint(), rules.task_timeout);
        let (assemblers, cache) = (Arc::new(Assemblers::new(rules)), FileCache::new(&settings));
        Self { lake: lake.clone(), fingerprint, task_timeout, assemblers, settings, cache }
    }

    /// Takes in every fact stored so far, for the lease holder. `None` if another process committed first.
    pub async fn refresh(&mut self, sweep: bool) -> Result<Option<Refreshed>> {
        let is_requested = self.lake.read_note::<()>(SWEEP_REQUEST).await?.is_some();
        if is_requested {
            self.lake.delete_note(SWEEP_REQUEST).await?;
        }
        self.rounds(if sweep || is_requested { Goal::Sweep } else { Goal::Refresh }).await
    }

    /// Returns once the files of `tasks` and `calls` reflect every fact stored so far. If another process holds the
    /// lease, that one does the work, under its own rules, and this returns `None`.
    pub async fn catch_up(&mut self) -> Result<Option<Refreshed>> {
        let (spans, scores) = (self.lake.spans.snapshot().await?, self.lake.scores.snapshot().await?);
        loop {
            if let Some(lease) = Lease::try_acquire(&self.lake, Duty::Refresh).await? {
                match self.work_under(lease, Goal::Sweep).await? {
                    None => continue,
                    refreshed => return Ok(refreshed),
                }
            }
            let view = View { spans: spans.clone(), scores: scores.clone(), ..View::read(&self.lake).await? };
            let (new_spans, new_scores) = view.unread_files();
            if view.has_pending() {
                self.lake.write_note(SWEEP_REQUEST, &()).await?;
            } else if new_spans.is_empty() && new_scores.is_empty() && self.holder_is_alive().await? {
                return Ok(None);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    /// A killed holder's lease runs on for a while, and it would time no task out. A live one takes up a request.
    async fn holder_is_alive(&self) -> Result<bool> {
        self.lake.write_note(SWEEP_REQUEST, &()).await?;
        while Duty::Refresh.is_taken(&self.lake).await? {
            if self.lake.read_note::<()>(SWEEP_REQUEST).await?.is_none() {
                return Ok(true);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
        Ok(false)
    }

    /// Derives both tables anew from the facts, taking the lease from its holder meanwhile.
    pub async fn rebuild(&mut self) -> Result<Refreshed> {
        if !View::read(&self.lake).await?.follows(self.fingerprint) && self.holder_is_alive().await? {
            return Err(LakeError::RulesInUse);
        }
        loop {
            if let Some(refreshed) = self.work_under(Lease::seize(&self.lake).await?, Goal::Rebuild).await? {
                return Ok(refreshed);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    /// False, with nothing done, if the stored rows follow other rules.
    pub(crate) async fn sweep_under_stored_rules(&mut self, lease: &mut Lease) -> Result<bool> {
        while View::read(&self.lake).await?.follows(self.fingerprint) {
            if self.rounds(Goal::Sweep).await?.is_some() {
                return Ok(true);
            }
            lease.regain(&self.lake).await?;
        }
        Ok(false)
    }

    async fn work_under(&mut self, lease: Lease, goal: Goal) -> Result<Option<Refreshed>> {
        let mut refreshed = Ok(None);
        while lease.is_held() && matches!(refreshed, Ok(None)) {
            refreshed = self.rounds(goal).await;
        }
        if matches!(refreshed, Ok(Some(_)))
            && let Err(error) = async { self.lake.compact().await.and(self.lake.tidy(self.settings.grace).await) }.await
        {
            tracing::warn!(%error, "cannot compact the lake");
        }
        lease.release().await;
        refreshed
    }
}

impl Freshness {
    /// The time up to which `tasks` reflects everything that was sent.
    pub fn complete_until(&self) -> Time {
        self.unread_since.map_or(self.watermark, |since| since.min(self.watermark))
    }
}

impl Lake {
    pub async fn freshness(&self, rules: &Rules) -> Result<Freshness> {
        let view = View::read(self).await?;
        let (spans, scores) = view.unread_files();
        Ok(Freshness {
            unread_since: spans.iter().chain(&scores).map(|file| file.added_at).min(),
            follows_rules: view.follows(rules.fingerprint()),
            is_attended: Duty::Refresh.is_taken(self).await?,
            watermark: view.watermark,
        })
    }
}
