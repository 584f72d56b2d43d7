//! What the tests share.

mod client;
#[path = "../shared/compare.rs"]
mod compare;
mod model_server;
mod records;
mod sandbox;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) use self::client::*;
pub(crate) use self::compare::*;
pub(crate) use self::model_server::*;
pub(crate) use self::records::*;
pub(crate) use self::sandbox::*;
pub(crate) use self::server::*;

pub(crate) const TASK_TRUTH: &str = "SELECT * FROM tasks ORDER BY trace_id";

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn from_environment(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}; .ci/run shows how"))
}

/// One of the scripts in `tests/clients`.
pub(crate) fn python(script: &str, args: &[&str]) -> Command {
    let mut command = Command::new(from_environment("TRACELAKE_TEST_PYTHON"));
    command.arg(repository().join("tests/clients").join(script)).args(args);
    command
}

/// Gives what it printed.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The deadline only ends a hang; nothing is asserted about speed.
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(120) {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    false
}

pub(crate) fn now_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Compares a file with what the code would write there, or with `UPDATE_GENERATED` set, writes it.
#[track_caller]
pub(crate) fn assert_generated(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(repository().join(path), expected).unwrap();
    }
    let is_current = std::fs::read_to_string(repository().join(path)).unwrap() == expected;
    assert!(is_current, "{path} is out of date; run this test with UPDATE_GENERATED=1");
}
