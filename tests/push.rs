//! OTLP and flat records sent straight to the server.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Answer, Sandbox, Server, assert_close, from_environment, lines, now_seconds, otlp_request, otlp_span, python,
    repository, succeeds,
};

const JSON: &str = "Content-Type: application/json";
const PROTOBUF: &str = "Content-Type: application/x-protobuf";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn records(server: &Server, headers: &[&str], records: &[Value]) -> Answer {
    server.send("POST /api/v1/records", headers, lines(records).as_bytes())
}

#[test]
fn what_is_acknowledged_survives_a_kill_in_every_encoding() {
    let sandbox = Sandbox::new();
    let generate = |encoding: &str| {
        sandbox.sh(&format!("generate --tasks 120 --truth truth.jsonl --encoding {encoding} --output all")).exits(0);
        std::fs::read(sandbox.path("all")).unwrap()
    };
    let requests = String::from_utf8(generate("otlp-json")).unwrap();
    let server = sandbox.serve("");
    std::thread::scope(|threads| {
        for (index, request) in requests.lines().enumerate() {
            let route = if request.contains("resourceLogs") { "POST /v1/logs" } else { "POST /v1/traces" };
            let server = &server;
            threads.spawn(move || {
                let answer = match index % 2 {
                    0 => server.send(route, &[JSON], request.as_bytes()),
                    _ => server.send(
                        route,
                        &["Content-Type: application/json; charset=utf-8", "Content-Encoding: gzip"],
                        &gzip(request.as_bytes()),
                    ),
                };
                assert_eq!((answer.status, answer.json()), (200, json!({})));
            });
        }
    });
    drop(server);
    sandbox.sh("rebuild").exits(0);
    sandbox.assert_tasks_are_the_truth();

    let (other, recorded) = (Sandbox::new(), repository().join("fixtures/traces/pydantic-ai/traces.pb"));
    let answer = other.serve("").send("POST /v1/traces", &[PROTOBUF], &std::fs::read(&recorded).unwrap());
    assert!(
        answer.status == 200 && answer.body.is_empty() && answer.head.contains("content-type: application/x-protobuf")
    );
    let loaded = Sandbox::new();
    loaded.run(&["ingest", recorded.to_str().unwrap()]).exits(0);
    other.sh("rebuild").exits(0);
    assert_eq!(other.sql("SELECT * FROM tasks ORDER BY trace_id"), loaded.sql("SELECT * FROM tasks ORDER BY trace_id"));
}

#[test]
fn bad_requests_get_the_status_that_the_protocol_gives_them_and_are_kept() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let post = |headers: &[&str], body: &[u8]| server.send("POST /v1/traces", headers, body);
    let mut spans =
        [1, 2].map(|trace| otlp_span(trace, 1, 0, 0..5, json!({ "gen_ai.operation.name": "invoke_agent" })));
    spans[1]["spanId"] = json!("nonsense");
    let partial = post(&[JSON], otlp_request("s", &spans).to_string().as_bytes());
    assert_eq!((partial.status, &partial.json()["partialSuccess"]["rejectedSpans"]), (200, &json!("1")));

    let unreadable = post(&[JSON], br#"{"resourceSpans": [{"#);
    assert_close(json!([unreadable.status, unreadable.json()]), json!([400, { "code": 3 }]));
    assert!(post(&[JSON], br#"{"success": true}"#).json()["message"].as_str().unwrap().contains("/api/v1/records"));
    let garbage = post(&[PROTOBUF], b"\xff\xff\xff");
    assert!(garbage.status == 400 && garbage.body.starts_with(&[0x08, 3]), "a google.rpc.Status with INVALID_ARGUMENT");
    assert_eq!(
        [sandbox.count("spans"), sandbox.count("rejects WHERE file = 'POST /v1/traces' AND raw IS NOT NULL")],
        [1, 4]
    );

    let (compressed, bomb) = ([JSON, "Content-Encoding: gzip"], gzip(&vec![b' '; 1 << 20]).repeat(65));
    let answers = [
        post(&[JSON], b"{}"),
        post(&[PROTOBUF], b""),
        post(&["Content-Type: text/plain"], b"{}"),
        post(&compressed, b"{}"),
        post(&compressed, &bomb),
    ];
    assert_eq!(answers.map(|answer| answer.status), [200, 200, 415, 400, 413]);
    let log =
        json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": [{ "body": { "stringValue": "hello" } }] }] }] });
    assert_eq!(
        server.send("POST /v1/logs", &[JSON], log.to_string().as_bytes()).json()["partialSuccess"]["rejectedLogRecords"],
        "1"
    );
}

#[test]
fn a_store_that_fails_is_a_retry_and_never_an_acknowledgement() {
    let sandbox = Sandbox::new();
    let (server, task) = (sandbox.serve(""), [json!({ "trace_id": "t", "kind": "agent" })]);
    let (log, aside) = (sandbox.path("lake/spans"), sandbox.path("aside"));
    std::fs::rename(&log, &aside).unwrap();
    sandbox.write("lake/spans", "a file where the table should be");
    let refused = server.send(
        "POST /v1/traces",
        &[JSON],
        otlp_request("s", &[otlp_span(1, 1, 0, 0..5, json!({}))]).to_string().as_bytes(),
    );
    assert!(refused.status == 503 && refused.head.contains("retry-after: 1"), "{}", refused.head);
    assert_eq!([records(&server, &[], &task).status, server.get("/readyz").0], [503, 503]);
    std::fs::remove_file(&log).unwrap();
    std::fs::rename(&aside, &log).unwrap();
    assert_eq!(records(&server, &[], &task).status, 200);
    assert_eq!(sandbox.count("spans"), 1);
}

#[test]
fn uploads_that_stall_are_bounded_and_then_given_up() {
    let sandbox = Sandbox::new();
    let (server, most_of_a_body) = (sandbox.serve(""), vec![b' '; 60 << 20]);
    let stall = |_| {
        let mut stream = std::net::TcpStream::connect(&server.address).unwrap();
        write!(stream, "POST /v1/traces HTTP/1.0\r\n{JSON}\r\nContent-Length: {}\r\n\r\n", 61 << 20).unwrap();
        // One that is turned away cannot finish.
        let _ = stream.write_all(&most_of_a_body);
        stream
    };
    let status_of = |mut stream: std::net::TcpStream| {
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    let uploads: Vec<_> = (0..5).map(stall).collect();
    let statuses: std::collections::BTreeSet<_> = uploads.into_iter().map(status_of).collect();
    assert_eq!(Vec::from_iter(statuses), ["503"]);
    assert_eq!(server.send("POST /v1/traces", &[JSON], &most_of_a_body[..20 << 20]).status, 200);
}

#[test]
fn records_sent_again_count_once_unless_nothing_tells_them_from_new_ones() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let (timed, untimed) = (json!({ "agent": "timed", "start_time": now_seconds(), "success": true }), |agent| {
        [json!({ "agent": agent, "success": true })]
    });
    for _ in 0..2 {
        records(&server, &[], &[timed.clone(), timed.clone()]);
        records(&server, &[], &untimed("untimed"));
        records(&server, &["Idempotency-Key: 7"], &untimed("keyed"));
        records(&server, &["Idempotency-Key: 7"], &untimed("keyed-too"));
        records(&server, &[], &[json!({ "trace_id": "t", "agent": "named", "cost_usd": 2 }), timed.clone()]);
    }
    let mixed = records(&server, &[], &[json!({ "agent": "last", "success": true }), json!({ "cost_usd": "lots" })]);
    assert_close(mixed.json(), json!({ "spans": 1, "rejects": 1 }));
    assert_eq!(records(&server, &[], &[json!({ "cost_usd": "lots" })]).status, 400);
    server.wait_until("the tasks", || sandbox.count("tasks WHERE agent = 'last'") == 1);
    assert_eq!(
        sandbox.table("SELECT agent, count(start_time) FROM tasks GROUP BY agent ORDER BY agent"),
        json!([["keyed", 1], ["keyed-too", 1], ["last", 1], ["named", 1], ["timed", 2], ["untimed", 2]])
    );
    assert_eq!(sandbox.count("tasks WHERE agent = 'named' AND cost_usd = 2"), 1);
}

/// Each client sends one task for each of its exporters, named after it.
fn assert_one_task_from_each(exporters: &[&str], send: impl Fn(&str) -> Command) {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with(&[("TRACELAKE_WRITE_TOKEN", "secret")], "");
    succeeds(send(&server.address).env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20secret"));
    assert_eq!(server.terminate(), Some(0));
    let task = |exporter: &&str| json!([exporter, "v7", "refund", true, 0.00225]);
    assert_close(
        sandbox.table("SELECT agent, release, task_type, success, cost_usd FROM tasks ORDER BY agent"),
        exporters.iter().map(task).collect(),
    );
}

#[test]
#[ignore = "needs Python with the OpenTelemetry SDK"]
fn pythons_sdk_exports_traces_and_scores_over_http_and_grpc() {
    assert_one_task_from_each(&["grpc", "grpc-gzip", "http", "http-gzip"], |address| {
        python("send_traces.py", &[address])
    });
}

#[test]
#[ignore = "needs Node.js with the OpenTelemetry SDK"]
fn javascripts_sdk_exports_json_protobuf_and_grpc() {
    assert_one_task_from_each(&["grpc", "json", "protobuf"], |address| {
        let mut node = Command::new("node");
        node.arg(repository().join("tests/clients/send_traces.cjs"))
            .arg(address)
            .env("NODE_PATH", from_environment("TRACELAKE_TEST_NODE_MODULES"));
        node
    });
}
