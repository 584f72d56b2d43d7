//! Seeded synthetic agent traffic whose true totals are known. Knows nothing of decoding or the lake.
//!
//! The truth is tallied as each task is made, at prices written down here, so it can check the pipeline.

mod encode;
mod fleet;
mod scenario;
mod task;
mod timeline;

pub use encode::{Encoding, encode};
pub use scenario::{Canary, Effect, Regression, Scenario};
pub use task::{GeneratedTask, Truth};
pub use timeline::{Delivery, Record, Tasks, Timeline};
