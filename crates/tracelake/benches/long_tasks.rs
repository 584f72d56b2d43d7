//! What a new span costs in a running task of 2,000 spans, beside one of 20.
//!
//! `cargo bench --bench long_tasks`
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::support::{Server, count, serve};

const TASKS: usize = 100;
const ROUNDS: usize = 60;
/// As often as a server refreshes.
const INTERVAL: Duration = Duration::from_millis(500);

/// Gives each task these spans, and never its root.
fn push(server: &Server, numbers: Range<usize>) -> Result<()> {
    let span = |task: usize, number: usize| {
        json!({
            "trace_id": format!("task-{task}"), "span_id": format!("span-{number}"), "parent_span_id": "root",
            "kind": "llm", "agent": "coder", "model": "gpt-5", "input_tokens": 1000 + number, "output_tokens": 100,
        })
    };
    let spans: Value = numbers.flat_map(|number| (0..TASKS).map(move |task| span(task, number))).collect();
    server.send("POST /api/v1/records", &spans.to_string()).map(drop)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let lengths = [20, 2000];
    let mut servers = Vec::new();
    for length in lengths {
        let server = serve(&folder.path().join(length.to_string()), "--role ingest --role refresh")?;
        (0..length).step_by(20).try_for_each(|first| push(&server, first..first + 20))?;
        server.wait_until_quiet()?;
        servers.push((length, server.cpu_seconds()?, server));
    }
    for round in 0..ROUNDS {
        servers.iter().try_for_each(|(length, _, server)| push(server, length + round..length + round + 1))?;
        std::thread::sleep(INTERVAL);
    }
    let mut costs = Vec::new();
    for (length, before, server) in servers {
        costs.push((server.cpu_seconds()? - before) * 1e6 / (TASKS * ROUNDS) as f64);
        drop(server);
        let whole = format!("tasks WHERE spans = {}", length + ROUNDS);
        ensure!(count(&folder.path().join(length.to_string()), &whole)? == TASKS as f64, "spans are missing");
    }
    println!("| What | 20 spans | 2,000 spans | Ratio |\n|---|--:|--:|--:|");
    println!("| A new span, CPU µs | {:.0} | {:.0} | {:.2} |", costs[0], costs[1], costs[1] / costs[0]);
    Ok(())
}
