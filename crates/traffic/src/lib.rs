//! Seeded synthetic agent traffic whose true totals are known. Knows nothing of decoding or the lake.
//!
//! A [`Scenario`] says how many tasks run and what goes wrong. Each task is played out as the spans and scores that a
//! library would send, and its [`Truth`] is tallied meanwhile, at prices written down here, so that it can check the
//! pipeline. A [`Timeline`] orders the records as exporters would deliver them, and [`encode`] turns them into OTLP or
//! flat JSON. With the feature `kafka`, a `TopicWriter` sends those bytes to a broker.

mod encode;
mod fleet;
#[cfg(feature = "kafka")]
mod kafka;
mod scenario;
mod task;
mod timeline;

pub use encode::{Encoding, encode};
#[cfg(feature = "kafka")]
pub use kafka::{BuiltInBroker, ProducerError, TopicWriter};
pub use scenario::{Canary, Effect, Regression, Scenario};
pub use task::{GeneratedTask, Truth};
pub use timeline::{Delivery, Record, Tasks, Timeline};
