//! What masking adds to a load of spans with text.
//!
//! `cargo bench --bench masking`
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use anyhow::{Result, ensure};

use crate::support::{count, quantile, timed, tracelake};

const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("masked"), "")?;
    std::fs::write(path("plain"), "[ingest.mask]\nsecrets = false")?;
    println!("| Input | Not masked, s | Masked, s | Ratio |\n|---|--:|--:|--:|");
    for (encoding, file) in [("otlp-json", "traffic.jsonl"), ("otlp-proto", "traffic.pb")] {
        let flags = ["generate", "--tasks", "30000", "--text", "--encoding", encoding, "--output", &path(file)];
        tracelake(folder.path(), &flags)?;
        let mut seconds = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (settings, seconds) in ["plain", "masked"].into_iter().zip(&mut seconds) {
                let lake = tempfile::tempdir()?;
                seconds
                    .push(timed(|| tracelake(lake.path(), &["ingest", &path(file), "--config", &path(settings)]))?.0);
                ensure!(count(lake.path(), "spans WHERE input IS NOT NULL")? > 30_000.0, "the spans have no text");
            }
        }
        let [plain, masked] = seconds.map(|seconds| quantile(seconds, 0.5));
        println!("| {encoding} | {plain:.2} | {masked:.2} | {:.2} |", masked / plain);
    }
    Ok(())
}
