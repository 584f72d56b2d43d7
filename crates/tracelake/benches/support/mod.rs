use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

/// Runs a command to its end, and gives what it printed.
pub(crate) fn tracelake(lake: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new(env!("CARGO_BIN_EXE_tracelake"))
        .arg("--lake")
        .arg(lake)
        .args(args)
        .env_remove("TRACELAKE_CONFIG")
        .stdin(Stdio::null())
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
