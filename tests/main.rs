//! End-to-end tests, in one binary because each links the whole engine.
//!
//! Those marked ignored need a server or data from outside the repository; `.ci/run` provides both and runs them.
#![cfg(test)]

mod access;
mod alerts;
mod budgets;
mod canary;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod dashboard;
mod deploy;
mod drift;
mod evaluation;
mod faults;
mod faulty_store;
mod files;
mod format;
mod in_process;
mod inbox;
mod invariant;
mod jobs;
mod kafka;
mod libraries;
mod limits;
mod outside_data;
mod push;
mod real_kafka;
mod real_servers;
mod real_store;
mod reference;
mod remote_sql;
mod report;
mod roles;
mod schedules;
mod schemas;
mod setup;
mod soak;
mod support;
mod upkeep;
mod verify;
