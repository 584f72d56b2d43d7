//! Reads the text of a trace's spans as one conversation, whichever library wrote it. It does no IO.
//!
//! 1. `json` undoes what happened to the text on its way: quoting, escaping and cutting.
//! 2. `sources` finds where a span keeps its text: in `input` and `output`, in flat keys, or in events.
//! 3. `shapes` knows how each API and framework writes a message.
//! 4. `thread` walks the trace and keeps each message once, though every model call repeats those before it.

mod json;
mod message;
mod shapes;
mod sources;
mod thread;

pub use message::{Conversation, Kind, Message, Role};
pub use thread::{COLUMNS, read};

#[cfg(test)]
mod tests;
