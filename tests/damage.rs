//! Damaged files, tables that another engine has changed, and inputs that a crash has left.

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;
use tracelake_model::Span;
use tracelake_store::{Lake, system_clock};

use crate::support::Sandbox;

const SUMS: &str =
    "SELECT count(*), sum(input_tokens), sum(output_tokens), max(start_time), count(DISTINCT trace_id) FROM spans";

fn load(sandbox: &Sandbox, day: u32, tasks: u64) {
    let task = |number: u64| {
        let id = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(format!("{day} {number}").as_bytes()));
        json!({ "trace_id": id, "kind": "llm", "input_tokens": number * 7919 % 1000, "output_tokens": 5, "cost_usd": 1, "start_time": format!("2026-11-0{day}T09:00:00Z") })
    };
    sandbox.load(&(0..tasks).map(task).collect::<Vec<_>>());
}

fn files_of_spans(sandbox: &Sandbox) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = sandbox.files("lake/spans");
    files.retain(|(path, _)| path.extension().unwrap() == "parquet");
    files.sort();
    files
}

#[tokio::test]
async fn no_flipped_bit_changes_a_row_in_silence() {
    for (tasks, flips) in [(5, 200), (3500, 500)] {
        let sandbox = Sandbox::new();
        load(&sandbox, 2, tasks);
        let (path, sound) = files_of_spans(&sandbox).remove(0);
        assert_eq!(sound.len() > 100_000, tasks > 5, "{} bytes", sound.len());
        let table = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap().spans;
        let file = table.snapshot().await.unwrap().files()[0].clone();
        let rows = table.read_rows::<Span>(&file).await.unwrap();
        // The first bytes are the header of a page.
        for position in (0..40).chain((0..flips).map(|flip| flip * sound.len() / flips)) {
            let mut damaged = sound.clone();
            damaged[position] ^= 1 << (position % 8);
            std::fs::write(&path, damaged).unwrap();
            let read = table.read_rows::<Span>(&file).await;
            assert!(read.is_err() || read.unwrap() == rows, "byte {position} of {}", sound.len());
            assert!(tracelake_store::check::fault_in(&table, &file).await.unwrap().is_some());
        }
    }
}

#[test]
fn a_flipped_bit_fails_a_query_a_rebuild_and_a_check() {
    for tasks in [5, 10_000] {
        let sandbox = Sandbox::new();
        load(&sandbox, 2, tasks);
        let (path, mut bytes) = files_of_spans(&sandbox).remove(0);
        bytes[60] ^= 1;
        std::fs::write(path, bytes).unwrap();

        sandbox.run(&["sql", SUMS]).exits(1);
        sandbox.sh("rebuild").exits(1);
        assert!(sandbox.sh("verify --format json").exits(1).out.contains("does not match its checksum"));
    }
}

#[test]
fn a_lost_file_is_set_aside_and_its_tasks_keep_their_figures() {
    for is_missing in [true, false] {
        let sandbox = Sandbox::new();
        load(&sandbox, 2, 3);
        load(&sandbox, 4, 4);
        let (path, bytes) = files_of_spans(&sandbox).remove(0);
        if is_missing { std::fs::remove_file(&path) } else { std::fs::write(&path, &bytes[..100]) }.unwrap();
        sandbox.sh("rebuild").exits(1);
        sandbox.sh("repair --dry-run").exits(0).says("would set 1 file aside");

        let losses = sandbox.rows("repair");

        assert_eq!([&losses[0]["table"], &losses[0]["rows"]], [&json!("spans"), &json!(3)]);
        assert_eq!(sandbox.path("lake/_tracelake/set-aside").exists(), !is_missing);
        load(&sandbox, 5, 2);
        for command in ["rebuild", "maintain", "forget --user nobody", "ingest --rejects"] {
            sandbox.sh(command).exits(0);
        }
        assert!(sandbox.sh("verify --format json").exits(0).out.contains("its 3 rows, from 2026-11-02T09:00:00"));
        assert_eq!(
            sandbox.table("SELECT count(*), sum(cost_usd), count(*) FILTER (WHERE is_sealed) FROM tasks"),
            json!([[9, 9.0, 3]])
        );
        assert_eq!(sandbox.rows("doctor")[0]["finding"], "lost_files");
    }
}

#[test]
fn a_table_that_another_engine_has_upgraded_gets_no_commit() {
    let sandbox = Sandbox::new();
    load(&sandbox, 2, 1);
    let log = sandbox.files("lake/spans/_delta_log");
    assert!(log.iter().any(|(_, entry)| {
        String::from_utf8_lossy(entry).contains(r#""delta.logRetentionDuration":"interval 1 hours""#)
    }));
    let upgrade =
        json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"] } });
    sandbox.write(&format!("lake/spans/_delta_log/{:020}.json", log.len()), upgrade.to_string());

    sandbox.pipe(&["ingest", "-"], br#"{"success": true}"#).exits(1).says("features of Delta");

    assert_eq!(sandbox.files("lake/spans/_delta_log").len(), log.len() + 1);
}

#[test]
fn zeros_and_endless_cells_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("zeros.pb", [b"\n\0".as_slice(), &[0; 4 << 20]].concat());
    let mut mebibyte = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    mebibyte.write_all(&[0; 1 << 20]).unwrap();
    sandbox.write("zeros.pb.gz", mebibyte.finish().unwrap().repeat(1024));
    sandbox.write("commas.csv", format!("trace_id,success\na,true\n{}\n", ",".repeat(25_000_000)));
    for (file, complaint) in [
        ("zeros.pb", "after 2 bytes"),
        ("zeros.pb.gz", "after 0 bytes"),
        ("commas.csv", "larger than 32 MiB in memory"),
    ] {
        sandbox.sh(&format!("ingest {file}")).exits(1).says(complaint).says("Nothing was stored");
    }
    assert_eq!(sandbox.count("rejects") + sandbox.count("spans"), 0);
}
