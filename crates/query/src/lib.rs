//! Read-only SQL over a lake, with DataFusion. It knows nothing of any one analysis, or of HTTP.
//!
//! A query passes through it like this:
//!
//! 1. An [`Engine`] opens a [`Session`] for a [`Scope`]: a period, and perhaps a filter on tasks.
//! 2. The text is parsed. The macros of `queries/macros` are expanded, [`Arguments`] are bound to its placeholders, and
//!    whatever does more than read is refused.
//! 3. Planning asks the catalogue for each table. That fixes the table's version for the session, lays pending rows over
//!    it, narrows it to the scope, and computes the columns that are not stored.
//! 4. The scan leaves out files by their times, and reads `tasks` through a cache of decoded columns.
//! 5. The rows come out as Arrow [`Batches`], as typed structs for code that decides, or as [`records`] for people.
//!
//! A [`Job`] is a SQL file with parameters. SQL from the network takes the same steps in a sandboxed process, which
//! [`workers`] starts and watches.

mod arguments;
mod catalogue;
mod column_cache;
mod computed;
mod containment;
mod conversation;
mod dialect;
mod dimension;
mod engine;
mod error;
mod files;
mod functions;
mod habits;
mod job;
mod macros;
mod mode;
mod nested;
mod one_pass;
mod parameter;
mod percentile;
mod period;
mod recipe;
pub mod records;
mod rollup;
mod rows;
mod scan;
mod scope;
mod search;
mod session;
mod sight;
mod statement;
mod success;
#[cfg(test)]
mod tests;
pub mod workers;

pub use arguments::{Arguments, timestamp};
pub use datafusion::execution::SendableRecordBatchStream as Batches;
pub use dimension::{ATTRIBUTE_PREFIX, has_value, parse_condition, task_column, task_text, task_text_as_sql};
pub use engine::Engine;
pub use error::{QueryError, Result, unknown};
pub use files::files_in;
pub use functions::moments;
pub use job::{Job, JobRequest};
pub use parameter::Parameter;
pub use period::{Period, parse_local_moment, parse_moment, start_of};
pub use recipe::{pack_function, step_of, unpack_function};
pub use scope::{Scope, TaskFilter};
pub use session::Session;
pub use sight::Sight;
pub use statement::placeholders_in;
