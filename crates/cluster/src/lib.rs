//! Runs queries on Apache DataFusion Ballista.
//!
//! The client plans a query against one snapshot, as it would for itself, and sends the finished plan: file names,
//! pending revisions and prices travel inside it. So the scheduler never opens the lake, and executors only read files.

mod client;
mod codec;
mod describe;
mod executor;
mod node;
mod remote;
mod repair;
mod scheduler;
mod split;
mod subqueries;
mod token;
mod unmetered;

pub use client::Cluster;
pub use executor::Executor;
pub use node::Node;
pub use scheduler::run_scheduler;
pub use token::Token;

/// Plans hold the pending revisions, and batches may hold prompts.
const LARGEST_MESSAGE: u32 = 256 << 20;
