//! Verdicts, budgets, the report and the dashboard, over a million tasks with all their spans.
//!
//! `cargo bench --bench serve`. With `TRACELAKE_TEST_PYTHON` set, as `.ci/run` sets it, pages are timed in Chromium.

mod support;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::support::{command, tracelake};

const TASKS: u64 = 1_000_000;
const TRAFFIC: &str = "generate --start 21h --duration 21h --canary 10% --change-after 0s --encoding otlp-proto";
const BUDGETS: &str = "[[budget]]\nname = 'task'\nper = 'task'\nusd = 5
    [[budget]]\nname = 'user'\nper = 'user'\nusd = 5000\nwindow = '24h'
    [[budget]]\nname = 'agent'\nper = 'agent'\nusd = 100000\nwindow = 'month'";

fn send(address: &str, route: &str, body: &str) -> Result<Value> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    stream.write_all(format!("{route} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    stream.read_to_string(&mut response)?;
    ensure!(response.contains(" 200 OK"), "{response}");
    Ok(serde_json::from_str(response.split_once("\r\n\r\n").context("no body")?.1)?)
}

/// Prints a row of the table, and gives the last result.
fn time<T>(name: &str, rounds: usize, mut run: impl FnMut() -> Result<T>) -> Result<T> {
    let (mut millis, mut result) = (Vec::new(), None);
    for _ in 0..rounds {
        let started = Instant::now();
        result = Some(run()?);
        millis.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    millis.sort_by(f64::total_cmp);
    println!("| {name} | {rounds} | {:.1} | {:.1} |", millis[rounds / 2], millis[(rounds * 99).div_ceil(100) - 1]);
    result.context("no rounds")
}

fn covers_all(counts: [&Value; 2]) -> Result<()> {
    let tasks: u64 = counts.iter().filter_map(|count| count.as_u64()).sum();
    ensure!(tasks > TASKS * 99 / 100, "only {tasks} tasks were covered");
    Ok(())
}

/// Waits until the server has used less than a fifth of a core for a second.
fn wait_until_quiet(server: u32) -> Result<()> {
    let ticks = || -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{server}/stat"))?;
        Ok(status.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum())
    };
    loop {
        let before = ticks()?;
        std::thread::sleep(Duration::from_secs(1));
        if ticks()? - before < 20 {
            return Ok(());
        }
    }
}

fn measure(address: &str, server: u32) -> Result<()> {
    let is_up = |_: &u32| {
        std::thread::sleep(Duration::from_millis(100));
        send(address, "GET /api/v1/budget", "").is_ok()
    };
    (0..100).find(is_up).context("the server did not start")?;
    let ask = || send(address, "GET /api/v1/canary?baseline=v42&candidate=v43", "");
    // The first drift check begins five seconds after the start.
    std::thread::sleep(Duration::from_secs(6));
    let started = Instant::now();
    time("Canary verdict, during a drift check", 5, ask)?;
    wait_until_quiet(server)?;
    eprintln!("The drift check took {:.0} s.", started.elapsed().as_secs_f64());
    let verdict = time("Canary verdict", 20, ask)?;
    covers_all([&verdict["baseline_tasks"], &verdict["candidate_tasks"]])?;

    let step = |step: u32| json!({ "trace_id": "live", "span_id": step, "parent_span_id": "root", "kind": "llm", "cost_usd": 0.001 });
    let advice = std::thread::scope(|threads| {
        let pusher = threads.spawn(|| {
            (0..100).try_for_each(|index| send(address, "POST /api/v1/records", &step(index).to_string()).map(drop))
        });
        let advice = time("Budget advice, beside pushes", 20_000, || {
            send(address, "GET /api/v1/budget?trace_id=live&user_id=user-1&agent=coder", "")
        });
        pusher.join().unwrap_or(Ok(())).and(advice)
    })?;
    ensure!(advice["budgets"].as_array().is_some_and(|budgets| budgets.len() == 3), "{advice}");
    let mut number = 0;
    time("From a push to the list of tasks", 10, || {
        number += 1;
        send(
            address,
            "POST /api/v1/records",
            &json!({ "agent": format!("pushed-{number}"), "success": true }).to_string(),
        )?;
        while send(address, &format!("GET /api/v1/tasks?since=1m&agent=pushed-{number}"), "")?["rows"][0].is_null() {}
        Ok(())
    })?;
    if let Some(python) = std::env::var_os("TRACELAKE_TEST_PYTHON") {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/time_pages.py");
        ensure!(Command::new(python).arg(script).arg(address).status()?.success(), "the pages did not load");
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

    std::fs::write(&config, BUDGETS)?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let mut server =
        command(&lake).args(["serve", "--listen", &address, "--config"]).arg(config).stderr(Stdio::null()).spawn()?;
    let measured = measure(&address, server.id());
    server.kill()?;
    server.wait()?;
    measured
}
