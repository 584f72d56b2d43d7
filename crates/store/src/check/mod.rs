//! Looks for damage in a table, without changing it. Each fault is a phrase that says what is wrong.

mod files;
mod offsets;

pub use self::files::{FileCheck, fault_in, files};
pub use self::offsets::{OffsetCheck, offsets};
