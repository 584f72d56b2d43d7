//! The SQL jobs, against answers worked out by hand.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged};

fn task(release: &str, clock: &str, success: bool, extra: Value) -> Value {
    merged(json!({ "release": release, "start_time": format!("2026-11-02T{clock}:00Z"), "success": success }), extra)
}

#[test]
fn success_rate_has_wilsons_interval() {
    let sandbox = Sandbox::with(&(0..263).map(|index| task("v1", "09:00", index < 81, json!({}))).collect::<Vec<_>>());
    let row = &sandbox.rows("job success_rate")[0];
    assert_eq!(
        row.as_object().unwrap().keys().collect::<Vec<_>>(),
        [
            "window_end",
            "tasks",
            "successes",
            "success_rate",
            "low",
            "high",
            "basis",
            "labelled",
            "reviews",
            "raw_rate",
            "judged_by"
        ]
    );
    // The textbook example for this interval.
    let rounded = |column: &str| format!("{:.4}", row[column].as_f64().unwrap());
    assert_eq!([rounded("success_rate"), rounded("low"), rounded("high")], ["0.3080", "0.2553", "0.3662"]);
}

#[test]
fn rolling_windows_overlap_and_exclude_their_end() {
    let tasks = [("09:00", true), ("09:29", false), ("09:30", true), ("10:10", true)]
        .map(|(clock, success)| task("v1", clock, success, json!({})));
    let sandbox = Sandbox::with(&tasks);
    sandbox.load(&[json!({ "success": false })]);
    let windows = |flags: &str| -> Value {
        let brief =
            |row: &Value| json!([row["window_end"].as_str().map(|end| &end[11..16]), row["tasks"], row["successes"]]);
        sandbox.rows(&format!("job success_rate {flags}")).iter().map(brief).collect()
    };
    assert_eq!(
        windows("--param window=1h --param step=30m"),
        json!([["09:30", 2, 1], ["10:00", 3, 2], ["10:30", 2, 2], [null, 1, 0]])
    );
    assert_eq!(
        windows("--param window=45m --param step=30m --since 2026-11-02"),
        json!([["09:30", 2, 1], ["10:00", 2, 1], ["10:30", 1, 1]])
    );
    assert_eq!(windows("--param window=1h --until 2026-11-02T10:00:00Z"), json!([["10:00", 3, 2]]));
    assert_eq!(windows("--since 2026-11-02T09:29:00Z --until 2026-11-02T10:10:00Z"), json!([["10:10", 2, 1]]));
    assert_eq!(windows(""), json!([["10:10", 5, 3]]));
}

#[test]
fn cost_distribution_counts_failures_and_keeps_unknown_apart_from_zero() {
    let mut tasks: Vec<_> = (1..=11).map(|cost| task("v1", "09:00", cost <= 4, json!({ "cost_usd": cost }))).collect();
    tasks.extend(
        ["v1", "v2"].map(|release| task(release, "09:00", false, json!({ "model": "acme-1", "input_tokens": 5 }))),
    );
    let sandbox = Sandbox::with(&tasks);
    let rows = sandbox.rows("job cost_distribution --by release");
    assert_close(
        rows.clone(),
        json!([
            { "release": "v1", "tasks": 12, "total_usd": 66, "mean_usd": 6, "p50_usd": 6, "p90_usd": 10, "max_usd": 11, "cost_per_success_usd": 16.5, "unpriced_tasks": 1 },
            { "release": "v2", "tasks": 1, "total_usd": null, "p50_usd": null, "cost_per_success_usd": null, "unpriced_tasks": 1 },
        ]),
    );
    assert!((rows[0]["p99_usd"].as_f64().unwrap() - 10.9).abs() < 1e-5);
    let bin = |from, to, tasks| json!({ "from_usd": from, "to_usd": to, "tasks": tasks });
    assert_close(
        sandbox.rows("job cost_histogram"),
        json!([bin(1, 2, 1), bin(2, 5, 3), bin(5, 10, 5), bin(10, 20, 2)]),
    );
    assert!(sandbox.sh("job cost_distribution").out.contains(&format!("$5 to $10 {} 5", "█".repeat(40))));
}

#[test]
fn reasoning_ratio_is_among_the_calls_that_report_it() {
    let call = |output: i64, reasoning: Option<i64>| json!({ "trace_id": "t", "kind": "llm", "output_tokens": output, "reasoning_tokens": reasoning });
    let failed = json!({ "trace_id": "t", "kind": "llm", "status": "error" });
    let sandbox = Sandbox::with(&[call(100, Some(60)), call(300, Some(0)), call(600, None), call(5, None), failed]);
    let expected = json!([{ "tasks": 1, "reasoning_tokens": 60, "output_tokens": 400, "reasoning_ratio": 0.15, "reporting_share": 0.5 }]);
    assert_close(sandbox.rows("job reasoning_ratio"), expected);
}

#[test]
fn every_job_can_be_grouped_by_every_task_column_or_an_attribute() {
    let sandbox = Sandbox::with(
        &["a", "a", "b"].map(|tenant| task("v1", "09:00", true, json!({ "tenant": tenant, "cost_usd": 1 }))),
    );
    let columns: Vec<_> =
        <tracelake_model::Task as tracelake_model::Row>::COLUMNS.iter().map(|(name, _)| *name).collect();
    for job in ["success_rate", "cost_distribution", "reasoning_ratio"] {
        assert_eq!(sandbox.rows(&format!("job {job} --by {}", columns.join(","))).len(), 3, "{job}");
        let expected = json!([{ "attributes.tenant": "a", "user_id": null, "tasks": 2 }, { "attributes.tenant": "b", "tasks": 1 }]);
        assert_close(sandbox.rows(&format!("job {job} --by attributes.tenant,user_id")), expected);
    }
}

#[test]
fn a_users_file_runs_like_a_built_in_job_and_values_stay_values() {
    let sandbox = Sandbox::with(&[
        task("1.10", "09:00", true, json!({ "cost_usd": 10 })),
        task("1.1", "11:00", true, json!({ "cost_usd": 9 })),
    ]);
    sandbox.configure("[jobs]\nfolder = 'mine'");
    let sql = "-- Dear tasks.\n-- param least number = 9.5: dollars\nSELECT {by} count(*) AS n FROM tasks WHERE cost_usd >= $least GROUP BY ALL;";
    sandbox.write("mine/dear.sql", sql);
    sandbox.write("one.sql", "SELECT count(*) AS n FROM tasks WHERE release = $release");
    assert!(
        sandbox
            .rows("job")
            .contains(&json!({ "name": "dear", "summary": "Dear tasks.", "parameters": "least (number = 9.5)" }))
    );
    assert_eq!(sandbox.rows("job dear --by release"), [json!({ "release": "1.10", "n": 1 })]);
    assert_eq!(sandbox.rows("job dear --param least=0 --since 2026-11-02T10:00:00Z"), [json!({ "n": 1 })]);
    assert_eq!(sandbox.rows("job one.sql --param release=1.10"), [json!({ "n": 1 })]);
    assert_eq!(sandbox.rows("job one.sql --param release=x'OR'1'='1"), [json!({ "n": 0 })]);
    sandbox.sh("job one.sql").exits(2).says("--param release=VALUE");
    sandbox.sh("job dear --param least=1;DROP").exits(2).says("must be a number");
    sandbox.sh("job dear --param leest=1").exits(2).says("did you mean `least`");
    sandbox.sh("job dear --by release\"--").exits(2).says("no task column");
    sandbox.sh("job one.sql --by release").exits(2).says("{by}");
    sandbox.sh("job sucess_rate").exits(2).says("did you mean `success_rate`");
    sandbox.sh("job success_rate --since 2030-01-01").exits(0).says("Widen --since");
}

#[test]
fn doctor_finds_each_weakness_and_gives_its_fix() {
    let sandbox = Sandbox::with(&[task("v1", "09:00", true, json!({ "task_type": "t", "cost_usd": 1 }))]);
    assert!(sandbox.sh("doctor").exits(0).out.contains("No warnings"));
    let records = "{\"kind\":\"llm\",\"model\":\"acme-1\",\"input_tokens\":5}\nnonsense
        {\"kind\":\"llm\",\"trace_id\":\"t\",\"parent_span_id\":\"gone\",\"model\":\"gpt-5\",\"start_time\":\"2026-11-02\"}";
    sandbox.pipe(&["ingest", "-"], records.as_bytes()).exits(3);
    let findings = sandbox.rows("doctor");
    assert_eq!(
        findings.iter().map(|row| json!([row["finding"], row["subject"], row["count"]])).collect::<Value>(),
        json!([
            ["rejects", "malformed", 1],
            ["unpriced_model", "acme-1", 1],
            ["calls_without_usage", "gpt-5", 1],
            ["tasks_not_fully_priced", null, 2],
            ["success_by_status_alone", null, 1],
            ["abandoned_tasks", null, 1],
            ["tasks_without_release", null, 2],
            ["tasks_without_type", null, 1],
            ["tasks_without_time", null, 1],
            ["dialect", "flat", 3],
        ])
    );
    assert!(findings.iter().all(|row| row["level"] != "warning" || row["fix"].is_string()));
}
