//! Keeps a lake quick and small for good: compaction, garbage, retention, and forgetting on request.

mod compaction;
mod expiry;
mod forget;
mod garbage;
mod mentions;
mod old_spans;
mod retention;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::forget::Subject;
pub use self::retention::Retention;
use crate::error::Result;
use crate::{Lease, Refresher, Table};

/// A snapshot is trusted without a look at the horizon for a part of this.
pub const SHORTEST_GRACE: Duration = Duration::from_secs(10);

/// Rows, by the name of their table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Affected(pub BTreeMap<&'static str, u64>);

impl Affected {
    fn add(&mut self, table: &Table, rows: u64) {
        if rows > 0 {
            *self.0.entry(table.name()).or_default() += rows;
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Maintained {
    pub merged_files: u64,
    pub expired: Affected,
    /// Replaced files, orphans and log entries.
    pub deleted_objects: u64,
    /// False if `tasks` was left as it is, because it was derived under other rules.
    pub was_refreshed: bool,
}

impl Refresher {
    /// All the upkeep that is due. A server stands by meanwhile, and goes on storing records.
    pub async fn maintain(&mut self) -> Result<Maintained> {
        let mut lease = Lease::seize(&self.lake).await?;
        let maintained = async {
            let was_refreshed = self.sweep_under_stored_rules(&mut lease).await?;
            let mut expired = Affected::default();
            while self.expire(Duration::ZERO, &mut expired).await? {
                lease.regain(&self.lake).await?;
            }
            Result::Ok(Maintained {
                merged_files: self.lake.compact().await?,
                expired,
                was_refreshed,
                deleted_objects: 0,
            })
        };
        let maintained = maintained.await;
        lease.release().await;
        let maintained = maintained?;
        self.lake.write_checkpoints().await?;
        Ok(Maintained { deleted_objects: self.lake.delete_garbage(self.settings.grace).await?, ..maintained })
    }
}
