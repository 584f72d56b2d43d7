use tracelake_model::Time;
use tracelake_store::shard::Shard;
use tracelake_store::{Lake, Marker, Result, Shards, Snapshot, progress};

use crate::find::Files;

/// The snapshots that a round works from.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) calls: Snapshot,
    pub(crate) tasks: Snapshot,
    pub(crate) watermark: Time,
    pub(crate) spans: Snapshot,
    pub(crate) scores: Snapshot,
}

pub(crate) fn files_after(snapshot: &Snapshot, cursor: i64) -> Files {
    snapshot.files().iter().filter(|file| file.is_after(Some(cursor))).cloned().collect()
}

/// The cursor of the shard that is furthest behind, or -1 if one has read nothing.
pub(crate) fn lowest(tasks: &Snapshot, cursor: fn(Shard) -> Marker, shards: Shards) -> i64 {
    shards.iter().map(|shard| tasks.marker(&cursor(shard)).unwrap_or(-1)).min().unwrap_or(-1)
}

impl View {
    /// The order matters: the facts must be no older than the derived rows, or than the watermark that vouches for them,
    /// and the scores no older than a request to sweep.
    pub(crate) async fn read(lake: &Lake) -> Result<Self> {
        let (calls, tasks, watermark) =
            futures::try_join!(lake.calls.snapshot(), lake.tasks.snapshot(), progress::watermark(lake))?;
        Ok(Self { calls, tasks, watermark, spans: lake.spans.snapshot().await?, scores: lake.scores.snapshot().await? })
    }

    /// A lake without tasks follows any rules.
    pub(crate) fn follows(&self, fingerprint: i64) -> bool {
        self.tasks.files().is_empty() || self.both_have(&Marker::Rules, fingerprint)
    }

    pub(super) fn both_have(&self, marker: &Marker, value: i64) -> bool {
        [self.tasks.marker(marker), self.calls.marker(marker)] == [Some(value); 2]
    }

    /// Whether `tasks` has read facts that the lake lacks, as after a restore from a copy that was made table by table.
    pub(crate) fn is_ahead_of_facts(&self) -> bool {
        Shards::ALL.iter().any(|shard| {
            self.tasks.marker(&Marker::SpansCursor(shard)) > Some(self.spans.version)
                || self.tasks.marker(&Marker::ScoresCursor(shard)) > Some(self.scores.version)
        })
    }

    /// Whether facts have been taken back that the stored rows may still reflect.
    pub(crate) fn has_lost_facts(&self) -> bool {
        self.spans.marker(&Marker::Withdrawn).is_some_and(|time| self.tasks.marker(&Marker::Withdrawn) != Some(time))
    }

    pub(crate) fn has_pending(&self, shards: Shards) -> bool {
        self.tasks.has_pending(shards) || self.calls.has_pending(shards)
    }

    /// False if no task has ever been sealed.
    pub(crate) fn has_sealed(&self) -> bool {
        self.tasks.marker(&Marker::Sealed).is_some()
    }

    pub(crate) fn running_files(&self, shards: Shards) -> Files {
        self.tasks.files().iter().filter(|file| file.holds_running && file.shards.overlaps(shards)).cloned().collect()
    }

    pub(crate) fn unread_spans(&self) -> Files {
        files_after(&self.spans, lowest(&self.tasks, Marker::SpansCursor, Shards::ALL))
    }

    /// Those that are unread, and those that running tasks' rows may not show yet.
    pub(crate) fn unsettled_spans(&self) -> Files {
        files_after(&self.spans, lowest(&self.tasks, Marker::Replay, Shards::ALL))
    }

    pub(crate) fn unread_scores(&self) -> Files {
        files_after(&self.scores, lowest(&self.tasks, Marker::ScoresCursor, Shards::ALL))
    }
}

/// The marker for a commit that seals tasks which started up to this time.
pub(crate) fn sealed_marker(tasks: &Snapshot, latest_start: Time) -> (Marker, i64) {
    (Marker::Sealed, tasks.marker(&Marker::Sealed).unwrap_or(i64::MIN).max(latest_start.0))
}
