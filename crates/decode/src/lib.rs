//! Turns the bytes of a record into spans, scores and refusals.
//!
//! 1. A [`Decoder`] is given one record, and tells from its bytes whether it is OTLP protobuf, OTLP JSON or flat JSON.
//!    A CSV row comes with the [`Header`] that was found at the start of its file.
//! 2. `otlp` reads either encoding of a request into one set of borrowed types. `dialect` then fills each span's
//!    columns from the attribute names that instrumentation libraries use, and evaluations become scores.
//!    `export` brings other tools' JSON into those same types, and a [`SessionFile`] turns a coding agent's file into flat records.
//! 3. `flat` finds a row's fields by their names or through the user's [`Mapping`], and `parse` reads their times,
//!    numbers and words. The row becomes one span or one score.
//! 4. `usage` makes the token counts inclusive, `text` cuts long text, and the crate `mask` takes secrets out.
//! 5. The results are added to a [`Decoded`]. A record or a span that cannot be read, or that passes a bound in
//!    `limits`, is added as a [`Refusal`] and does not affect its neighbours.
//!
//! The crate knows nothing of files, Kafka, storage or prices. It never reads the clock: the caller says in a
//! [`Receipt`] when the record arrived.

mod decoder;
mod dialect;
mod export;
mod field;
mod flat;
mod limits;
mod otlp;
mod outcome;
mod parse;
mod refusal;
mod scale;
mod scanner;
mod session;
mod settings;
mod text;
mod usage;

pub use decoder::{Decoded, Decoder, Receipt};
pub use flat::{Habits, Header};
pub use limits::LARGEST_MESSAGE;
pub use parse::parse_time;
pub use refusal::{Cause, Refusal};
pub use scale::Scale;
pub use session::SessionFile;
pub use settings::{Counted, DateOrder, DecimalMark, Mapping, Settings, SettingsError};
