//! Delta tables on an object store. It knows each table's columns from `model`, and nothing of how rows are derived or
//! priced, of Kafka, or of SQL.
//!
//! Rows pass through it like this:
//!
//! 1. A [`FileWriter`] encodes them into Parquet files, which no reader sees yet.
//! 2. A [`Change`] names those files, the files that they replace, and [`Marker`]s such as Kafka's offsets.
//! 3. [`Table::commit_after`] writes the change as the log's next entry, with one conditional put. It lands whole, on
//!    exactly the [`Snapshot`] that it was decided on, or it is [`Commit::Lost`] to another writer.
//! 4. Readers follow the log to a newer snapshot, and read its files.
//! 5. [`compact`] merges small files, [`join`] makes large ones of full ones, and [`garbage`] writes checkpoints and
//!    deletes what has been replaced.
//!
//! [`StreamBatch`] and [`Load`] append spans, scores and rejects that way, each record exactly once. State that belongs
//! to no table is kept in [`Notes`]. A [`Lease`] only saves work; correctness rests on the conditional put.

mod activity;
pub mod check;
mod clock;
mod compaction;
pub mod conversations;
mod error;
mod facts;
pub mod garbage;
mod joining;
mod lake;
mod lease;
mod local;
mod location;
mod log;
mod marker;
mod notes;
mod objects;
pub mod progress;
pub mod shard;
mod table;

pub use clock::{Cadence, Clock, system_clock};
pub use compaction::{STRAYS_AFTER, compact};
pub use error::{LakeError, Result};
pub use facts::{Earlier, Load, Positioned, StreamBatch, stored_offset};
pub use joining::join;
pub use lake::Lake;
pub use lease::{Duty, DutyFlag, Lease, Standby, WAITING_INTERVAL};
pub use log::{Commit, SourceRange};
pub use marker::Marker;
pub use notes::Notes;
pub use shard::Shards;
pub use table::{
    Change, Choice, DataFile, FileWriter, KeyTest, Pending, Piece, Reach, Rewrite, Snapshot, Table, conformed,
};
