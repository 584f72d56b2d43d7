//! Keeps a lake quick and small for good: compaction, retention, and forgetting on request.

mod affected;
mod expired;
mod expiry;
mod forget;
mod mentions;
mod old_spans;
mod retention;

use std::time::Duration;

use tracelake_model::TableKind;
use tracelake_store::{Lake, Marker};

pub use self::affected::Affected;
pub use self::expiry::Expiry;
pub use self::forget::{Forgetting, Subject};
pub use self::retention::Retention;

#[derive(Debug, Clone, Copy)]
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
    let tasks = lake.tasks.snapshot().await?;
    let mut merged = 0;
    for table in lake.tables() {
        // Merging a file that the refresh has yet to read would make it read the others again.
        let newest = match table.kind() {
            TableKind::Spans => tasks.marker(&Marker::SpansCursor),
            TableKind::Scores => tasks.marker(&Marker::ScoresCursor),
            _ => Some(i64::MAX),
        };
        merged += tracelake_store::compact(table, newest).await?;
    }
    Ok(merged)
}
