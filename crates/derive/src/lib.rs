//! Keeps `tasks` and `calls` equal to what the facts give, and the lake small. The facts are the stored spans and scores.
//! It knows nothing of Kafka, HTTP or SQL.
//!
//! A span passes through it like this:
//!
//! 1. A [`Refresher`] finds the files of facts that came after its cursors, and the traces that they touch.
//! 2. It gathers every stored span and score of those traces, and `assemble` makes each trace a priced task.
//! 3. It commits the new rows in place of the traces' old ones, and the cursors move in the same commit.
//! 4. Later, [`compact`] merges the small files that this leaves, and an [`Expiry`] drops the rows that are too old.
//!
//! A [`Keeper`] takes those steps round after round, for a server. [`catch_up`], [`rebuild`] and [`maintain`] take them
//! once, for a command. [`Forgetting`] removes a user's or a trace's rows, and [`verify`] checks the whole lake.

mod error;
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
pub use refresh::{FileCache, RefreshSettings, Refreshed, Refresher, learned_timeouts};
pub use upkeep::{Affected, Expiry, Forgetting, Retention, Subject, UpkeepSettings, compact};
pub use verify::{Check, Finding, Level, verify};
