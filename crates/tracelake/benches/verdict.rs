//! Asks a running server for a verdict over a million tasks.
//!
//! `cargo bench --bench verdict`

mod support;

use std::io::{BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_traffic::{Canary, Scenario, Tasks};

use crate::support::tracelake;

const TASKS: u64 = 1_000_000;
const ROUNDS: usize = 9;

/// One row for each task, since a verdict reads only `tasks`. All of them are within the rollout.
fn write_tasks(path: &std::path::Path) -> Result<()> {
    let start = Time(1_793_577_600_000_000);
    let scenario = Scenario {
        canary: Some(Canary { start, share: 0.1 }),
        ..Scenario::steady(1, start, Duration::from_secs(86_400), TASKS)
    };
    let mut file = BufWriter::new(std::fs::File::create(path)?);
    for task in Tasks::new(&scenario) {
        let (truth, first) = (&task.truth, &task.spans[0]);
        let row = json!({
            "trace_id": truth.trace_id,
            "agent": truth.agent,
            "release": truth.release,
            "task_type": truth.task_type,
            "session_id": first.session_id,
            "start_time": first.start_time,
            "end_time": task.spans.iter().filter_map(|span| span.end_time).max(),
            "success": truth.success,
            "cost_usd": truth.cost_usd,
            "output_tokens": truth.output_tokens,
            "reasoning_tokens": truth.reasoning_tokens,
        });
        writeln!(file, "{row}")?;
    }
    Ok(file.flush()?)
}

fn ask(address: &str) -> Result<(Value, f64)> {
    let (started, mut stream, mut response) = (Instant::now(), TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET /api/v1/canary?baseline=v42&candidate=v43 HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut response)?;
    Ok((serde_json::from_str(response.split_once("\r\n\r\n").context("no body")?.1)?, started.elapsed().as_secs_f64()))
}

fn measure(address: &str) -> Result<()> {
    let is_up = |_: &u32| {
        std::thread::sleep(Duration::from_millis(100));
        TcpStream::connect(address).is_ok()
    };
    (0..100).find(is_up).context("the server did not start")?;
    let (report, first) = ask(address)?;
    let tasks = report["baseline_tasks"].as_u64().zip(report["candidate_tasks"].as_u64()).map_or(0, |(a, b)| a + b);
    ensure!(tasks > TASKS * 99 / 100, "the verdict left tasks out: {report}");
    let mut seconds = (0..ROUNDS).map(|_| Ok(ask(address)?.1)).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    let (median, slowest) = (seconds[ROUNDS / 2], seconds[ROUNDS - 1]);
    println!(
        "{} over {tasks} tasks: first {first:.2} s, then median {median:.2} s and slowest {slowest:.2} s of {ROUNDS}",
        report["verdict"]
    );
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (file, lake) = (folder.path().join("tasks.jsonl"), folder.path().join("lake"));
    write_tasks(&file)?;
    tracelake(&lake, &["ingest", &file.display().to_string()])?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracelake"));
    command
        .args(["serve", "--listen", &address, "--lake"])
        .arg(&lake)
        .env_remove("TRACELAKE_CONFIG")
        .env_remove("TRACELAKE_TOKEN");
    let mut server = command.stderr(Stdio::null()).spawn()?;
    let measured = measure(&address);
    server.kill()?;
    server.wait()?;
    measured
}
