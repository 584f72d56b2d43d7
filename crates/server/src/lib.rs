//! The long-running service: it consumes, refreshes, runs scheduled analyses and answers HTTP.
//! Knows nothing of how tables are laid out.

mod http;
mod keeper;
mod schedule;
mod service;

pub use schedule::ScheduledJob;
pub use service::Service;
