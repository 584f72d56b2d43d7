//! Loads a million generated spans from a file in each encoding, up to queryable `tasks`.
//!
//! `cargo bench --bench load`

mod support;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::Value;

use crate::support::tracelake;

/// Gives a little over a million spans.
const TASKS: &str = "111000";
const ROUNDS: usize = 3;

/// Runs in a process of its own, whose children's peak memory is then that of this one load.
fn measure(lake: &Path, file: &str) -> Result<()> {
    let started = Instant::now();
    tracelake(lake, &["ingest", file])?;
    println!("[{}, {}]", started.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss());
    Ok(())
}

fn main() -> Result<()> {
    if let [_, action, lake, file] = &std::env::args().collect::<Vec<_>>()[..]
        && action == "measure"
    {
        return measure(Path::new(lake), file);
    }
    println!(
        "{:<11} {:>9} {:>8} {:>8} {:>15} {:>14} {:>9} {:>14}",
        "encoding", "spans", "file MB", "seconds", "spans a second", "ratio to flat", "peak MiB", "bytes a span"
    );
    let mut flat_rate = None;
    for encoding in ["flat", "otlp-json", "otlp-proto"] {
        let folder = tempfile::tempdir()?;
        let (file, lake) = (folder.path().join("traffic").display().to_string(), folder.path().join("lake"));
        tracelake(
            &lake,
            &["generate", "--tasks", TASKS, "--start", "2026-11-02", "--encoding", encoding, "--output", &file],
        )?;
        let (mut seconds, mut peak_kib) = (f64::INFINITY, 0.0_f64);
        for _ in 0..ROUNDS {
            let _ = std::fs::remove_dir_all(&lake);
            let output = Command::new(std::env::current_exe()?)
                .arg("measure")
                .arg(&lake)
                .arg(&file)
                .stderr(Stdio::inherit())
                .output()?;
            let [elapsed, memory]: [f64; 2] = serde_json::from_slice(&output.stdout)?;
            (seconds, peak_kib) = (seconds.min(elapsed), peak_kib.max(memory));
        }
        let counts = "SELECT (SELECT count(*) FROM spans) AS spans, (SELECT count(*) FROM tasks) AS tasks";
        let counts: Value = serde_json::from_slice(&tracelake(&lake, &["sql", counts, "--format", "jsonl"])?)?;
        ensure!(counts["tasks"].as_u64() == TASKS.parse().ok(), "the load gave {counts}");
        let spans = counts["spans"].as_f64().context("no count of spans")?;
        let stored: u64 =
            lake.join("spans").read_dir()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum();
        let (rate, megabytes) = (spans / seconds, std::fs::metadata(&file)?.len() / 1_000_000);
        let ratio = rate / *flat_rate.get_or_insert(rate);
        println!(
            "{encoding:<11} {spans:>9} {megabytes:>8} {seconds:>8.2} {rate:>15.0} {ratio:>14.2} {:>9.0} {:>14.1}",
            peak_kib / 1024.0,
            stored as f64 / spans
        );
    }
    Ok(())
}
