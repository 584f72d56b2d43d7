//! A lake on a real S3 server, on Azurite, and on a disk that fills.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::real_kafka::Topic;
use crate::real_servers::{Azure, S3};
use crate::support::{Sandbox, Server, from_environment};

#[test]
#[ignore = "needs MinIO"]
fn every_command_works_on_s3() {
    let s3 = S3::new();
    try_every_command(s3.sandbox());
}

#[test]
#[ignore = "needs Azurite"]
fn every_command_works_on_azure() {
    let azure = Azure::new();
    try_every_command(azure.sandbox());
}

fn try_every_command(sandbox: Sandbox) {
    sandbox.sh("sql SELECT").exits(1).says("there is no lake at ");
    sandbox.sh("generate --tasks 300 --start 20d --duration 19d --output traffic.jsonl --truth truth.jsonl").exits(0);
    sandbox.sh("ingest traffic.jsonl").exits(0);
    sandbox.assert_tasks_are_the_truth();
    sandbox.configure("[retention]\nspans = '10d'");
    sandbox.sh("maintain").exits(0).says("rows of spans");
    sandbox.sh("rebuild").exits(0);
    sandbox.assert_tasks_are_the_truth();
    sandbox.sh("report --since 7d").exits(0);
    let first = sandbox.table("SELECT min(trace_id) FROM spans")[0][0].as_str().unwrap().to_owned();
    sandbox.sh(&format!("trace {first}")).exits(0);
    sandbox.sh(&format!("forget --trace {first}")).exits(0).says("1 row of tasks");
    sandbox.sh("verify").exits(0);
    let answer = sandbox.serve("").send(
        "POST /api/v1/sql",
        &["Content-Type: application/json"],
        br#"{"sql":"SELECT count(*) AS n FROM tasks"}"#,
    );
    assert_eq!(answer.json(), json!([{ "n": 299 }]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_load_outlasts_a_spell_of_errors_and_a_request_that_times_out() {
    let s3 = S3::new();
    for (answer, count) in [("HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", 6), ("", 1)] {
        let mut sandbox = s3.sandbox();
        sandbox.environment.push(("AWS_TIMEOUT", "3s".into()));
        s3.fail_first_requests_of(&mut sandbox, answer, count);
        sandbox.load(&[json!({ "trace_id": count, "success": true })]);
    }
    assert_eq!(s3.sandbox().count("tasks"), 2);
}

#[test]
#[ignore = "needs MinIO"]
fn a_wrong_key_bucket_or_scheme_is_explained() {
    let s3 = S3::new();
    for (name, value, advice) in [
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", "AWS_SECRET_ACCESS_KEY"),
        ("AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP=true"),
        ("TRACELAKE_LAKE", "s3://absent/lake", "check that the bucket exists"),
        ("TRACELAKE_LAKE", "ftp://127.0.0.1/lake", "s3://BUCKET/PREFIX"),
    ] {
        let mut sandbox = s3.sandbox();
        sandbox.environment.push((name, value.into()));
        assert!(
            !sandbox.pipe(&["ingest", "-"], b"{\"success\":true}").exits(1).says(advice).err.contains("wrong-secret")
        );
    }
}

#[test]
#[ignore = "needs MinIO and Apache Kafka"]
fn an_idle_server_asks_its_store_at_most_once_a_second_and_wakes_for_another_processs_spans() {
    const WATCHED_SECONDS: u64 = 120;
    let (s3, topic) = (S3::new(), Topic::new(1));
    let (direct, mut watched) = (s3.sandbox(), s3.sandbox());
    let requests = s3.note_requests_of(&mut watched);
    let sender = direct.serve("--role ingest");
    let server = watched.serve(&topic.flags());
    topic.send_tasks(10);
    server.wait_until("the tasks", || direct.count("tasks") == 10);
    // Starting up ends with a look for stray files, which a busy machine delays and which then waits for six hours.
    server.wait_until("the look for stray files", || {
        let is_of_the_last_table = |line: &String| line.contains("delimiter=") && line.ends_with("audit%2F");
        requests.lock().unwrap().iter().any(is_of_the_last_table)
    });
    let mut seen = 0;
    server.wait_until("it to fall quiet", || {
        std::thread::sleep(Duration::from_secs(3));
        let count = requests.lock().unwrap().len();
        count - std::mem::replace(&mut seen, count) < 6
    });

    requests.lock().unwrap().clear();
    for _ in 0..WATCHED_SECONDS / 15 {
        std::thread::sleep(Duration::from_secs(15));
        assert_eq!(server.metric("ready"), Some(1.0));
    }

    let mut idle = requests.lock().unwrap().clone();
    idle.sort();
    let dear = idle.iter().filter(|line| line.starts_with("PUT") || line.contains("list-type")).count();
    println!("{} requests in {WATCHED_SECONDS} s, of which {dear} wrote or listed", idle.len());
    assert!((20..=WATCHED_SECONDS).contains(&(idle.len() as u64)), "{idle:#?}");
    assert_eq!(sender.send("POST /api/v1/records", &[], b"{\"success\":true}").status, 200);
    server.wait_until("the new task", || direct.count("tasks") == 11);
}

#[track_caller]
pub(crate) fn wait_for_outage(server: &Server) {
    server
        .wait_until("the outage to show", || server.get("/readyz").0 == 503 && server.metric("store_up") == Some(0.0));
    assert_eq!((server.metric("ready"), server.get("/healthz").0), (Some(0.0), 200));
}

#[track_caller]
pub(crate) fn wait_until_ready(server: &Server) {
    server.wait_until("it to be ready", || server.get("/readyz").0 == 200);
}

#[test]
#[ignore = "needs MinIO"]
fn a_store_that_hangs_shows_and_pushes_are_told_to_come_again() {
    let s3 = S3::new();
    let sandbox = s3.sandbox();
    let server = sandbox.serve("");
    let push =
        || server.send("POST /api/v1/records", &[], b"{\"trace_id\":\"t\",\"span_id\":\"s\",\"success\":true}").status;
    wait_until_ready(&server);
    s3.signal(Signal::SIGSTOP);
    assert_eq!(push(), 503);
    wait_for_outage(&server);
    s3.signal(Signal::SIGCONT);
    wait_until_ready(&server);
    assert_eq!(push(), 200);
    server.wait_until("the task", || sandbox.count("tasks") == 1);
}

/// `TRACELAKE_TEST_SMALL_DISK` is a folder on a file system of a few megabytes.
#[test]
#[ignore = "needs Apache Kafka and a small file system"]
fn a_full_disk_holds_records_in_kafka_until_there_is_room() {
    let (topic, mut sandbox) = (Topic::new(1), Sandbox::new());
    let disk = tempfile::tempdir_in(from_environment("TRACELAKE_TEST_SMALL_DISK")).unwrap();
    sandbox.environment.push(("TRACELAKE_LAKE", disk.path().join("lake").display().to_string()));
    let server = sandbox.serve(&topic.flags());
    topic.send_tasks(10);
    server.wait_until("the first tasks", || sandbox.count("tasks") == 10);

    let mut filler = std::fs::File::create(disk.path().join("filler")).unwrap();
    let mut fill = || std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err().kind();
    assert_eq!(fill(), std::io::ErrorKind::StorageFull);
    topic.send_tasks(500);
    // The server frees a little whenever a write of its own fails.
    server.wait_until("a full disk", || {
        fill() == std::io::ErrorKind::StorageFull && server.get("/readyz").1.contains("No space left")
    });
    assert_eq!(sandbox.count("tasks"), 10);
    filler.set_len(0).unwrap();
    server.wait_until("the rest", || sandbox.count("tasks") >= 510);
    wait_until_ready(&server);
    assert_eq!(sandbox.count("spans"), 510);
    sandbox.sh("verify").exits(0);
}
