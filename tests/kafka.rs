//! The consumer and `serve`, against librdkafka's built-in broker.

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use tracelake_traffic::BuiltInBroker;

use crate::support::Sandbox;

pub(crate) fn producer(brokers: &str, settings: &[(&str, &str)]) -> BaseProducer {
    let mut config = ClientConfig::new();
    for (name, value) in [("bootstrap.servers", brokers), ("enable.metrics.push", "false")].iter().chain(settings) {
        config.set(*name, *value);
    }
    config.create().unwrap()
}

pub(crate) fn produce(producer: &BaseProducer, topic: &str, records: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    for record in records {
        producer
            .send(BaseRecord::<(), _>::to(topic).partition(0).payload(record.as_ref()))
            .map_err(|(error, _)| error)
            .unwrap();
    }
    producer.flush(std::time::Duration::from_secs(60)).unwrap();
}

#[test]
fn mixed_encodings_on_several_topics_are_stored_once_under_any_group() {
    let (broker, sandbox) = (BuiltInBroker::start(&["a", "b"], 3).unwrap(), Sandbox::new());
    let brokers = broker.address();
    sandbox
        .sh(&format!("generate --tasks 300 --encoding mixed --truth truth.jsonl --brokers {brokers} --topic a"))
        .exits(0);
    produce(&producer(&brokers, &[]), "b", [&b"\x00\x01 not a record"[..], b"", b"{\"unrelated\":1}"]);
    sandbox.sh(&format!("ingest --brokers {brokers} --topic a,b")).exits(3).says("b, partition 0, offset 2");
    sandbox.sh(&format!("ingest --brokers {brokers} --topic a --topic b --group renamed")).exits(0).says("nothing new");
    sandbox.assert_tasks_are_the_truth();
    assert_eq!(
        sandbox.table("SELECT topic, \"offset\" FROM rejects ORDER BY 2"),
        json!([["b", 0], ["b", 1], ["b", 2]])
    );
}

#[test]
fn a_topic_has_its_saved_mapping_and_equal_records_are_different_tasks() {
    let (broker, sandbox) = (BuiltInBroker::start(&["runs"], 1).unwrap(), Sandbox::new());
    sandbox.configure(&format!(
        "[kafka]\nbrokers = '{}'\ntopics = ['runs']\n[mapping.runs.map]\nsuccess = 'ok'",
        broker.address()
    ));
    produce(
        &producer(&broker.address(), &[]),
        "runs",
        ["{\"ok\":true}", "{\"ok\":true}", "{\"ok\":false}\n{\"ok\":false}", "{\"passed\":false}"],
    );
    sandbox.sh("ingest").exits(3);
    sandbox.sh("ingest --rejects --map success=passed").exits(0);
    assert_eq!(
        sandbox.table("SELECT count(*), count(start_time), sum(CAST(success AS INT)) FROM tasks"),
        json!([[5, 5, 2]])
    );
}

#[test]
fn a_missing_topic_an_absent_broker_and_a_bad_setting_say_what_to_do() {
    let (broker, sandbox) = (BuiltInBroker::start(&["traces"], 1).unwrap(), Sandbox::new());
    let ingest = |rest: &str| sandbox.sh(&format!("ingest --brokers {} {rest}", broker.address()));
    ingest("--topic tarces").exits(1).says("`tarces` does not exist").says("it has traces");
    let refused = ingest("--topic traces -X sasl.pasword=hunter2").exits(2).says("`sasl.pasword` is wrong");
    assert!(!refused.err.contains("hunter2"));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sandbox
        .sh(&format!("ingest --brokers {closed} --topic traces"))
        .exits(1)
        .says("cannot reach Kafka")
        .says("check --brokers");
}

#[test]
fn serve_consumes_refreshes_runs_its_jobs_and_stops_cleanly() {
    let (broker, sandbox) = (BuiltInBroker::start(&["traces"], 3).unwrap(), Sandbox::new());
    sandbox.configure("[[serve.job]]\nname = 'success_rate'\nevery = '1s'\nsince = '7d'");
    let kafka = format!("--brokers {} --topic traces", broker.address());
    let server = sandbox.serve(&kafka);
    sandbox.sh(&format!("generate --tasks 200 --truth truth.jsonl {kafka}")).exits(0);
    server.wait_for_log("\"tasks\":200");
    server.wait_until("readiness", || server.get("/readyz").0 == 200);

    // A file loaded beside a running server is current when the command returns.
    let other = Sandbox::new();
    sandbox.write(
        "one.jsonl",
        "{\"kind\":\"score\",\"trace_id\":\"x\",\"name\":\"success\",\"value\":0}\n{\"trace_id\":\"x\"}",
    );
    other
        .run(&["ingest", sandbox.path("one.jsonl").to_str().unwrap(), "--lake", sandbox.path("lake").to_str().unwrap()])
        .exits(0);
    assert_eq!(sandbox.table("SELECT success FROM tasks WHERE trace_id = 'x'"), json!([[false]]));
    assert_eq!(server.terminate(), Some(0));
    assert_eq!(sandbox.count("tasks WHERE state <> 'running'"), 201);
}

#[test]
fn two_processes_with_different_prices_do_not_take_turns() {
    let sandbox = Sandbox::with(&[json!({ "model": "m", "input_tokens": 1_000_000 })]);
    let price = |input| sandbox.configure(&format!("[[price]]\nmodel = 'm'\ninput = {input}\noutput = 0"));
    price(1);
    let first = sandbox.serve("");
    first.wait_until("repricing", || sandbox.count("tasks WHERE cost_usd = 1") == 1);
    price(2);
    let second = sandbox.serve("");
    second.wait_until("the lease holder to take the new price", || sandbox.count("tasks WHERE cost_usd = 2") == 1);
    assert_eq!(first.terminate(), Some(0));
    assert_eq!(second.send("POST /api/v1/records", &[], br#"{"model":"m","input_tokens":2000000}"#).status, 200);
    second.wait_until("the takeover", || sandbox.count("tasks WHERE cost_usd IN (2, 4)") == 2);
}
