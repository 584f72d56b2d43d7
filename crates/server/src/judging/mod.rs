//! Runs the configured judges over the lake, for `serve` and for `tracelake judge`.
//!
//! A round lists a judge's due tasks, takes the lease, and judges them in batches. Each batch stores its scores and then
//! its judgements, which are what a later round knows it by.

mod live;
mod progress;
mod round;
mod runner;
mod settings;

pub(crate) use self::live::{Standing, Troubles, keep_judging};
pub use self::progress::{Halt, Progress};
pub use self::runner::JudgeRunner;
pub use self::settings::{Judge, JudgeSettings};
