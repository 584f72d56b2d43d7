//! Moves records from files, Kafka topics and pushes into the lake, in bounded memory. Knows nothing of SQL.

mod error;
mod files;
mod kafka;
mod meters;
mod push;
mod replay;
mod source;
mod spans;
mod summary;

pub use error::IngestError;
pub use files::{Input, find_inputs, load_files, loaded_otherwise, preview};
pub use kafka::{BuiltInBroker, ConsumerHealth, KafkaSettings, TopicReader, TopicWriter};
pub use meters::Meters;
pub use push::{LARGEST_PUSH, Push, PushEncoding, PushError, Pushes};
pub use replay::replay_rejects;
pub use summary::Summary;
