//! The same queries on Ballista and in one process, on the same cores.
//!
//! `cargo bench --features cluster --bench cluster`
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Result;

use crate::support::{command, free_address, load_generated, quantile, timed, tracelake};

const ROUNDS: usize = 3;
const QUERIES: [(&str, &[&str]); 4] = [
    ("Success rate", &["job", "success_rate", "--by", "release"]),
    ("Cost distribution", &["job", "cost_distribution", "--by", "release"]),
    ("Tool reliability", &["job", "tool_reliability"]),
    ("Distinct traces in `spans`", &["sql", "SELECT count(DISTINCT trace_id) FROM spans"]),
];

/// Killed when dropped.
struct Node(Child);

impl Node {
    fn start(lake: &Path, line: &str) -> Result<Self> {
        let child = command(lake).arg("cluster").args(line.split(' ')).stderr(Stdio::null()).spawn()?;
        std::thread::sleep(Duration::from_secs(2));
        Ok(Self(child))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let lake = folder.path().join("lake");
    load_generated(&lake, "--tasks 1000000 --duration 24h --canary 10%")?;
    let scheduler = free_address()?.to_string();
    let _nodes = [
        Node::start(&lake, &format!("scheduler --listen {scheduler}"))?,
        Node::start(&lake, &format!("executor --scheduler {scheduler} --listen {}", free_address()?))?,
    ];
    println!("| What | One process, s | Ballista, s | Ratio |\n|---|--:|--:|--:|");
    for (name, query) in QUERIES {
        let median = |flags: &[&str]| {
            let runs = (0..ROUNDS).map(|_| Ok(timed(|| tracelake(&lake, &[query, flags].concat()))?.0));
            anyhow::Ok(quantile(runs.collect::<Result<_>>()?, 0.5))
        };
        let (alone, spread) = (median(&[])?, median(&["--scheduler", &scheduler])?);
        println!("| {name} | {alone:.2} | {spread:.2} | {:.2} |", spread / alone);
    }
    Ok(())
}
