//! Reports and jobs on cron schedules. Each run's result is stored in the lake once, and `notify` sends it on from there.

mod runner;
mod settings;
mod work;

pub(crate) use self::runner::Runner;
pub use self::settings::{Schedule, ScheduleSettings};
