//! The long-running service: it consumes, refreshes, runs scheduled analyses, raises alerts and answers HTTP.
//! Knows nothing of how tables are laid out.

mod alerts;
mod http;
mod keeper;
mod schedule;
mod service;

pub use alerts::{AlertSettings, Receiver, ReceiverKind};
pub use schedule::ScheduledJob;
pub use service::Service;
