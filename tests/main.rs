//! End-to-end tests, in one binary because each links the whole engine.
//!
//! Those marked ignored need a server or data from outside the repository; `.ci/run` provides both and runs them.
#![cfg(test)]
#![allow(clippy::disallowed_methods, reason = "the binary under test goes by the real clock")]

mod access;
mod alerts;
mod budgets;
mod canary;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod coding_agents;
mod commands;
mod conversations;
mod counting;
mod damage;
mod dashboard;
mod deploy;
mod drift;
mod evaluation;
mod explain;
mod exports;
mod files;
mod forgetting;
mod format;
mod inbox;
mod jobs;
mod judges;
mod kafka;
mod libraries;
mod limits;
mod masking;
mod mcp;
#[path = "shared/messages.rs"]
mod messages;
mod outside_data;
mod prices;
mod push;
mod real_judge;
mod real_kafka;
mod real_servers;
mod real_store;
mod recipes;
mod reference;
mod registry;
mod reloading;
mod remote_sql;
mod report;
mod rights;
mod roles;
mod rules;
mod sampling;
mod schedules;
mod schemas;
mod setup;
mod slt;
mod soak;
mod stalls;
mod success;
mod support;
mod transport;
mod tutorial;
mod upkeep;
mod verify;
