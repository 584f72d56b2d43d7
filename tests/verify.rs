//! `verify` passes a sound lake, and names each kind of damage.

use std::path::PathBuf;

use serde_json::{Value, json};
use tracelake_traffic::BuiltInBroker;

use crate::kafka::{produce, producer};
use crate::support::Sandbox;

/// Three commits from a topic, of two tasks each.
fn lake() -> Sandbox {
    let (broker, sandbox) = (BuiltInBroker::start(&["t"], 1).unwrap(), Sandbox::new());
    for _ in 0..3 {
        produce(&producer(&broker.address(), &[]), "t", ["{\"success\":true}"; 2]);
        sandbox.sh(&format!("ingest --brokers {} --topic t", broker.address())).exits(0);
    }
    sandbox
}

fn entry(table: &str, version: u32) -> String {
    format!("lake/{table}/_delta_log/{version:020}.json")
}

fn data_files(sandbox: &Sandbox, table: &str) -> Vec<PathBuf> {
    let files = sandbox.files(&format!("lake/{table}")).into_iter().map(|(path, _)| path);
    files.filter(|path| path.extension().unwrap() == "parquet").collect()
}

#[track_caller]
fn assert_problem(sandbox: &Sandbox, check: &str, detail: &str) {
    let findings: Vec<Value> = serde_json::from_str(&sandbox.sh("verify --format json").exits(1).out).unwrap();
    let is_it = |finding: &Value| {
        finding["level"] == "problem"
            && finding["check"] == check
            && finding["detail"].as_str().unwrap().contains(detail)
    };
    assert!(findings.iter().any(is_it), "{}", json!(findings));
}

#[test]
fn offsets_that_skip_or_repeat_are_found() {
    let sandbox = lake();
    assert!(sandbox.sh("verify").exits(0).says("sound").out.contains("6 tasks and their calls equal"));
    let sound = std::fs::read_to_string(sandbox.path(&entry("spans", 3))).unwrap();
    for (stored, complaint) in [(5, "skips offsets 4 to 4"), (1, "repeats offsets 1 to 3")] {
        sandbox.write(&entry("spans", 3), sound.replace("\"stored\":4", &format!("\"stored\":{stored}")));
        assert_problem(&sandbox, "offsets", complaint);
    }
    sandbox.write(
        &entry("spans", 3),
        sound.lines().filter(|line| !line.starts_with("{\"add")).collect::<Vec<_>>().join("\n"),
    );
    assert_problem(&sandbox, "files", "its files have 4 rows, but tracelake committed 6");
    std::fs::remove_file(sandbox.path(&entry("spans", 2))).unwrap();
    assert_problem(&sandbox, "files", "entry 2 of the log is missing");
}

#[test]
fn missing_and_damaged_files_are_found_and_a_rebuild_mends_derived_ones() {
    let sandbox = lake();
    std::fs::remove_file(&data_files(&sandbox, "tasks")[0]).unwrap();
    assert_problem(&sandbox, "files", "is missing. Run `tracelake rebuild`");
    sandbox.sh("rebuild").exits(0);
    sandbox.sh("verify").exits(0);
    let file = &data_files(&sandbox, "spans")[0];
    let mut bytes = std::fs::read(file).unwrap();
    bytes[4..200].fill(0xff);
    std::fs::write(file, &bytes).unwrap();
    assert_problem(&sandbox, "files", "does not match its checksum");
    std::fs::write(file, &bytes[..100]).unwrap();
    assert_problem(&sandbox, "files", "has 100 bytes");
}

#[test]
fn tasks_that_differ_from_their_facts_are_named() {
    let sandbox = Sandbox::with(&[json!({ "trace_id": "first", "success": true })]);
    sandbox.load(&[json!({ "kind": "score", "trace_id": "first", "name": "success", "value": 0 })]);
    // The cursor moves on, and the row stays as it was.
    let last = entry("tasks", sandbox.files("lake/tasks/_delta_log").len() as u32 - 1);
    let revision = std::fs::read_to_string(sandbox.path(&last)).unwrap();
    sandbox.write(&last, revision.lines().filter(|line| line.starts_with("{\"txn")).collect::<Vec<_>>().join("\n"));
    assert_problem(&sandbox, "derived", "differ from their facts: first");
}

#[test]
fn a_copy_whose_tasks_are_newer_than_its_spans_is_derived_again() {
    let sandbox = lake();
    std::fs::remove_file(sandbox.path(&entry("spans", 3))).unwrap();
    assert_problem(&sandbox, "derived", "facts that the lake lacks");
    sandbox.sh("maintain").exits(0);
    sandbox.sh("verify").exits(0);
    assert_eq!(sandbox.count("tasks"), 4);
}
