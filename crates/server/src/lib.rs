//! The long-running service: it consumes, refreshes, runs scheduled analyses, raises alerts and answers HTTP.
//! Knows nothing of how tables are laid out.

mod alerts;
mod budgets;
mod http;
mod keeper;
mod logged_jobs;
mod outbound;
mod schedule;
mod service;

pub use alerts::{AlertSettings, Receiver, ReceiverKind};
pub use logged_jobs::LoggedJob;
pub use schedule::{Schedule, ScheduleSettings, SmtpSettings};
pub use service::Service;
