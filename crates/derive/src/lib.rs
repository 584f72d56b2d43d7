//! Keeps `tasks` and `calls` equal to what the facts give, and the lake small. The facts are the stored spans and scores.
//! It knows nothing of Kafka, HTTP or SQL.
//!
//! A span passes through it like this:
//!
//! 1. A [`Refresher`] reads the files of facts that came after its cursors, and keeps the spans of open traces in memory.
//! 2. When a trace closes, `assemble` makes it a priced task. A trace that was seen before is first gathered from its
//!    files, which `find` finds at any age.
//! 3. It commits the new rows in place of the traces' old ones, and the cursors move in the same commit.
//! 4. Later, [`compact`] merges the small files that this leaves, and [`expire`] drops the rows that are too old.
//!
//! A [`Keeper`] takes those steps round after round, for a server, and shares the lake with other keepers.
//! [`catch_up`], [`rebuild`] and [`maintain`] take them
//! once, for a command. An [`Eraser`] forgets, masks and repairs, and [`verify`] checks the whole lake.

mod error;
mod find;
mod freshness;
mod keeper;
mod on_demand;
mod refresh;
mod upkeep;
mod verify;

pub use error::DeriveError;
pub use freshness::{Freshness, was_derived_by_default};
pub use keeper::Keeper;
pub use on_demand::{Maintained, catch_up, maintain, rebuild};
pub use refresh::{RefreshSettings, Refreshed, Refresher, learned_timeouts};
pub use upkeep::{Affected, Eraser, Forgetting, Loss, Retention, Subject, UpkeepSettings, compact, expire};
pub use verify::{Check, Finding, Level, verify};
