//! Defines the rows of every table, and converts them to and from Arrow.
//!
//! 1. A record that arrives becomes a [`Span`], a [`Score`] or a [`Reject`]. The spans of one trace later become a
//!    [`Task`] and its [`Call`]s. Other crates do that work, and pass these types between them.
//! 2. Each row is declared once, with the `row!` macro, which derives its Arrow schema and its [`Row`] methods. A
//!    field's doc comment is its column's description, in `schemas/` and in the lake.
//! 3. On the way to storage, a [`BatchBuilder`] takes rows one by one and gives an Arrow batch. The dimensions of spans
//!    and calls, such as `model`, are dictionary arrays in it.
//! 4. On the way back, [`Row::from_batch`] copies rows out of a batch, or [`Lend`] moves them to a [`Packed`] list and
//!    gives rows whose text stays there. A column that the batch lacks is left unknown, so a projection or an older file can be read.
//!
//! The crate knows nothing of decoding, storage or SQL.

mod account;
mod alert;
mod audit;
mod call;
mod column;
mod description;
pub mod figures;
mod judgement;
mod packed;
mod pause;
mod reject;
mod result;
mod row;
mod score;
mod span;
mod table;
mod task;
mod texts;
mod time;
mod usage;
mod verdict;

pub use account::Account;
pub use alert::{Alert, AlertState, AlertSubject};
pub use audit::{AuditAction, AuditEntry};
pub use call::{Call, CallOf, Price};
pub use description::ColumnDescription;
pub use judgement::{Judgement, JudgementResult};
pub use packed::Packed;
pub use pause::Interruption;
pub use reject::Reject;
pub use result::ScheduledResult;
pub use row::{BatchBuilder, Lend, Row, SchemaMismatch};
pub use score::{HUMAN_JUDGE, SUCCESS_SCORE, SUCCESS_VALUES, Sample, Score, USER_JUDGE};
pub use span::{FLAT_DIALECT, Span, SpanKind, SpanOf, Status};
pub use table::TableKind;
pub use task::{AgentSpend, Ending, SuccessSource, Task, TaskState};
pub use texts::TextColumn;
pub use time::Time;
pub use usage::Usage;
pub use verdict::VerdictRecord;

/// A string that needs no allocation when it is short, as most names and ids are.
pub type Text = compact_str::CompactString;
