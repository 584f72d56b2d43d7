use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

pub(crate) fn command(lake: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracelake"));
    command.arg("--lake").arg(lake).stdin(Stdio::null());
    for name in ["TRACELAKE_CONFIG", "TRACELAKE_TOKEN", "TRACELAKE_READ_TOKEN", "TRACELAKE_WRITE_TOKEN"] {
        command.env_remove(name);
    }
    command
}

/// Runs a command to its end, and gives what it printed.
pub(crate) fn tracelake(lake: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let output = command(lake).args(args).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
