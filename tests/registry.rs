//! Records that Confluent's serialisers wrote, with their schema's id before them or in a header.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::ClientConfig;
use serde_json::json;
use tracelake_traffic::{BuiltInBroker, TopicWriter};

use crate::support::{Helper, Sandbox, python};

#[track_caller]
fn assert_whole(sandbox: &Sandbox) {
    let tasks = "SELECT agent, count(*), sum(cost_usd), max(input_tokens), max(attributes ->> 'seats') FROM tasks
        WHERE NOT success AND start_time = '2026-11-02T09:00:00Z' GROUP BY 1 ORDER BY 1";
    assert_eq!(
        sandbox.table(tasks),
        json!([
            ["avro", 2, 4.0, null, "5"],
            ["json", 2, 4.0, null, null],
            ["otlp", 2, null, null, null],
            ["protobuf", 2, 4.0, null, null]
        ]),
        "{}",
        sandbox.table("SELECT reason FROM rejects")
    );
    assert_eq!([sandbox.count("rejects"), sandbox.count("rejects WHERE reason LIKE '%256%no such schema%'")], [1, 1]);
}

#[test]
#[ignore = "needs Python with confluent-kafka"]
fn records_wait_while_the_registry_is_down_and_are_read_by_their_schemas() {
    let broker = BuiltInBroker::start(&["tasks"], 1).unwrap();
    let mut command = python("schema_registry.py", &[&broker.address(), "tasks"]);
    let mut registry = Helper(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(registry.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let topic = format!("--brokers {} --topic tasks", broker.address());
    let [mut served, mut loaded] = [Sandbox::new(), Sandbox::new()];
    loaded.sh(&format!("ingest {topic}")).exits(1).says("--schema-registry");
    for sandbox in [&mut served, &mut loaded] {
        sandbox.environment.push(("PASSWORD", "secret".into()));
        sandbox.configure(&format!("[kafka.registry]\nurl = '{url}'\nuser = 'key'\npassword = '${{PASSWORD}}'"));
    }

    let server = served.serve(&topic);
    server.wait_for_log("it answers 503");
    assert_eq!(served.count("spans") + served.count("rejects"), 0);
    writeln!(registry.0.stdin.take().unwrap()).unwrap();
    server.wait_until("the tasks", || served.count("spans") > 0 && served.count("tasks") == served.count("spans"));
    assert_whole(&served);

    loaded.sh(&format!("ingest --rejects --schema-registry {url}")).exits(1).says("401");
    loaded.sh("ingest --rejects").exits(3);
    assert_whole(&loaded);
}

#[test]
fn only_the_partition_that_needs_a_schema_waits_for_the_registry() {
    let is_up = Arc::new(AtomicBool::new(false));
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", registry.local_addr().unwrap());
    let answers = is_up.clone();
    std::thread::spawn(move || {
        for mut stream in registry.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let status = if answers.load(Ordering::Relaxed) { 200 } else { 503 };
            let body = json!({ "schemaType": "JSON", "schema": "{}" });
            let _ = write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
        }
    });
    let broker = BuiltInBroker::start(&["framed", "plain"], 1).unwrap();
    let send = |topic: &str, frame: &[u8]| {
        let writer =
            TopicWriter::new(ClientConfig::new().set("bootstrap.servers", broker.address()).clone(), topic).unwrap();
        writer.send(&[frame, json!({ "agent": topic, "success": true }).to_string().as_bytes()].concat()).unwrap();
        writer.flush().unwrap();
    };
    send("framed", &[0, 0, 0, 0, 1]);
    send("plain", &[]);
    let sandbox = Sandbox::new();
    let server =
        sandbox.serve(&format!("--brokers {} --topic framed --topic plain --schema-registry {url}", broker.address()));
    let stored = || sandbox.table("SELECT agent, count(*) FROM spans GROUP BY 1 ORDER BY 1");
    server.wait_until("the partition to wait", || server.get("/readyz").1.contains("partition 0 of `framed` waits"));
    send("framed", &[]);
    send("plain", &[]);
    server.wait_until("the other topic", || stored() == json!([["plain", 2]]));
    assert_eq!(server.get("/readyz").0, 200);

    is_up.store(true, Ordering::Relaxed);
    server.wait_until("both topics", || stored() == json!([["framed", 2], ["plain", 2]]));
    server.wait_until("the fault to clear", || server.get("/readyz").1 == "ready\n");
    assert_eq!(sandbox.count("rejects"), 0);
}
