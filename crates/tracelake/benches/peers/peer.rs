//! The peers, which run in Python.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::support::output_of;

pub(crate) const ENGINES: [&str; 2] = ["duckdb", "clickhouse"];

#[derive(Deserialize)]
pub(crate) struct Step {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    /// The rows of each statement.
    pub(crate) results: Value,
}

fn own_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers").join(name)
}

/// `TRACELAKE_BENCH_PYTHON`, else an environment that it makes in the target folder.
fn python() -> Result<&'static Path> {
    static PYTHON: OnceLock<PathBuf> = OnceLock::new();
    if let Some(python) = PYTHON.get() {
        return Ok(python);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let given = std::env::var_os("TRACELAKE_BENCH_PYTHON").map(PathBuf::from);
    if given.is_none() {
        output_of(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        output_of(
            Command::new(folder.join("bin/pip")).args(["install", "--requirement"]).arg(own_file("requirements.txt")),
        )?;
    }
    Ok(PYTHON.get_or_init(|| given.unwrap_or(folder.join("bin/python"))))
}

/// The steps run in one process, in `folder`. Its start is not timed.
pub(crate) fn run(engine: &str, folder: &Path, is_plain: bool, input: &Path, steps: &[&str]) -> Result<Vec<Step>> {
    std::fs::create_dir_all(folder)?;
    let traffic = if is_plain { "plain" } else { "messy" };
    let lines = output_of(
        Command::new(python()?)
            .arg(own_file("run.py"))
            .args([engine, traffic])
            .arg(input)
            .args(steps)
            .current_dir(folder),
    )?;
    Ok(serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?)
}
