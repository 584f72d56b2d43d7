//! Tests of derivation and upkeep on a store in memory, which link no query engine.
#![cfg(test)]

mod aged;
#[path = "../../../../tests/shared/compare.rs"]
mod compare;
mod faults;
#[path = "../../../../tests/shared/faulty_store.rs"]
mod faulty_store;
mod invariant;
mod keeper;
mod limits;
#[path = "../../../../tests/shared/messages.rs"]
mod messages;
mod open;
mod records;
mod renaming;
mod renewal;
mod visible;
#[path = "../../../../tests/shared/world.rs"]
mod world;
