//! Verdicts, budgets, explanations, the report and the dashboard, over a million tasks with all their spans.
//!
//! `cargo bench --bench serve`. With `TRACELAKE_TEST_PYTHON` set, as `.ci/run` sets it, pages are timed in Chromium.
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::support::{Server, command, quantile, tracelake};

const TASKS: u64 = 1_000_000;
const TRAFFIC: &str = "generate --start 21h --duration 21h --canary 10% --change-after 0s --encoding otlp-proto";
const BUDGETS: &str = "[[budget]]\nname = 'task'\nper = 'task'\nusd = 5
    [[budget]]\nname = 'user'\nper = 'user'\nusd = 5000\nwindow = '24h'
    [[budget]]\nname = 'agent'\nper = 'agent'\nusd = 100000\nwindow = 'month'";

/// Prints a row of the table, and gives the last result.
fn time<T>(name: &str, rounds: usize, mut run: impl FnMut() -> Result<T>) -> Result<T> {
    let (mut millis, mut result) = (Vec::new(), None);
    for _ in 0..rounds {
        let started = Instant::now();
        result = Some(run()?);
        millis.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    println!("| {name} | {rounds} | {:.1} | {:.1} |", quantile(millis.clone(), 0.5), quantile(millis, 0.99));
    result.context("no rounds")
}

fn covers_all(counts: [&Value; 2]) -> Result<()> {
    let tasks: u64 = counts.iter().filter_map(|count| count.as_u64()).sum();
    ensure!(tasks > TASKS * 99 / 100, "only {tasks} tasks were covered");
    Ok(())
}

fn measure(server: &Server) -> Result<()> {
    let ask = || server.send("GET /api/v1/canary?baseline=v42&candidate=v43", "");
    // The first drift check begins five seconds after the start.
    std::thread::sleep(Duration::from_secs(6));
    let started = Instant::now();
    time("Canary verdict, during a drift check", 5, ask)?;
    server.wait_until_quiet()?;
    eprintln!("The drift check took {:.0} s.", started.elapsed().as_secs_f64());
    let verdict = time("Canary verdict", 20, ask)?;
    covers_all([&verdict["baseline_tasks"], &verdict["candidate_tasks"]])?;

    let step = |step: u32| json!({ "trace_id": "live", "span_id": step, "parent_span_id": "root", "kind": "llm", "cost_usd": 0.001 });
    let advice = std::thread::scope(|threads| {
        let pusher = threads.spawn(|| {
            (0..100).try_for_each(|index| server.send("POST /api/v1/records", &step(index).to_string()).map(drop))
        });
        let advice = time("Budget advice, beside pushes", 20_000, || {
            server.send("GET /api/v1/budget?trace_id=live&user_id=user-1&agent=coder", "")
        });
        pusher.join().unwrap_or(Ok(())).and(advice)
    })?;
    ensure!(advice["budgets"].as_array().is_some_and(|budgets| budgets.len() == 3), "{advice}");
    let mut number = 0;
    time("From a push to the list of tasks", 10, || {
        number += 1;
        server.send(
            "POST /api/v1/records",
            &json!({ "agent": format!("pushed-{number}"), "success": true }).to_string(),
        )?;
        while server.send(&format!("GET /api/v1/tasks?since=1m&agent=pushed-{number}"), "")?["rows"][0].is_null() {}
        Ok(())
    })?;
    if let Some(python) = std::env::var_os("TRACELAKE_TEST_PYTHON") {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/time_pages.py");
        ensure!(Command::new(python).arg(script).arg(&server.address).status()?.success(), "the pages did not load");
    }
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (lake, config) = (folder.path().join("lake"), folder.path().join("budgets.toml"));
    let mut generator =
        command(&lake).args(TRAFFIC.split(' ')).args(["--tasks", &TASKS.to_string()]).stdout(Stdio::piped()).spawn()?;
    let loaded = command(&lake).args(["ingest", "-"]).stdin(generator.stdout.take().context("no pipe")?).status()?;
    ensure!(generator.wait()?.success() && loaded.success(), "the lake was not loaded");

    println!("| What | Times | Median, ms | p99, ms |\n|---|--:|--:|--:|");
    let report =
        time("Cost report, as a command", 5, || tracelake(&lake, &["report", "--since", "12h", "--format", "json"]))?;
    let report: Value = serde_json::from_slice(&report)?;
    covers_all([&report["tasks"], &report["previous"]["tasks"]])?;

    for flags in ["--since 11h", "--since 11h --metric spend", "--baseline v42 --candidate v43 --metric latency"] {
        let arguments: Vec<_> = ["explain", "--format", "json"].into_iter().chain(flags.split(' ')).collect();
        let explanation: Value =
            serde_json::from_slice(&time(&format!("`explain {flags}`"), 5, || tracelake(&lake, &arguments))?)?;
        covers_all([&explanation["tasks_before"], &explanation["tasks_after"]])?;
    }

    std::fs::write(&config, BUDGETS)?;
    measure(&Server::start(&lake, &["--config".as_ref(), config.as_ref()])?)
}
