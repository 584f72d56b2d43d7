//! Past each limit there is a clear refusal, in a process whose memory is capped.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use tracelake_traffic::BuiltInBroker;

use crate::kafka::{produce, producer};
use crate::support::{Run, Sandbox, lines, otlp_request, otlp_span};

/// Address space for data, of which the allocator reserves more than it uses.
const MEMORY_CAP_KIB: u64 = 2 << 20;

/// `ulimit -d` counts the heap, as a container's limit would.
fn capped(sandbox: &Sandbox, line: &str) -> Run {
    let plain = sandbox.command(&[]);
    let mut command = Command::new("bash");
    command.arg("-c").arg(format!("ulimit -d {MEMORY_CAP_KIB}; exec \"$0\" {line}")).arg(plain.get_program());
    command.current_dir(sandbox.path("")).envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Run::from(command.output().unwrap())
}

fn healthy() -> String {
    format!("{}\n", json!({ "trace_id": "healthy", "success": true }))
}

fn with_attributes(attributes: Value) -> Value {
    let mut span = otlp_span(1, 1, 0, 0..1, json!({}));
    span["attributes"] = attributes;
    span
}

fn nested(depth: usize) -> Value {
    let value = (0..depth).fold(
        json!({ "intValue": 1 }),
        |inner, _| json!({ "kvlistValue": { "values": [{ "key": "k", "value": inner }] } }),
    );
    json!([{ "key": "deep", "value": value }])
}

/// Every span of it repeats a resource of 200 kB.
fn multiplying_request(spans: u32) -> Value {
    let mut request = otlp_request(
        "s",
        &(1..=spans)
            .map(|id| json!({ "traceId": format!("{id:032x}"), "spanId": format!("{id:016x}") }))
            .collect::<Vec<_>>(),
    );
    request["resourceSpans"][0]["resource"]["attributes"] =
        json!([{ "key": "big", "value": { "stringValue": "x".repeat(200_000) } }]);
    request
}

#[test]
fn a_record_past_a_limit_is_rejected_and_its_neighbour_is_stored() {
    let many = |count| (0..count).map(|index| json!({ "key": format!("k{index}") })).collect::<Value>();
    let wide_row: serde_json::Map<_, _> = (0..65_537).map(|index| (format!("k{index}"), json!(0))).collect();
    let empty_spans =
        format!("{{\"resourceSpans\":[{{\"scopeSpans\":[{{\"spans\":[{}{{}}]}}]}}]}}", "{},".repeat(3_000_000));
    for (record, reason) in [
        (otlp_request("s", &[with_attributes(many(65_537))]).to_string(), "more than 65536 attributes"),
        (json!(wide_row).to_string(), "more than 65536 attributes"),
        (otlp_request("s", &[with_attributes(nested(25))]).to_string(), "more than 24 levels"),
        (otlp_request("s", &[with_attributes(nested(60))]).to_string(), "more than 24 levels"),
        (multiplying_request(20_000).to_string(), "send fewer spans"),
        (empty_spans, "send fewer spans"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in.jsonl", healthy() + &record);
        capped(&sandbox, "ingest in.jsonl").exits(3).says(reason);
        assert_eq!(sandbox.table("SELECT cause, raw IS NULL FROM rejects"), json!([["too_large", false]]));
        assert_eq!(sandbox.count("spans"), 1);
    }
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.jsonl",
        lines(&[
            otlp_request("s", &[with_attributes(many(65_536)), with_attributes(nested(24))]),
            multiplying_request(100),
        ]),
    );
    capped(&sandbox, "ingest in.jsonl").exits(0).says("102 spans");
}

#[test]
fn a_file_whose_record_never_ends_is_refused_however_well_it_compresses() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    for (name, start, limit) in
        [("in.jsonl.gz", "{\"input\":\"", "256 MiB"), ("in.csv.gz", "success,input\ntrue,a\ntrue,\"", "32 MiB")]
    {
        let sandbox = Sandbox::new();
        // Eight gigabytes.
        sandbox.write(name, [gzip(start.as_bytes()), gzip(&[b'x'; 1 << 20]).repeat(8192)].concat());
        capped(&sandbox, &format!("ingest {name}")).exits(1).says(limit).says("Nothing was stored");
    }
}

#[test]
fn a_batch_of_records_that_each_grow_is_stored_in_parts() {
    let (broker, sandbox) = (BuiltInBroker::start(&["t"], 1).unwrap(), Sandbox::new());
    // Each becomes 40 MB, and together they would pass what one batch may hold.
    produce(&producer(&broker.address(), &[]), "t", vec![multiplying_request(200).to_string(); 8]);
    capped(&sandbox, &format!("ingest --brokers {} --topic t", broker.address())).exits(0).says("1,600 spans");
    assert!(sandbox.files("lake/spans/_delta_log").len() > 2);
    sandbox.sh("verify").exits(0);
}

#[test]
fn a_file_with_a_setting_that_is_gone_is_told_to_delete_it() {
    let sandbox = Sandbox::new();
    for line in ["revision_window = '1d'", "index_mib = 1", "most_running = 3"] {
        sandbox.configure(&format!("[tasks]\n{line}"));
        sandbox.sh("ingest -").exits(2).says(line.split(' ').next().unwrap()).says("delete that line");
    }
}
