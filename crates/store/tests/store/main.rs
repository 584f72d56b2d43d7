//! Tests of the store in memory, which link no query engine.
#![cfg(test)]

mod checkpoints;
mod commits;
#[path = "../../../../tests/shared/faulty_store.rs"]
mod faulty_store;
#[path = "../../../../tests/shared/messages.rs"]
mod messages;
#[path = "../../../../tests/shared/world.rs"]
mod world;
