//! Moves records from files, Kafka topics and pushes into the store, in bounded memory. It knows nothing of tasks or SQL.
//!
//! Every source takes the same three steps:
//!
//! 1. Bytes are cut into pieces: chunks of a file, a batch of a topic's records, or the requests that arrived together.
//! 2. Worker threads hand each piece to `decode`. They turn its spans into Arrow columns, and its refusals into rejects.
//!    `prompts` then gives a coding agent's spans the trace of their prompt.
//! 3. The rows are committed. A [`TopicReader`] commits each partition's next offset with them, [`Pushes`] commits a
//!    batch's number, and [`load_files`] commits all of its inputs or none.
//!
//! A [`Summary`] then says what was stored. [`replay_rejects`] sends rejected bytes through the same steps again.

mod error;
mod files;
mod kafka;
mod meters;
mod prompts;
mod push;
mod registry;
mod remembered;
mod replay;
mod source;
mod spans;
mod summary;

pub use error::IngestError;
pub use files::{Input, Replacing, find_inputs, load_files, preview};
pub use kafka::{ConsumerHealth, KafkaSettings, SignIn, TopicReader, reach_brokers};
pub use meters::Meters;
pub use push::{LARGEST_PUSH, Push, PushEncoding, PushError, Pushes};
pub use registry::{Registry, RegistrySettings};
pub use replay::replay_rejects;
pub use summary::Summary;
