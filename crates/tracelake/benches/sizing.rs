//! What each role costs alone, and where a lake saturates.
//!
//! `cargo bench --bench sizing`, or some of its parts: `-- steady backlog commits`. The last needs MinIO, whose
//! program `TRACELAKE_TEST_MINIO` names.
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::support::broker::Broker;
use crate::support::{Server, command, count, free_address, output_of, serve};

const SPANS_A_TASK: f64 = 9.0;
/// Tasks take a while, so spans reach their full rate only after this.
const WARM_UP: Duration = Duration::from_secs(40);
const STEADY: Duration = Duration::from_secs(60);

fn row(what: &str, figures: &[(&str, f64)]) {
    let figures: Vec<_> = figures.iter().map(|(name, value)| format!("{name} {value:.3}")).collect();
    println!("{what}: {}", figures.join(", "));
}

fn wait_until(mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        ensure!(started.elapsed() < Duration::from_secs(600), "gave up waiting");
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// Live traffic, with an ingester and a refresher that are processes of their own.
fn steady(what: &str, spans_a_day: f64, text: &str) -> Result<()> {
    let broker = Broker::start(&["live"])?;
    let (lake, topic) = (broker.folder.path().join("lake"), format!("--brokers {} --topic live", broker.address()));
    let (ingester, refresher) = (serve(&lake, &format!("--role ingest {topic}"))?, serve(&lake, "--role refresh")?);
    let seconds = (WARM_UP + STEADY).as_secs() + 10;
    let tasks = (spans_a_day / 86_400.0 / SPANS_A_TASK * seconds as f64).round();
    let traffic = format!("generate --live --duration {seconds}s --tasks {tasks} {topic} {text}");
    let mut generator = command(&lake).args(traffic.split_whitespace()).stderr(Stdio::null()).spawn()?;
    std::thread::sleep(WARM_UP);
    let totals = || {
        let (spans, commits) = (ingester.metric("spans_total")?, ingester.metric("commit_seconds_count")?);
        anyhow::Ok([spans, commits, ingester.cpu_seconds()?, refresher.cpu_seconds()?])
    };
    let (before, (), after, lag) = (totals(), std::thread::sleep(STEADY), totals(), refresher.metric("lag_seconds"));
    generator.kill().and_then(|()| generator.wait())?;
    let (before, after) = (before?, after?);
    let [spans, commits, ingest, refresh] =
        std::array::from_fn(|index| (after[index] - before[index]) / STEADY.as_secs_f64());
    row(what, &[("spans a second", spans), ("commits a second", commits), ("lag, s", lag?)]);
    row("  ingest", &[("cores", ingest), ("peak MiB", ingester.mebibytes("VmHWM")?)]);
    row("  refresh", &[("cores", refresh), ("peak MiB", refresher.mebibytes("VmHWM")?)]);
    Ok(())
}

/// Each role at full speed, one after the other.
fn backlog(what: &str, tasks: u64, text: &str) -> Result<()> {
    let broker = Broker::start(&["backlog"])?;
    let (lake, topic) = (broker.folder.path().join("lake"), format!("--brokers {} --topic backlog", broker.address()));
    output_of(
        command(&lake).args(format!("generate --tasks {tasks} --duration 1h {topic} {text}").split_whitespace()),
    )?;
    let ingester = serve(&lake, &format!("--role ingest {topic}"))?;
    wait_until(|| Ok(ingester.metric("kafka_lag_records")? > 0.0))?;
    wait_until(|| Ok(ingester.metric("kafka_lag_records")? == 0.0))?;
    ingester.wait_until_quiet()?;
    let (spans, commits) = (ingester.metric("spans_total")?, ingester.metric("commit_seconds_count")?);
    let bytes = |table: &'static str| {
        let files = walkdir::WalkDir::new(lake.join(table)).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        (table, files.map(|file| file.len() as f64).sum::<f64>() / spans)
    };
    // Before compaction, which leaves the files that it replaces for a while.
    let facts = ["spans", "scores"].map(bytes);
    let refresher = serve(&lake, "--role refresh")?;
    wait_until(|| Ok(refresher.metric("lag_seconds")? < 2.0))?;
    let derived = ["calls", "tasks"].map(bytes);
    row(what, &[("spans", spans), ("spans a commit", spans / commits)]);
    for (role, server) in [("  ingest", &ingester), ("  refresh", &refresher)] {
        let (cpu, peak) = (server.cpu_seconds()?, server.mebibytes("VmHWM")?);
        row(role, &[("spans a CPU-second", spans / cpu), ("peak MiB", peak)]);
    }
    row("  bytes a span", &[facts, derived].concat());
    ensure!(count(&lake, "tasks")? == tasks as f64, "tasks are missing");
    Ok(())
}

/// Ingesters on MinIO that each commit one span after another, as fast as they can.
fn commits() -> Result<()> {
    const KEY: &str = "tracelake-bench";
    const LENGTH: Duration = Duration::from_secs(15);
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    std::fs::create_dir_all(folder.path().join("data/traces"))?;
    let mut minio = Command::new(std::env::var("TRACELAKE_TEST_MINIO").context("set TRACELAKE_TEST_MINIO")?);
    minio
        .args(["server", "--quiet", "--address", &address.to_string(), "--certs-dir", "certs", "data"])
        .current_dir(&folder);
    minio.envs([
        ("MINIO_ROOT_USER", KEY),
        ("MINIO_ROOT_PASSWORD", KEY),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
    ]);
    let mut minio = minio.env("MINIO_CALLHOME_ENABLE", "off").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let endpoint = format!("http://{address}");
    let measure = |writers: usize| {
        let start = |role: &str| {
            let mut serve = command(format!("s3://traces/{writers}").as_ref());
            serve.envs([
                ("AWS_ENDPOINT_URL", endpoint.as_str()),
                ("AWS_ALLOW_HTTP", "true"),
                ("AWS_REGION", "us-east-1"),
            ]);
            Server::run(
                serve
                    .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
                    .args(["serve", "--role", role]),
            )
        };
        let servers = (0..writers).map(|_| start("ingest")).collect::<Result<Vec<_>>>()?;
        let (started, span) = (Instant::now(), json!({ "kind": "tool" }).to_string());
        std::thread::scope(|threads| {
            for server in &servers {
                threads.spawn(|| {
                    while started.elapsed() < LENGTH && server.send("POST /api/v1/records", &span).is_ok() {}
                });
            }
        });
        let total = |name| servers.iter().map(|server| server.metric(name)).sum::<Result<f64>>();
        let (commits, seconds) = (total("commit_seconds_count")?, total("commit_seconds_sum")?);
        let figures =
            [("commits a second", commits / started.elapsed().as_secs_f64()), ("ms each", 1000.0 * seconds / commits)];
        row(&format!("{writers} ingesters on MinIO"), &figures);
        anyhow::Ok(())
    };
    let measured = wait_until(|| Ok(std::net::TcpStream::connect(address).is_ok()))
        .and_then(|()| [1, 2, 4, 8].into_iter().try_for_each(measure));
    minio.kill().and_then(|()| minio.wait())?;
    measured
}

fn main() -> Result<()> {
    let parts: Vec<_> = std::env::args().skip(1).filter(|part| !part.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    if is_wanted("steady") {
        steady("10 million spans a day", 1e7, "")?;
        steady("1 billion spans a day", 1e9, "")?;
        steady("1 billion spans a day, with text", 1e9, "--text")?;
    }
    if is_wanted("backlog") {
        backlog("A backlog", 440_000, "")?;
        backlog("A backlog with text", 110_000, "--text")?;
    }
    if is_wanted("commits") {
        commits()?;
    }
    Ok(())
}
