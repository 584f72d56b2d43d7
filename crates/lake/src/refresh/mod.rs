//! Keeps `tasks` and `calls` equal to what the facts give.
//!
//! A refresher holds nothing but caches of immutable files. Each round reads what it needs from the lake and commits
//! against the snapshots that it read, so a crash, a restart or a second refresher can only cause repeated work.

mod cache;
mod gather;
mod revision;
mod round;
mod scores;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracelake_assemble::{Assembler, Rules};
use tracelake_model::Time;

use self::cache::FileCache;
pub(crate) use self::revision::{PENDING_FOLDER, pending_note};
use crate::error::Result;
use crate::{DataFile, Lake, LakeError, Lease, Snapshot};

pub(crate) const SPANS_CURSOR: &str = "tracelake/cursor/spans";
pub(crate) const SCORES_CURSOR: &str = "tracelake/cursor/scores";
const RULES_MARKER: &str = "tracelake/rules";
/// Left by a process that waits for the lease holder to fold the pending rows in.
const SWEEP_REQUEST: &str = "sweep-requested";
const WAITING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone)]
pub struct RefreshSettings {
    /// In a lake too large to index whole, how far behind the newest data a trace is still looked for.
    pub revision_window: Duration,
    /// Revisions to rows in a larger file wait for a sweep.
    pub most_rows_rewritten_at_once: u64,
    /// Spans of incomplete traces in memory, at about a kilobyte each.
    pub most_spans_held: usize,
}

impl Default for RefreshSettings {
    fn default() -> Self {
        Self {
            revision_window: Duration::from_secs(14 * 24 * 3600),
            most_rows_rewritten_at_once: 8192,
            most_spans_held: 300_000,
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
    lake: Lake,
    rules: Rules,
    assembler: Arc<Mutex<Assembler>>,
    settings: RefreshSettings,
    cache: FileCache,
}

impl Refresher {
    pub fn new(lake: &Lake, rules: Rules, settings: RefreshSettings) -> Self {
        let assembler = Arc::new(Mutex::new(Assembler::new(rules.clone())));
        Self { lake: lake.clone(), rules, assembler, settings, cache: FileCache::default() }
    }

    /// One round, for the lease holder. `None` if another process committed first.
    pub async fn refresh(&mut self, sweep: bool) -> Result<Option<Refreshed>> {
        let is_requested = self.lake.read_note::<()>(SWEEP_REQUEST).await?.is_some();
        if is_requested {
            self.lake.delete_note(SWEEP_REQUEST).await?;
        }
        self.round(if sweep || is_requested { Goal::Sweep } else { Goal::Refresh }).await
    }

    /// Returns once the files of `tasks` and `calls` reflect every fact stored so far. If another process holds the
    /// lease, that one does the work, under its own rules, and this returns `None`.
    pub async fn catch_up(&mut self) -> Result<Option<Refreshed>> {
        let (spans, scores) = (self.lake.spans.snapshot().await?, self.lake.scores.snapshot().await?);
        loop {
            if let Some(lease) = Lease::try_acquire(&self.lake).await? {
                match self.work_under(lease, Goal::Sweep).await? {
                    None => continue,
                    refreshed => return Ok(refreshed),
                }
            }
            let view = View { spans: spans.clone(), scores: scores.clone(), ..View::read(&self.lake).await? };
            let (new_spans, new_scores) = view.unread_files().await?;
            if view.has_pending().await? {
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
        while crate::lease::is_taken(&self.lake).await? {
            if self.lake.read_note::<()>(SWEEP_REQUEST).await?.is_none() {
                return Ok(true);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
        Ok(false)
    }

    /// Derives both tables anew from the facts, taking the lease from its holder meanwhile.
    pub async fn rebuild(&mut self) -> Result<Refreshed> {
        let freshness = self.lake.freshness(&self.rules).await?;
        if !freshness.follows_rules && freshness.is_attended && self.holder_is_alive().await? {
            return Err(LakeError::RulesInUse);
        }
        loop {
            if let Some(lease) = Lease::try_seize(&self.lake).await?
                && let Some(refreshed) = self.work_under(lease, Goal::Rebuild).await?
            {
                return Ok(refreshed);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    async fn work_under(&mut self, lease: Lease, goal: Goal) -> Result<Option<Refreshed>> {
        let mut refreshed = Ok(None);
        while lease.is_held() && matches!(refreshed, Ok(None)) {
            refreshed = self.round(goal).await;
        }
        if matches!(refreshed, Ok(Some(_)))
            && let Err(error) = self.lake.tidy().await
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
        let (spans, scores) = view.unread_files().await?;
        Ok(Freshness {
            unread_since: spans.iter().chain(&scores).map(|file| file.added_at).min(),
            follows_rules: view.tasks.files().is_empty() || view.follows(rules.fingerprint()).await?,
            is_attended: crate::lease::is_taken(self).await?,
            watermark: view.watermark,
        })
    }
}

/// The snapshots that a round works from.
struct View {
    calls: Snapshot,
    tasks: Snapshot,
    watermark: Time,
    spans: Snapshot,
    scores: Snapshot,
}

impl View {
    /// The order matters: the facts must be no older than the derived rows, or than the watermark that vouches for them.
    async fn read(lake: &Lake) -> Result<Self> {
        let (calls, tasks, watermark) =
            futures::try_join!(lake.calls.snapshot(), lake.tasks.snapshot(), lake.watermark())?;
        let (spans, scores) = futures::try_join!(lake.spans.snapshot(), lake.scores.snapshot())?;
        Ok(Self { calls, tasks, watermark, spans, scores })
    }

    async fn follows(&self, fingerprint: i64) -> Result<bool> {
        Ok([self.tasks.marker(RULES_MARKER).await?, self.calls.marker(RULES_MARKER).await?] == [Some(fingerprint); 2])
    }

    async fn has_pending(&self) -> Result<bool> {
        Ok(pending_note(&self.tasks).await?.or(pending_note(&self.calls).await?).is_some())
    }

    /// The files of `spans` and of `scores` that are past their cursors.
    async fn unread_files(&self) -> Result<(Vec<Arc<DataFile>>, Vec<Arc<DataFile>>)> {
        let after = |snapshot: &Snapshot, cursor| {
            snapshot.files().iter().filter(|file| file.is_after(cursor)).cloned().collect()
        };
        Ok((
            after(&self.spans, self.tasks.marker(SPANS_CURSOR).await?),
            after(&self.scores, self.tasks.marker(SCORES_CURSOR).await?),
        ))
    }
}
