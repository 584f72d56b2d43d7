//! What an earlier build stored opens whole, and what a later one stored is refused.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, read_json, repository};

pub(crate) fn version_1() -> Sandbox {
    let (sandbox, fixture) = (Sandbox::new(), repository().join("fixtures/lake-v1"));
    for (path, content) in sandbox.files(fixture.to_str().unwrap()) {
        sandbox.write(path.strip_prefix(&fixture).unwrap().to_str().unwrap(), content);
    }
    sandbox
}

#[track_caller]
fn assert_rows(sandbox: &Sandbox, table: &str) {
    let expected = read_json(sandbox.path(&format!("rows/{table}.json")));
    let order = &read_json(sandbox.path("rows/order.json"))[table];
    assert_close(sandbox.sql(&format!("SELECT * FROM {table} ORDER BY {}", order.as_str().unwrap())), expected);
}

#[test]
fn a_lake_of_version_1_opens_whole_and_goes_on() {
    let sandbox = version_1();
    let facts = ["spans", "scores", "rejects", "alerts", "verdicts", "results"];
    facts.iter().chain(&["tasks", "calls"]).for_each(|table| assert_rows(&sandbox, table));
    let outcomes = "SELECT trace_id, success, cost_usd, is_sealed FROM tasks WHERE state = 'finished' AND agent = 'fixture' ORDER BY 1";
    let before = sandbox.table(outcomes);
    let parts = "SELECT duration_ms, uncached_cost_usd, output_cost_usd, cache_savings_usd FROM calls WHERE agent = 'fixture' ORDER BY trace_id, span_id";
    let stored_parts = sandbox.table(parts);
    sandbox.sh("rebuild").exits(0);
    sandbox.sh("maintain").exits(0);
    sandbox.sh("verify").exits(0);
    facts.iter().for_each(|table| assert_rows(&sandbox, table));
    assert_close(sandbox.table(outcomes), before);
    assert_close(sandbox.table(parts), stored_parts);
    assert_eq!(sandbox.count("calls WHERE uncached_cost_usd IS NOT NULL AND input_price IS NULL"), 0);
    sandbox.load(&[json!({ "trace_id": "new", "success": true })]);
    assert_eq!(sandbox.count("tasks WHERE trace_id = 'new'"), 1);
}

#[test]
fn reading_leaves_an_older_lake_as_it_is_and_writing_migrates_it() {
    let sandbox = version_1();
    let before = sandbox.files("lake");
    for command in ["job success_rate", "doctor", "report", "drift", "alerts"] {
        sandbox.sh(command).exits(0);
    }
    assert_close(sandbox.table("SELECT min(weight), max(weight) FROM tasks"), json!([[1, 1]]));
    assert!(sandbox.files("lake") == before);

    let columns = || read_json(sandbox.path("lake/_tracelake/format.json"))["columns"].as_u64().unwrap();
    let old_columns = columns();
    sandbox.load(&[json!({ "trace_id": "new", "model": "gpt-realtime", "input_tokens": 9, "audio_input_tokens": 7 })]);
    assert!(columns() > old_columns);
    let log = sandbox.files("lake/spans/_delta_log");
    assert!(log.iter().any(|(_, entry)| String::from_utf8_lossy(entry).contains("audio_input_tokens")));
    // Another engine would read the computed columns as NULL.
    let entries =
        sandbox.files("lake/calls/_delta_log").into_iter().map(|(_, entry)| String::from_utf8(entry).unwrap());
    let declared: Vec<_> = entries.filter(|entry| entry.contains("input_price")).collect();
    assert!(declared.len() == 1 && !declared[0].contains("uncached_cost_usd") && !declared[0].contains("duration_ms"));
    assert_eq!(sandbox.table("SELECT audio_input_tokens FROM spans WHERE audio_input_tokens > 0"), json!([[7]]));
    sandbox.sh("verify").exits(0);
}

/// A kill leaves some tables with their new columns, and the format as it was.
#[test]
fn a_migration_that_was_cut_short_reads_whole_and_the_next_write_ends_it() {
    let new_task = [json!({ "trace_id": "new", "success": true })];
    let migrated = version_1();
    migrated.load(&new_task);

    let sandbox = version_1();
    for table in ["spans", "calls"] {
        let log = migrated.files(&format!("lake/{table}/_delta_log"));
        let declares = |entry: &[u8]| String::from_utf8_lossy(entry).contains("ADD COLUMNS");
        let (path, entry) = log.into_iter().find(|(_, entry)| declares(entry)).unwrap();
        sandbox.write(&format!("lake/{table}/_delta_log/{}", path.file_name().unwrap().display()), entry);
    }
    let format = || read_json(sandbox.path("lake/_tracelake/format.json"));
    assert_eq!(format()["version"], 1);
    ["spans", "scores", "tasks", "calls"].iter().for_each(|table| assert_rows(&sandbox, table));

    sandbox.load(&new_task);
    assert_eq!(format()["version"], 2);
    sandbox.sh("verify").exits(0);
    for table in ["spans", "scores", "tasks", "calls"] {
        assert_eq!(sandbox.count(table), migrated.count(table), "{table}");
    }
}

#[test]
fn a_newer_lake_is_refused_and_left_alone() {
    for (key, value, reason) in
        [("version", 3, "it has format 3"), ("columns", 9999, "columns that this build would drop")]
    {
        let sandbox = version_1();
        let mut format: Value = read_json(sandbox.path("lake/_tracelake/format.json"));
        format[key] = json!(value);
        sandbox.write("lake/_tracelake/format.json", format.to_string());
        let before = sandbox.files("lake");
        for command in ["sql SELECT", "ingest -", "serve --listen 127.0.0.1:0", "maintain"] {
            sandbox.sh(command).exits(1).says(reason).says("upgrade");
        }
        assert!(sandbox.files("lake") == before);
    }
}
