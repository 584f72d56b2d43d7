//! Delta tables on an object store: commit facts exactly once, derive tasks and calls, keep the files tidy.
//! Knows nothing of Kafka, HTTP or SQL.
//!
//! Every change is one conditional put of the next log entry, decided on the snapshot just before it. Leases only
//! save work; correctness rests on that put.

mod columns;
mod error;
mod facts;
mod journal;
mod lake;
mod lease;
mod local;
mod location;
mod notes;
mod progress;
mod refresh;
mod shelf;
mod table;
mod upkeep;
mod verify;

pub use columns::ColumnCache;
pub use error::LakeError;
pub use facts::{Commit, Load, Positioned, SourceRange, StreamBatch};
pub use journal::AlertLedger;
pub use lake::{Clock, Lake, system_clock};
pub use lease::{Duty, Lease};
pub use progress::ProgressReport;
pub use refresh::{Freshness, RefreshSettings, Refreshed, Refresher};
pub use table::{DataFile, Snapshot, Table};
pub use upkeep::{Affected, Maintained, Retention, SHORTEST_GRACE, Subject};
pub use verify::{Finding, Level};
