//! Logs as people have them.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, lines};

const CLEAN: &str = "agent,start_time,success,cost_usd,input_tokens
a,2026-11-25T14:30:00Z,true,1.234,1500
a,2026-11-03T09:00:00Z,false,0.5,20
a,2026-11-03T09:00:00Z,false,0.5,20
";
const TASKS: &str = "SELECT agent, start_time, success, cost_usd, input_tokens FROM tasks ORDER BY start_time";

fn clean_records() -> Vec<Value> {
    let record = |time, success, cost, tokens| json!({ "agent": "a", "start_time": time, "success": success, "cost_usd": cost, "input_tokens": tokens });
    let twice = record("2026-11-03T09:00:00Z", false, 0.5, 20);
    vec![twice.clone(), twice, record("2026-11-25T14:30:00Z", true, 1.234, 1500)]
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn as_parquet() -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([
        ("agent", Arc::new(StringArray::from(vec!["a"; 3])) as ArrayRef),
        (
            "start_time",
            Arc::new(
                TimestampMillisecondArray::from(vec![1_795_617_000_000, 1_793_696_400_000, 1_793_696_400_000])
                    .with_timezone("UTC"),
            ),
        ),
        ("success", Arc::new(BooleanArray::from(vec![true, false, false]))),
        ("cost_usd", Arc::new(Float64Array::from(vec![1.234, 0.5, 0.5]))),
        ("input_tokens", Arc::new(Int64Array::from(vec![1500, 20, 20]))),
    ])
    .unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A row's id comes from what it means, so a file that is read differently in any way would add tasks.
#[test]
fn a_file_however_it_was_saved_gives_the_same_three_tasks() {
    let european = "\u{feff}Agent runs, November\r\n\r\nAgent;Start Time;SUCCESS;costUsd;Input-Tokens\r\n\
        a;25.11.2026 14:30;WAHR;1,234;1.500\r\n;;;;\r\na;03.11.2026 09:00;FALSCH;0,5;20\r\na;03.11.2026 09:00;FALSCH;0,5;20";
    let american = "agent,start_time,success,cost_usd,input_tokens,\n\
        a,11/25/2026 2:30 PM,Yes,$1.234,\"1,500\",\na,11/3/2026 9:00 AM,No,$0.50,20.0,\na,11/3/2026 9:00 AM,No,$0.50,20.0,\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [
        ("clean.csv", CLEAN.into()),
        ("european.csv", european.into()),
        ("american.CSV", american.into()),
        ("unicode.tsv", utf16),
        ("nested/lines.jsonl", format!("\u{feff}{}", lines(&clean_records()).replace('\n', "\r\n\r\n")).into()),
        ("array.json", serde_json::to_vec_pretty(&clean_records()).unwrap()),
        ("clean.csv.gz", gzipped(CLEAN.as_bytes())),
        ("table.parquet", as_parquet()),
        ("table.parquet.gz", gzipped(&as_parquet())),
    ];
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, content)| sandbox.write(&format!("logs/{name}"), content));
    sandbox.write("logs/README.md", "not data");
    sandbox.sh("ingest logs").exits(0).says("Stored 27 spans");
    for (_, content) in &files {
        sandbox.pipe(&["ingest", "-"], content).exits(0).says("Stored 3 spans");
    }
    assert_eq!(sandbox.sql(TASKS), clean_records());
}

#[test]
fn an_ambiguous_file_stores_nothing_and_names_the_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("dates.csv", "agent,start_time\na,2026-01-01\nb,03/04/2026\n");
    sandbox.write("numbers.csv", "agent;cost_usd\nc;1,234\n");
    sandbox.sh("ingest dates.csv").exits(1).says("line 3").says("03/04/2026").says("--date-order");
    sandbox.sh("ingest numbers.csv").exits(1).says("--decimal");
    assert_eq!(sandbox.table("SELECT count(*) FROM spans"), json!([[0]]));
    sandbox.sh("ingest dates.csv numbers.csv --date-order dmy --decimal comma --timezone Asia/Kolkata").exits(0);
    assert_eq!(
        sandbox.table("SELECT start_time, cost_usd FROM tasks WHERE agent > 'a' ORDER BY agent"),
        json!([["2026-04-02T18:30:00Z", null], [null, 1.234]])
    );
}

#[test]
fn other_column_names_are_mapped_by_flags_or_by_the_configuration() {
    let row = |step, usage| json!({ "run": { "suite": "s", "case": 7 }, "step": step, "usage": usage, "at": 1_793_610_000, "took": 1.5, "ok": "pass" });
    let records = lines(&[
        row(1, json!({ "in": 10, "out": 5, "thinking": 3 })),
        row(2, json!({ "in": 20, "out": 5, "thinking": 4 })),
    ]);
    let flags = "--map trace_id=run.suite+run.case --map input_tokens=usage.in --map output_tokens=usage.out --map reasoning_tokens=usage.thinking \
        --map start_time=at --map duration_s=took --map success=ok --set kind=llm --set release=v1 --reasoning outside";
    let saved = "[mapping.bench]\nreasoning = 'outside'\nset = { kind = 'llm', release = 'v1' }\n[mapping.bench.map]\ntrace_id = 'run.suite+run.case'
        input_tokens = 'usage.in'\noutput_tokens = 'usage.out'\nreasoning_tokens = 'usage.thinking'\nstart_time = 'at'\nduration_s = 'took'\nsuccess = 'ok'";
    for how in [flags, "--mapping bench"] {
        let sandbox = Sandbox::new();
        sandbox.configure(saved);
        sandbox.write("log.jsonl", &records);
        assert_close(
            sandbox.rows(&format!("ingest log.jsonl --dry-run {how}")),
            json!([{ "output_tokens": 8, "end_time": "2026-11-02T09:00:01.500Z" }, { "output_tokens": 9 }]),
        );
        assert!(!sandbox.path("lake").exists());
        sandbox.sh(&format!("ingest log.jsonl {how}")).exits(0);
        assert_eq!(
            sandbox.table("SELECT trace_id, release, llm_calls, input_tokens, output_tokens, duration_ms, success_source FROM tasks"),
            json!([["s|7", "v1", 2, 30, 17, 1500.0, "field"]])
        );
    }
}

#[test]
fn a_mapping_that_cannot_work_is_refused_before_anything_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "model,resolved\nm,true\n");
    sandbox.write("a.jsonl", "{\"model\":\"m\",\"resolved\":true}\n");
    sandbox.write("b.csv", "folder,resolved\nf,true\n");
    sandbox.sh("ingest a.csv --map success=resolvd").exits(2).says("did you mean `resolved`");
    sandbox.sh("ingest a.jsonl --map success=resolvd").exits(2).says("no record has `resolvd`");
    sandbox.sh("ingest a.csv --map sucess=resolved").exits(2).says("did you mean `success`");
    sandbox.sh("ingest a.csv --set success=perhaps").exits(2).says("neither true nor false");
    sandbox.sh("ingest b.csv").exits(2).says("--map");
    sandbox.sh("ingest absent.csv").exits(1).says("check the path");
    assert_eq!(sandbox.table("SELECT count(*) FROM spans"), json!([[0]]));
}

#[test]
fn bad_records_are_kept_with_their_origin_and_their_neighbours_are_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", "{\"agent\":\"a\"}\n{\"agent\": \n\n{\"level\":\"info\"}\n{\"agent\":\"a\",\"input_tokens\":-1}\n{\"agent\":\"b\"}\n");
    sandbox.write("b.csv", b"agent,cost_usd,success\nc,1,true\nd,1,true,extra\n\xff,1,true\nTotal,3,\ne,1");
    sandbox.sh("ingest a.jsonl b.csv").exits(3).says("a.jsonl, line 2");
    assert_eq!(
        sandbox.table("SELECT file, line, cause FROM rejects ORDER BY file, line"),
        json!([
            ["a.jsonl", 2, "malformed"],
            ["a.jsonl", 4, "unrecognised"],
            ["a.jsonl", 5, "bad_value"],
            ["b.csv", 3, "malformed"],
            ["b.csv", 4, "malformed"],
            ["b.csv", 5, "unrecognised"],
            ["b.csv", 6, "malformed"],
        ])
    );
    assert_eq!(
        sandbox.table("SELECT CAST(raw AS VARCHAR) FROM rejects WHERE file = 'a.jsonl' AND line = 4"),
        json!([["{\"level\":\"info\"}"]])
    );
    assert_eq!(sandbox.table("SELECT agent FROM tasks ORDER BY agent"), json!([["a"], ["b"], ["c"]]));
    sandbox.pipe(&["ingest", "-"], b"{\"hello\":1}\n").exits(1);
    // Replaying mends nothing here, and must not wave the damaged rows through.
    sandbox.sh("ingest --rejects").exits(1);
    assert_eq!((sandbox.count("tasks"), sandbox.count("rejects")), (3, 8));
}

#[test]
fn damage_and_placeholders_do_not_pass_for_outcomes() {
    let sandbox = Sandbox::new();
    sandbox.write("quote.csv", "agent,success,input\na,true,\"one\ntwo\"\nb,true,\"hi\nc,false,x\n");
    sandbox.write("short.csv", "agent,cost_usd,success\nd,12\n");
    sandbox.write("words.csv", "agent,trace_id,parent_span_id,error_type\ne,None,NaN,None\nf,None,NaN,N/A\n");
    sandbox.write("score.jsonl", "{\"trace_id\":\"t\",\"name\":\"success\",\"value\":0}\n");
    sandbox
        .sh("ingest quote.csv short.csv words.csv score.jsonl")
        .exits(3)
        .says("never closed")
        .says("looks like a score");
    assert_eq!(
        sandbox.table("SELECT agent, success FROM tasks ORDER BY agent"),
        json!([["a", true], ["e", true], ["f", true]])
    );
    sandbox.sh("ingest words.csv --set release=v2").exits(0).says("loaded before with other mapping flags");
    sandbox.sh("ingest --rejects --dry-run").exits(2);
}

#[test]
fn rejects_are_loaded_again_with_their_first_mapping_and_the_mend() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "agent,status,cost_usd\na,ok,1\nb,escalated,2\nb,escalated,2\nc,ok,lots\n");
    for _ in 0..2 {
        sandbox.sh("ingest a.csv --set release=v1").exits(3);
    }
    sandbox.sh("ingest --rejects --map status=").exits(3).says("Stored 2 spans");
    sandbox.sh("ingest --rejects --map status=").exits(1).says("Stored 0 spans");
    assert_eq!(sandbox.table("SELECT count(*), sum(cost_usd), count(release) FROM tasks"), json!([[3, 5.0, 3]]));
    assert_eq!(sandbox.table("SELECT line FROM rejects"), json!([[5]]));
}

#[test]
fn generated_traffic_gives_its_truth_in_every_encoding() {
    for (encoding, file) in [("flat", "a.jsonl"), ("otlp-json", "a.json"), ("otlp-proto", "a.pb")] {
        let sandbox = Sandbox::new();
        let generate = format!(
            "generate --tasks 400 --start 2026-11-02 --canary 20% --text --truth truth.jsonl --encoding {encoding} --output"
        );
        sandbox.sh(&format!("{generate} {file}")).exits(0);
        sandbox.sh(&format!("{generate} again")).exits(0);
        assert!(std::fs::read(sandbox.path(file)).unwrap() == std::fs::read(sandbox.path("again")).unwrap());
        sandbox.sh(&format!("ingest {file}")).exits(0);
        sandbox.assert_tasks_are_the_truth();
    }
}

#[test]
fn spans_of_one_scope_each_keep_their_own_kind_flags_and_state() {
    let own = [
        json!({ "kind": 3, "flags": 1 }),
        json!({ "kind": 3, "flags": 257 }),
        json!({ "kind": 1, "flags": 257 }),
        json!({ "kind": 3, "flags": 257, "traceState": "a=b" }),
        json!({ "kind": 3, "flags": 257, "droppedLinksCount": 2 }),
        json!({ "kind": 3, "flags": 257 }),
    ];
    let with_ids = |(number, mut span): (u8, Value)| {
        (span["traceId"], span["spanId"]) = (json!("0".repeat(31) + "a"), json!(format!("{number:016}")));
        span
    };
    let spans: Vec<_> = (1..).zip(own).map(with_ids).collect();
    let request = json!({ "resourceSpans": [{ "scopeSpans": [{ "scope": { "version": "2" }, "spans": spans }] }] });
    let sandbox = Sandbox::new();
    sandbox.pipe(&["ingest", "-"], request.to_string().as_bytes()).exits(0);
    let expected = [
        r#"{"kind":"client","scope_version":"2","flags":1}"#,
        r#"{"kind":"client","scope_version":"2","flags":257}"#,
        r#"{"kind":"internal","scope_version":"2","flags":257}"#,
        r#"{"kind":"client","trace_state":"a=b","scope_version":"2","flags":257}"#,
        r#"{"kind":"client","scope_version":"2","flags":257,"dropped_links":2}"#,
        r#"{"kind":"client","scope_version":"2","flags":257}"#,
    ];
    assert_eq!(sandbox.sql("SELECT otlp FROM spans ORDER BY span_id"), expected.map(|otlp| json!({ "otlp": otlp })));
}

#[test]
fn a_mapping_translates_values_and_skips_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("runs.csv", "result,usd,stage\nsolved,1,live\nhanded over,2,live\nsolved,4,test\nTotal,7,\n");
    let flags =
        "--map success=result --map cost_usd=usd --translate success:solved=true --skip stage=test --skip result=Total";
    let mut arguments = vec!["ingest", "runs.csv", "--translate", "success:handed over=false"];
    arguments.extend(flags.split(' '));
    sandbox.run(&arguments).exits(0).says("Skipped 2 rows");
    assert_eq!(sandbox.table("SELECT success, cost_usd FROM tasks ORDER BY 2"), json!([[true, 1.0], [false, 2.0]]));
}
