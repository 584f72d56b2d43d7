//! Records that Confluent's serialisers wrote, with their schema's id before them or in a header.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;
use tracelake_traffic::BuiltInBroker;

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
