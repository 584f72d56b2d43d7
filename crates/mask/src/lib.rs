//! Keeps secrets out of what is stored or sent on. `docs/security.md` lists what is found.
//!
//! 1. `credentials` looks through a text once for short anchors, and tries a rule only where one stands. `cards` strides
//!    over it for runs of digits. Mail addresses, phone numbers and a user's own patterns are plain searches.
//! 2. A [`Masker`] replaces each finding with its kind and a keyed hash, in such a way that JSON stays JSON. In
//!    `protobuf` it keeps every length.
//! 3. `rows` says which columns of each table that is done to.
//!
//! Apart from that, [`Labels`] says which attributes are known to hold no text. The crate does no IO.

mod cards;
mod credentials;
mod finding;
mod json;
mod labels;
mod masker;
mod protobuf;
mod rows;
#[cfg(test)]
mod tests;

pub use labels::Labels;
pub use masker::Masker;
pub use rows::Maskable;
