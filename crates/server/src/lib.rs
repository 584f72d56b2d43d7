//! The long-running service: it consumes, refreshes, runs scheduled analyses, raises alerts, and answers HTTP, gRPC and Postgres.
//! Knows nothing of how tables are laid out.

mod alerts;
mod budgets;
mod http;
mod keeper;
mod leadership;
mod logged_jobs;
mod outbound;
mod postgres;
mod role;
mod schedule;
mod service;
mod shared;
mod sql;
mod threads;
mod tokens;
mod watchdog;

pub use alerts::{AlertSettings, Receiver, ReceiverKind};
pub use logged_jobs::LoggedJob;
pub use role::Role;
pub use schedule::{Schedule, ScheduleSettings, SmtpSettings};
pub use service::{Listeners, Service};
pub use sql::{SqlLimits, WorkerLaunch, run_sql_worker};
pub use tokens::Tokens;
