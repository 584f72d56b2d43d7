//! Keeps a lake quick and small for good: compaction, retention, and on request forgetting, masking and repair.

mod affected;
mod erasure;
mod expired;
mod expiry;
mod fold;
mod forget;
mod masking;
mod mentions;
mod old_spans;
mod old_text;
mod renaming;
mod repair;
mod retention;
mod subject;

use std::time::Duration;

use tracelake_model::TableKind;
use tracelake_store::{DataFile, Lake, Marker, Shards, Snapshot, Table};

pub use self::affected::Affected;
pub use self::erasure::Eraser;
pub use self::expiry::expire;
pub use self::forget::Forgetting;
pub(crate) use self::renaming::finish_renaming;
pub use self::repair::Loss;
pub use self::retention::Retention;
pub use self::subject::Subject;
use crate::refresh::{RefreshSettings, is_stale, lowest};

#[derive(Debug, Clone)]
pub struct UpkeepSettings {
    /// How long replaced files and log entries stay.
    pub grace: Duration,
    pub retention: Retention,
}

impl Default for UpkeepSettings {
    fn default() -> Self {
        Self { grace: Duration::from_secs(3600), retention: Retention::default() }
    }
}

/// Merges every table's small files, and gives their number. It is for the lease holder, whose refresh it would
/// otherwise set back.
pub async fn compact(lake: &Lake) -> tracelake_store::Result<u64> {
    compact_share(lake, Shards::ALL).await
}

/// The same for the files that fall to the process with these shards.
pub(crate) async fn compact_share(lake: &Lake, shards: Shards) -> tracelake_store::Result<u64> {
    let tasks = lake.tasks.snapshot().await?;
    let mut merged = 0;
    for table in lake.tables().into_iter().filter(|table| is_tidied_by(table, shards)) {
        merged += tracelake_store::compact(table, may_merge(table, &tasks, shards)).await?;
    }
    Ok(merged)
}

/// Joins some old files of `spans` and of `calls`, and gives their number. Those of `tasks` keep their size, since any
/// late score has one written again.
pub(crate) async fn join_share(
    lake: &Lake,
    shards: Shards,
    settings: &RefreshSettings,
) -> tracelake_store::Result<u64> {
    let tasks = lake.tasks.snapshot().await?;
    let mut joined = 0;
    for table in [&lake.spans, &lake.calls].into_iter().filter(|table| is_tidied_by(table, shards)) {
        let may_merge = may_merge(table, &tasks, shards);
        let may_join = |snapshot: &Snapshot, file: &DataFile| settings.is_settled(file) && may_merge(snapshot, file);
        joined += tracelake_store::join(table, settings.rows_in_a_joined_file, may_join).await?;
    }
    Ok(joined)
}

fn is_tidied_by(table: &Table, shards: Shards) -> bool {
    table.kind().is_derived() || shards.has_first_of(Shards::ALL)
}

/// Merging a file that the refresh has yet to read would make it read the others again, and merging one that a renewal
/// has yet to reach would make it miss that.
fn may_merge(table: &Table, tasks: &Snapshot, shards: Shards) -> impl Fn(&Snapshot, &DataFile) -> bool + use<> {
    let read_by_all = |cursor| Some(lowest(tasks, cursor, Shards::ALL));
    let (read, stale) = match table.kind() {
        TableKind::Spans => (read_by_all(Marker::SpansCursor), tasks.marker(&Marker::RenewedSpans)),
        TableKind::Scores => (read_by_all(Marker::ScoresCursor), None),
        _ => (Some(i64::MAX), None),
    };
    move |snapshot, file| {
        shards.has_first_of(file.shards)
            && !file.is_after(read)
            && !is_stale(file, stale.or(snapshot.marker(&Marker::Stale)))
    }
}
