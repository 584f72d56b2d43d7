//! The long-running service. It answers HTTP, gRPC and Postgres, and wires the other crates into roles. It knows nothing
//! of how tables are laid out.
//!
//! [`run`] starts the parts of each [`Role`] that the process has, and hands each part what it needs:
//!
//! - Ingest: records from Kafka and from the routes in `http` go to the `ingest` crate, which stores them.
//! - Refresh: `keeper` has `derive` turn them into tasks, twice a second, while the process holds that lease.
//! - Query: `access` says who asks and `audit` notes it. A route then asks `analyses` through the `Analyst`, or sends a user's SQL to the
//!   workers of `query`. `render` writes what people read.
//! - Schedules: `alerts` and `schedule` run analyses by the clock and store what they find, and `notify` sends it on.
//!   `judging` has the crate `judge` score a sample of new tasks.
//!
//! The parts meet in the lake. Beyond it they share only what `health` reports.

mod access;
mod alerts;
mod analyst;
mod audit;
mod budgets;
mod health;
mod http;
mod judging;
mod keeper;
mod lag;
mod leadership;
mod logged_jobs;
mod mcp;
mod postgres;
mod role;
mod row_format;
mod schedule;
mod service;
mod threads;
mod ticker;
mod tls;
mod watchdog;
mod wiring;

pub use access::{AccessSettings, ProviderSettings, Right, Token, TokenSettings};
pub use alerts::AlertSettings;
pub use http::{ForgetRequest, forget_everywhere};
pub use judging::{Halt, Judge, JudgeRunner, JudgeSettings, Progress};
pub use logged_jobs::LoggedJob;
pub use mcp::Tools;
pub use role::Role;
pub use row_format::run_sql_worker;
pub use schedule::{Schedule, ScheduleSettings};
pub use service::Service;
pub use tls::{Certificate, TlsSettings};
pub use wiring::{Listeners, run};
