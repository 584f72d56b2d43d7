//! Loads each awkward shape at its limit and at a tenth of that, to show that cost grows no faster than size.
//!
//! `cargo bench --bench limits`
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{Usage, command, is_measuring, measured};

fn call(trace: usize, id: usize, parent: usize) -> Value {
    json!({ "trace_id": trace, "span_id": id, "parent_span_id": parent, "kind": "llm", "model": "gpt-5", "input_tokens": id, "output_tokens": 9 })
}

fn request(spans: usize, attributes: usize) -> Value {
    let attributes: Vec<_> = (0..attributes)
        .map(|key| json!({ "key": format!("key.{key}"), "value": { "stringValue": "a value" } }))
        .collect();
    let span =
        |id| json!({ "traceId": format!("{id:032x}"), "spanId": format!("{id:016x}"), "attributes": attributes });
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": (1..=spans).map(span).collect::<Vec<_>>() }] }] })
}

fn lines(records: impl Iterator<Item = Value>) -> String {
    records.map(|record| format!("{record}\n")).collect()
}

fn load(content: &str) -> Result<Usage> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("input.jsonl"), content)?;
    measured(command(&folder.path().join("lake")).arg("ingest").arg(folder.path().join("input.jsonl")))
}

fn main() -> Result<()> {
    if is_measuring()? {
        return Ok(());
    }
    type Shape = (&'static str, usize, fn(usize) -> String);
    let shapes: [Shape; 5] = [
        ("Spans in a wide trace", 100_000, |spans| lines((1..=spans).map(|id| call(1, id, 0)))),
        ("Spans in a deep trace", 100_000, |spans| lines((1..=spans).map(|id| call(1, id, id - 1)))),
        ("Open traces", 500_000, |traces| lines((0..traces).map(|trace| call(trace, 1, 0)))),
        ("Attributes on each of 10 spans", 65_536, |attributes| lines((0..10).map(|_| request(1, attributes)))),
        ("Spans in a request, of 64 MB at most", 100_000, |spans| request(spans, 10).to_string()),
    ];
    println!("| Shape | Size | Seconds | Peak MiB | Ratio to a tenth: time | Memory |\n|---|--:|--:|--:|--:|--:|");
    for (name, size, content) in shapes {
        let (small, large) = (load(&content(size / 10))?, load(&content(size))?);
        let (time, memory) = (large.seconds / small.seconds, large.peak_mib / small.peak_mib);
        println!("| {name} | {size} | {:.2} | {:.0} | {time:.1} | {memory:.1} |", large.seconds, large.peak_mib);
    }
    Ok(())
}
