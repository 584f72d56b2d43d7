//! Keeps `tasks` and `calls` equal to what the facts give.
//!
//! A refresher works in steps. `intake` finds the traces that new facts touch, `renewal` those that new rules do, and
//! `round` makes their rows. Each step commits under a [`Tenure`]. What a refresher keeps between steps can all be read
//! again from the lake, and is dropped when a step fails, so a crash or a second refresher only causes repeated work.

mod derive;
mod gather;
mod held;
mod intake;
mod late;
mod open;
mod portion;
mod publishing;
mod renewal;
mod revision;
mod round;
mod running;
mod scores;
mod shift;
mod silences;
mod stored;
mod strays;
mod tenure;
mod view;

use std::sync::Arc;
use std::time::Duration;

use tracelake_assemble::{Rules, USUAL_TIMEOUT};
use tracelake_store::{DataFile, Lake, Marker, Shards, Snapshot};

use self::derive::Assemblers;
pub(crate) use self::derive::{Derived, Source};
pub(crate) use self::renewal::is_stale;
pub(crate) use self::revision::{Fold, Revision};
use self::running::Deadlines;
use self::shift::Shift;
pub use self::silences::learned_timeouts;
use self::silences::{Observed, Silences};
pub(crate) use self::tenure::Tenure;
use self::view::files_after;
pub(crate) use self::view::{View, lowest, sealed_marker};
use crate::error::Result;
use crate::find::{Finder, Keys};

/// No user sets these. Tests lower them, so that small data takes the paths of large data.
#[derive(Debug, Clone)]
pub struct RefreshSettings {
    /// The memory for each directory of keys, at under 5 bytes a key.
    pub directory_bytes: u64,
    /// A file with this many rows gets into a directory, even if it is yet to be merged.
    pub least_rows_of_a_settled_file: u64,
    /// Old files of `spans` and `calls` are joined into files of this many.
    pub rows_in_a_joined_file: u64,
    /// A trace is looked for in about this many rows of a larger file.
    pub rows_in_a_piece: u64,
    /// The memory for the spans of open traces.
    pub open_bytes: usize,
    /// An agent that starts more traces in ten seconds has their first rows wait.
    pub starts_of_a_busy_agent: usize,
    /// After late spans have had files of this many rows read, the next wait for a second.
    pub rows_gathered_in_a_second: u64,
    /// How many spans a round may assemble only to keep running tasks' rows fresh.
    pub spans_published_in_a_round: usize,
    /// Revisions to rows in a larger file wait for a sweep.
    pub most_rows_rewritten_at_once: u64,
    /// A longer backlog of spans or scores is taken in several rounds.
    pub most_rows_in_a_round: u64,
    /// The spans that a round holds while it gathers their traces, or half as many in the batches that they came in.
    pub most_spans_held: usize,
    /// A trace with more is sealed with this many.
    pub most_spans_in_a_trace: usize,
    /// For a lake whose rules are not known: new traces are taken in, and closed tasks are left as they are.
    pub keeps_stored_rows: bool,
}

impl Default for RefreshSettings {
    fn default() -> Self {
        Self {
            directory_bytes: 256 << 20,
            least_rows_of_a_settled_file: u64::MAX,
            rows_in_a_joined_file: 1 << 20,
            rows_in_a_piece: 128 << 10,
            open_bytes: 512 << 20,
            starts_of_a_busy_agent: 2048,
            rows_gathered_in_a_second: 500_000,
            spans_published_in_a_round: 4096,
            most_rows_rewritten_at_once: 8192,
            most_rows_in_a_round: 4_000_000,
            most_spans_held: 600_000,
            most_spans_in_a_trace: 100_000,
            keeps_stored_rows: false,
        }
    }
}

impl RefreshSettings {
    pub(crate) fn most_spans_taken_live(&self) -> u64 {
        self.most_spans_held as u64 / 2
    }

    /// Whether the file is past being merged with small ones.
    pub(crate) fn is_settled(&self, file: &DataFile) -> bool {
        !file.holds_running && (!file.is_small() || file.rows >= self.least_rows_of_a_settled_file)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Refreshed {
    /// Task rows that were added or replaced.
    pub tasks: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Refresh,
    /// It also brings every running row up to date, and folds some pending rows in.
    Sweep,
    /// The same, and it leaves no row pending.
    Settle,
}

/// How one step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Taken {
        tasks: u64,
        has_more: bool,
    },
    /// Another process has claimed a shard since the last step. The next claims it back.
    Ousted,
    /// Another process got in the way of this step.
    Lost,
    /// The rows must be renewed, which takes every shard.
    NeedsAllShards,
}

/// Its methods compute on the calling thread, so give a long-running one a thread of its own.
pub struct Refresher {
    pub(crate) lake: Lake,
    pub(crate) fingerprint: i64,
    assembly_fingerprint: i64,
    pub(crate) task_timeout: Duration,
    pub(crate) settings: RefreshSettings,
    pub(crate) finder: Finder,
    shards: Shards,
    shift: Option<Shift>,
    deadlines: Deadlines,
    assemblers: Arc<Assemblers>,
    /// `None` until they have been read from the lake.
    silences: Option<Silences>,
    /// The traces that were closed by a timeout which has grown since.
    reopened: Keys,
    /// For a rebuild that is asked for: whether it is yet to look for damage, and yet to begin.
    must_mend: bool,
    must_rebuild: bool,
    /// Whether the last step of a renewal was a piece, so that new facts are next.
    has_taken_a_piece: bool,
}

impl Refresher {
    pub fn new(lake: &Lake, rules: Rules, settings: RefreshSettings) -> Self {
        Self {
            lake: lake.exactly(),
            fingerprint: rules.fingerprint(),
            assembly_fingerprint: rules.assembly_fingerprint(),
            task_timeout: rules.timeouts.shortest_default(),
            finder: Finder::new(lake, &settings),
            shards: Shards::ALL,
            shift: None,
            deadlines: Deadlines::default(),
            assemblers: Arc::new(Assemblers::new(rules)),
            silences: None,
            reopened: Keys::default(),
            must_mend: false,
            must_rebuild: false,
            has_taken_a_piece: false,
            settings,
        }
    }

    /// From now on it derives only these. It starts with all of them.
    pub fn take_shards(&mut self, shards: Shards) {
        if shards != self.shards {
            self.shards = shards;
            self.shift = None;
        }
    }

    /// Takes in every fact stored so far, and with `settle` leaves no row pending or behind its spans. `None` if another
    /// process got in the way.
    pub async fn refresh(&mut self, settle: bool) -> Result<Option<Refreshed>> {
        let mut refreshed = Refreshed::default();
        loop {
            match self.step(if settle { Goal::Settle } else { Goal::Refresh }).await? {
                Step::Taken { tasks, has_more } => {
                    refreshed.tasks += tasks;
                    if !has_more {
                        return Ok(Some(refreshed));
                    }
                }
                Step::Ousted => {}
                Step::Lost | Step::NeedsAllShards => return Ok(None),
            }
        }
    }

    /// Whether the rows must be renewed before it can take facts in.
    pub(crate) async fn needs_renewal(&self) -> Result<bool> {
        Ok(self.need(&View::read(&self.lake.at_leisure()).await?)?.is_some())
    }

    /// Whether it is behind by so little that other work need not wait.
    pub(crate) fn is_catching_up(&self) -> bool {
        self.shift.as_ref().is_some_and(Shift::is_catching_up)
    }

    /// The next refresh derives every row anew.
    pub(crate) fn ask_for_rebuild(&mut self) {
        self.must_mend = true;
        self.must_rebuild = true;
    }

    pub(crate) async fn step(&mut self, goal: Goal) -> Result<Step> {
        const IDLE: Step = Step::Taken { tasks: 0, has_more: false };
        self.learn_timeouts(Observed::default(), false).await?;
        if goal != Goal::Settle && self.lake.is_quiet() {
            let view = View::read(&self.lake.at_leisure()).await?;
            if self.need(&view)?.is_none() && !self.has_new_work(&view, goal).await? {
                return Ok(IDLE);
            }
        }
        let view = View::read(&self.lake).await?;
        if self.shift.take_if(|shift| !shift.holds(&view)).is_some() {
            return Ok(Step::Ousted);
        }
        match self.need(&view)? {
            Some(_) if self.shards != Shards::ALL => return Ok(Step::NeedsAllShards),
            None if !self.has_new_work(&view, goal).await? => return Ok(IDLE),
            _ => {}
        }
        let Some((mut shift, view)) = self.take_shift(view).await? else { return Ok(Step::Lost) };
        if goal != Goal::Refresh {
            let tables = [&view.spans, &view.scores, &view.tasks, &view.calls];
            let live: foldhash::HashSet<&str> = tables.into_iter().flat_map(Snapshot::paths).collect();
            self.finder.indexes.keep_only(|name| live.contains(name));
        }

        let step = match self.need(&view)? {
            Some(_) if self.shards != Shards::ALL => Step::NeedsAllShards,
            Some(renewal::Need::NextPiece) if std::mem::take(&mut self.has_taken_a_piece) => {
                match self.take_in(&view, &mut shift, Goal::Refresh).await? {
                    Step::Taken { tasks, .. } => Step::Taken { tasks, has_more: true },
                    other => other,
                }
            }
            Some(need) => {
                self.has_taken_a_piece = need == renewal::Need::NextPiece && !self.must_rebuild;
                self.renew(&view, &mut shift, need).await?
            }
            None => self.take_in(&view, &mut shift, goal).await?,
        };
        self.shift = (step != Step::Lost).then_some(shift);
        Ok(step)
    }

    /// The present shift, or else a new one, with a view in which it holds. The caller puts it back if all goes well.
    async fn take_shift(&mut self, view: View) -> Result<Option<(Shift, View)>> {
        if let Some(shift) = self.shift.take().filter(|shift| shift.holds(&view)) {
            return Ok(Some((shift, view)));
        }
        let tenure = Tenure::claim(&self.lake, self.shards).await?;
        let view = View::read(&self.lake).await?;
        Ok(Some(Shift::begin(tenure, &view)).filter(|shift| shift.holds(&view)).map(|shift| (shift, view)))
    }

    /// For upkeep that changes every shard's rows: a tenure of them all, and a view in which it holds.
    pub(crate) async fn claim_all(&mut self) -> Result<Option<(Tenure, View)>> {
        self.take_shards(Shards::ALL);
        let view = View::read(&self.lake).await?;
        let Some((shift, view)) = self.take_shift(view).await? else { return Ok(None) };
        let shift = self.shift.insert(shift);
        // Expiry may seal their tasks.
        shift.open.forget_closed();
        Ok(Some((shift.tenure, view)))
    }

    async fn has_new_work(&mut self, view: &View, goal: Goal) -> Result<bool> {
        let cursor = self.shift.as_ref().map_or(lowest(&view.tasks, Marker::Replay, self.shards), |shift| shift.cursor);
        Ok(!files_after(&view.spans, cursor).is_empty()
            || !files_after(&view.scores, lowest(&view.tasks, Marker::ScoresCursor, self.shards)).is_empty()
            || intake::sweep_request(view, cursor).is_some()
            || (goal != Goal::Refresh && view.has_pending(self.shards))
            || self.shift.as_ref().is_some_and(|shift| shift.replay().is_some())
            || !self.reopened.is_empty()
            || !self.timed_out(view).await?.is_empty())
    }

    /// Takes in what a round showed of silences, and saves it if that changes a timeout or `must_save` says so.
    async fn learn_timeouts(&mut self, observed: Observed, must_save: bool) -> Result<()> {
        let Observed { silences: newer, lately_abandoned } = observed;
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
}
