//! Moves records from files and Kafka topics into the lake, in bounded memory. Knows nothing of SQL.

mod error;
mod files;
mod kafka;
mod replay;
mod source;
mod summary;

pub use error::IngestError;
pub use files::{Input, find_inputs, load_files, loaded_otherwise, preview};
pub use kafka::{BuiltInBroker, ConsumerHealth, KafkaSettings, TopicReader, TopicWriter};
pub use replay::replay_rejects;
pub use summary::Summary;
