//! Runs SQL that comes over the network, in processes of its own.
//!
//! Within one process, nothing can stop a function that fills memory, loops or overflows the stack. A worker can be
//! killed, runs at a low priority, and takes nothing with it.

mod client_habits;
mod limits;
mod pg_catalog;
mod pool;
mod postgres;
mod protocol;
mod worker;

pub use self::limits::SqlLimits;
pub use self::pool::{WorkerLaunch, Workers};
pub use self::protocol::{Encoding, Failure, FailureKind, Request, Rows, Statement};
pub use self::worker::{give_way, run_worker};
