//! The rows of every table, and their Arrow schemas. Knows nothing of decoding, storage or SQL.
//!
//! A field's doc comment is its column's description, in `schemas/` and in the lake.

mod alert;
mod call;
mod column;
mod description;
mod reject;
mod result;
mod row;
mod score;
mod span;
mod task;
mod time;
mod usage;
mod verdict;

pub use alert::{Alert, AlertState};
pub use call::{Call, CallOf, Price};
pub use description::ColumnDescription;
pub use reject::Reject;
pub use result::ScheduledResult;
pub use row::{BatchBuilder, Lend, Row, SchemaMismatch};
pub use score::{SUCCESS_SCORE, Score};
pub use span::{FLAT_DIALECT, Span, SpanKind, SpanOf, Status};
pub use task::{AgentSpend, SuccessSource, Task, TaskState};
pub use time::Time;
pub use usage::Usage;
pub use verdict::VerdictRecord;

/// A string that needs no allocation when it is short, as most names and ids are.
pub type Text = compact_str::CompactString;
