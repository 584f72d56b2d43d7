//! The command line and the configuration file. The work is done in the other crates.
//!
//! `cli` parses the arguments, and `config` reads and checks the file. Each module of `commands` turns those into the
//! settings of one crate and calls it, and `output` prints what comes back. An error's type decides the exit status.

mod access;
mod arguments;
mod catalogue;
mod cli;
mod commands;
mod config;
mod held;
mod output;
mod results;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracelake_ingest::IngestError;
use tracelake_query::QueryError;
use tracelake_traffic::ProducerError;
use tracing_subscriber::EnvFilter;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc hands a freed block of this size back to the system at once. At its own 8 MiB, the percentiles of a million
/// tasks took twice as long, since every query had to fault its pages in again.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "jemalloc finds its options under this name, as a pointer to a C string")]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 28] = b"oversize_threshold:33554432\0";

const FAILED: u8 = 1;
const MISUSED: u8 = 2;

/// The command line or the configuration is wrong.
#[derive(Debug)]
struct Misuse(String);

impl std::fmt::Display for Misuse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

fn main() -> ExitCode {
    // With huge pages, a server that was sent one task at a time peaked at several times the memory.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
    let cli = Cli::parse();
    start_logging(matches!(cli.command, Command::Serve(_) | Command::Cluster(_)));
    let run = || {
        if matches!(cli.command, Command::SqlWorker) {
            return commands::serve::run_sql_worker(&cli.lake.unwrap_or_default()).map(|()| ExitCode::SUCCESS);
        }
        // Planning a query recurses deeply in an unoptimised build.
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build()?;
        let result = runtime.block_on(commands::run(cli));
        // A thread may still be waiting on standard input or on a broker, so they cannot be joined. Nor are they told to
        // end: glibc can crash when a thread is detached just as it ends (its bug 19951).
        std::mem::forget(runtime);
        result
    };
    run().unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::note(&format!("error: {}", describe(&error)));
        let is_misuse = error.is::<Misuse>()
            || matches!(error.downcast_ref(), Some(QueryError::Usage(_)))
            || matches!(error.downcast_ref(), Some(IngestError::Settings(_)))
            || matches!(error.downcast_ref(), Some(ProducerError::Settings(_)));
        ExitCode::from(if is_misuse { MISUSED } else { FAILED })
    })
}

/// The chain of causes, without those that a message has already quoted.
fn describe(error: &anyhow::Error) -> String {
    let mut message = String::new();
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message += &format!("{}{cause}", if message.is_empty() { "" } else { ": " });
        }
    }
    message
}

fn start_logging(is_service: bool) {
    let default = if is_service { "off,tracelake=info,ballista=error" } else { "off,tracelake=warn" };
    let filter = EnvFilter::try_from_env("TRACELAKE_LOG").unwrap_or_else(|_| default.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    if is_service { logs.with_target(false).init() } else { logs.with_target(false).without_time().init() }
}
