//! Turns bytes into spans, scores and refusals. Knows nothing of files, Kafka or storage.
//!
//! A record is OTLP (`otlp`, read by the naming conventions in `dialect`) or a flat row (`flat`). A record that
//! cannot be read is output like any other, and never affects its neighbours.

mod decoder;
mod dialect;
mod field;
mod flat;
mod limits;
mod otlp;
mod parse;
mod refusal;
mod scanner;
mod settings;
mod text;
mod usage;

pub use decoder::{Decoded, Decoder, Receipt};
pub use flat::Header;
pub use limits::LARGEST_MESSAGE;
pub use parse::parse_time;
pub use refusal::{Cause, Refusal};
pub use settings::{Counted, DateOrder, DecimalMark, Mapping, Settings, SettingsError};
