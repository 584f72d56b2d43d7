use std::sync::Arc;

use tracelake_model::Time;
use tracelake_store::pending::has_pending;
use tracelake_store::{DataFile, Lake, Marker, Snapshot};
use tracelake_store::{Result, progress};

/// The snapshots that a round works from.
pub(crate) struct View {
    pub(crate) calls: Snapshot,
    pub(crate) tasks: Snapshot,
    pub(crate) watermark: Time,
    pub(crate) spans: Snapshot,
    pub(crate) scores: Snapshot,
}

impl View {
    /// The order matters: the facts must be no older than the derived rows, or than the watermark that vouches for them.
    pub(crate) async fn read(lake: &Lake) -> Result<Self> {
        let (calls, tasks, watermark) =
            futures::try_join!(lake.calls.snapshot(), lake.tasks.snapshot(), progress::watermark(lake))?;
        let (spans, scores) = futures::try_join!(lake.spans.snapshot(), lake.scores.snapshot())?;
        Ok(Self { calls, tasks, watermark, spans, scores })
    }

    /// A lake without tasks follows any rules.
    pub(crate) fn follows(&self, fingerprint: i64) -> bool {
        self.tasks.files().is_empty() || self.was_derived_under(fingerprint)
    }

    pub(super) fn was_derived_under(&self, fingerprint: i64) -> bool {
        [self.tasks.marker(&Marker::Rules), self.calls.marker(&Marker::Rules)] == [Some(fingerprint); 2]
    }

    /// Whether `tasks` has read facts that the lake lacks, as after a restore from a copy that was made table by table.
    pub(crate) fn is_ahead_of_facts(&self) -> bool {
        self.tasks.marker(&Marker::SpansCursor) > Some(self.spans.version)
            || self.tasks.marker(&Marker::ScoresCursor) > Some(self.scores.version)
    }

    /// Whether facts have been taken back that the stored rows may still reflect.
    pub(crate) fn has_lost_facts(&self) -> bool {
        self.spans.marker(&Marker::Withdrawn).is_some_and(|time| self.tasks.marker(&Marker::Withdrawn) != Some(time))
    }

    pub(crate) fn has_pending(&self) -> bool {
        has_pending(&self.tasks) || has_pending(&self.calls)
    }

    /// The files of `spans` and of `scores` that are past their cursors.
    pub(crate) fn unread_files(&self) -> (Vec<Arc<DataFile>>, Vec<Arc<DataFile>>) {
        let after = |snapshot: &Snapshot, cursor: Marker| {
            snapshot.files().iter().filter(|file| file.is_after(self.tasks.marker(&cursor))).cloned().collect()
        };
        (after(&self.spans, Marker::SpansCursor), after(&self.scores, Marker::ScoresCursor))
    }
}
