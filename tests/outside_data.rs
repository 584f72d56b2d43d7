//! Checks against other people's data and readers. `TRACELAKE_TEST_PUBLIC` is the folder of public data sets, whose
//! licences keep them out of this repository; `TRACELAKE_TEST_PYTHON` is an interpreter that has `deltalake`.

use std::path::PathBuf;
use std::process::Command;

use arrow::compute::concat_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, from_environment, python, read_json, repository, succeeds};

pub(crate) fn public(path: &str) -> String {
    format!("{}/{path}", from_environment("TRACELAKE_TEST_PUBLIC"))
}

fn load(path: &str, flags: &str) -> Sandbox {
    let (sandbox, path) = (Sandbox::new(), public(path));
    sandbox.run(&["ingest", &path].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>()).exits(0);
    sandbox
}

#[test]
#[ignore = "needs Python with deltalake"]
fn pythons_deltalake_reads_the_same_totals() {
    let sandbox = Sandbox::new();
    sandbox.sh("generate --tasks 300 --truth truth.jsonl --output all.jsonl").exits(0);
    // Enough small loads for revisions, compaction and a checkpoint.
    let all = std::fs::read_to_string(sandbox.path("all.jsonl")).unwrap();
    for part in all.lines().collect::<Vec<_>>().chunks(24) {
        sandbox.pipe(&["ingest", "-"], format!("{}\nnonsense\n", part.join("\n")).as_bytes()).exits(3);
    }
    assert!(sandbox.path("lake/tasks/_delta_log/_last_checkpoint").exists());
    sandbox.assert_tasks_are_the_truth();
    // Only larger files have some of the encodings.
    sandbox.sh("generate --seed 2 --tasks 2000 --output more.jsonl").exits(0);
    sandbox.sh("ingest more.jsonl").exits(0);
    let mut recipes = python("read_with_others.py", &[]);
    let spends = succeeds(recipes.arg(repository().join("docs/sql.md")).current_dir(sandbox.path("")));
    let spend = &sandbox.table("SELECT sum(cost_usd) FROM tasks")[0][0];
    assert_close(serde_json::from_str::<Value>(&spends).unwrap(), json!([spend, spend, spend, spend]));
    let tools = PathBuf::from(from_environment("TRACELAKE_TEST_RECIPES"));
    let mut spark = Command::new(tools.join("bin/python"));
    spark
        .args(["tests/clients/read_with_spark.py", "docs/sql.md"].map(|path| repository().join(path)))
        .arg(tools.join("jars"));
    let by_spark = succeeds(spark.env("SPARK_LOCAL_IP", "127.0.0.1").current_dir(sandbox.path("")));
    let of_calls =
        "SELECT count(DISTINCT span_id), max(span_id), sum(cache_read_tokens), sum(cache_read_cost_usd) FROM calls";
    assert_close(
        serde_json::from_str::<Value>(by_spark.lines().last().unwrap()).unwrap(),
        json!([spend, sandbox.table(of_calls)[0]]),
    );
    let theirs: Value =
        serde_json::from_str(&succeeds(python("read_with_deltalake.py", &[]).arg(sandbox.path("lake")))).unwrap();
    for (table, column) in [
        ("spans", "input_tokens"),
        ("scores", "value"),
        ("rejects", "line"),
        ("tasks", "cost_usd"),
        ("calls", "cost_usd"),
    ] {
        assert_close(
            sandbox.sql(&format!("SELECT count(*) AS rows, sum({column}) AS sum FROM {table}")),
            json!([theirs[table]]),
        );
    }
}

#[test]
#[ignore = "needs Python with pyarrow"]
fn another_parquet_reader_finds_every_value_the_same() {
    let sandbox = Sandbox::new();
    // Enough for several pages of each column.
    sandbox.sh("generate --tasks 4000 --text --output all.jsonl").exits(0);
    sandbox.sh("ingest all.jsonl").exits(0);
    sandbox.pipe(&["ingest", "-"], b"{\"success\":true}\nnonsense\n").exits(3);
    let entries = walkdir::WalkDir::new(sandbox.path("lake")).max_depth(2).into_iter();
    let paths = entries.map(|entry| entry.unwrap().path().display().to_string());
    let files: Vec<_> = paths.filter(|path| path.ends_with(".parquet")).collect();
    assert!(files.len() >= 7, "{files:?}");
    succeeds(python("copy_with_pyarrow.py", &[]).args(&files));
    let columns = |path: &str| {
        let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
        let (schema, batches) = (reader.schema().clone(), reader.build().unwrap().map(Result::unwrap));
        concat_batches(&schema, &batches.collect::<Vec<_>>()).unwrap().columns().to_vec()
    };
    for file in files {
        assert!(columns(&file) == columns(&format!("{file}.copy")), "{file}");
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn other_tools_exports_give_their_rows_with_no_flags() {
    crate::counting::check_cases(public("exports").as_ref());
}

#[test]
#[ignore = "needs the public data sets"]
fn other_projects_traces_match_their_expected_totals() {
    let (sandbox, expected) = (Sandbox::new(), read_json(public("otlp/expected.json")));
    let files = expected["by_file"].as_object().unwrap().keys().map(|name| public(&format!("otlp/{name}")));
    files.for_each(|file| drop(sandbox.run(&["ingest", &file]).exits(0)));
    let check = |sandbox: &Sandbox, count: usize| {
        let tasks = sandbox.sql(
            "SELECT trace_id, spans AS span_count, llm_calls AS model_calls, tool_calls, input_tokens, output_tokens, reasoning_tokens,
                cache_read_tokens AS cached_input_tokens, unpriced_calls AS model_calls_without_usage FROM tasks",
        );
        assert_eq!(tasks.len(), count);
        for mut task in tasks {
            let id = task.as_object_mut().unwrap().remove("trace_id").unwrap();
            assert_close(expected["traces"][id.as_str().unwrap()].clone(), task);
        }
    };
    check(&sandbox, 74);
    check(&load("otlp/as-exported", ""), 2);
    sandbox.run(&["ingest", &public("otlp/as-exported")]).exits(0);
    check(&sandbox, 74);
}

#[test]
#[ignore = "needs the public data sets"]
fn the_specifications_examples_are_read() {
    for (name, expected) in read_json(public("otlp-spec/expected.json")).as_object().unwrap() {
        let (sandbox, invalid) = (Sandbox::new(), expected["spans_with_empty_ids"].as_u64().unwrap());
        sandbox.run(&["ingest", &public(&format!("otlp-spec/{name}"))]).exits(i32::from(invalid > 0));
        let counts = [sandbox.count("spans"), sandbox.count("rejects WHERE cause = 'bad_id'"), sandbox.count("tasks")];
        assert_eq!(counts, [expected["span_count"].as_u64().unwrap() - invalid, invalid, 0], "{name}");
    }
}

/// Compares a job's rows, grouped by release, with the published figures; gives how many it compared.
fn compare(sandbox: &Sandbox, file: &str, job: &str, figures: &[(&str, &str, f64)]) -> usize {
    let (published, rows) =
        (read_json(public("task-logs/published.json")), sandbox.rows(&format!("job {job} --by release")));
    let mut compared = 0;
    for (run, checks) in published["files"][file]["runs"].as_object().unwrap().iter().filter(|(run, _)| *run != "all") {
        let row = rows.iter().find(|row| row["release"] == *run).unwrap();
        for (figure, column, scale) in figures {
            // Where a source contradicts its own rows, the rows are right.
            let check = &checks[figure];
            let expected = check[if check["agrees"] == true { "published" } else { "recomputed" }].as_f64().unwrap();
            let found = row[column].as_f64().unwrap() * scale;
            assert!(
                (found - expected).abs() <= check["tolerance"].as_f64().unwrap() + 1e-9,
                "{run} {figure}: {found} for {expected}"
            );
            compared += 1;
        }
    }
    compared
}

fn write_totals_job(sandbox: &Sandbox) {
    let sums = ["input_tokens", "cache_read_tokens", "output_tokens", "reasoning_tokens", "llm_calls"]
        .map(|column| format!("sum({column}) AS {column}"));
    let others = "avg(duration_ms) AS duration_ms, sum(output_tokens - coalesce(reasoning_tokens, 0)) AS answer_tokens, sum(input_tokens + output_tokens) AS tokens";
    sandbox.write("totals.sql", format!("SELECT {{by}} {}, {others} FROM tasks GROUP BY ALL", sums.join(", ")));
}

#[test]
#[ignore = "needs the public data sets"]
fn swe_bench_verified_gives_its_published_figures() {
    let file = "swebench-verified-bash-only.csv";
    let flags = "--map release=folder --map task_key=instance_id --map success=resolved --map cost_usd=cost --map start_time=date --map llm_calls=api_calls";
    let sandbox = load(&format!("task-logs/{file}"), flags);
    write_totals_job(&sandbox);
    assert_eq!(compare(&sandbox, file, "success_rate", &[("resolved", "success_rate", 100.0)]), 13);
    assert_eq!(
        compare(&sandbox, file, "cost_distribution", &[("cost", "total_usd", 1.0), ("instance_cost", "mean_usd", 1.0)]),
        26
    );
    assert_eq!(compare(&sandbox, file, "totals.sql", &[("instance_calls", "llm_calls", 1.0 / 500.0)]), 13);

    let against_opus = |candidate: &str| {
        let sides =
            format!("--param baseline=20251124_mini-v1.16.0_claude-opus-4-5-20251101 --param candidate={candidate}");
        sandbox.rows(&format!("job compare {sides}")).remove(0)
    };
    assert_close(
        against_opus("20251118_mini-v1.15.0_gemini-3-pro-preview-20251118"),
        json!({ "task_keys": 500, "baseline": 0.744, "candidate": 0.742, "verdict": "no real difference" }),
    );
    assert_close(
        against_opus("20250807_mini-v1.7.0_gpt-5"),
        json!({ "candidate": 0.65, "verdict": "candidate is worse" }),
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn mcpmark_and_tau_bench_give_their_published_figures() {
    let file = "mcpmark-4-trials.jsonl";
    // The benchmark takes every model's output as it was reported, though one of them counts reasoning outside it.
    let flags = "--map release=model --map task_key=service+task --map cost_usd=derived_cost_usd --map duration_s=execution_time \
        --map llm_calls=turn_count --set start_time=2025-09-01 --reasoning inside";
    let sandbox = load(&format!("task-logs/{file}"), flags);
    write_totals_job(&sandbox);
    assert_eq!(compare(&sandbox, file, "success_rate", &[("pass@1_avg", "success_rate", 1.0)]), 10);
    assert_eq!(compare(&sandbox, file, "cost_distribution", &[("per_run_cost", "total_usd", 0.25)]), 10);
    let totals = [
        ("total_input_tokens", "input_tokens", 1.0),
        ("total_output_tokens", "output_tokens", 1.0),
        ("total_turns", "llm_calls", 1.0),
        ("avg_agent_execution_time", "duration_ms", 0.001),
    ];
    assert_eq!(compare(&sandbox, file, "totals.sql", &totals), 40);
    let passes = [
        ("pass@1_avg", "pass_at_1", 1.0),
        ("pass@1_std", "trial_sd", 1.0),
        ("pass@4", "pass_at_k", 1.0),
        ("pass^4", "pass_all_k", 1.0),
    ];
    assert_eq!(compare(&sandbox, file, "pass_k --param k=4 --param trial=attributes.run", &passes), 40);

    let file = "tau-bench-airline-gpt-4o.csv";
    let sandbox =
        load(&format!("task-logs/{file}"), "--map task_key=task_id --map success=reward --set release=gpt-4o");
    assert_eq!(compare(&sandbox, file, "success_rate", &[("pass^1", "success_rate", 1.0)]), 1);
    for k in 1..=4 {
        assert_eq!(
            compare(&sandbox, file, &format!("pass_k --param k={k}"), &[(&format!("pass^{k}"), "pass_all_k", 1.0)]),
            1
        );
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn a_log_of_calls_and_a_log_of_cases_give_their_published_figures() {
    let usage = |prefix: &str| {
        let columns = [
            ("input_tokens", "promptTokens"),
            ("cache_read_tokens", "cachedTokens"),
            ("output_tokens", "responseTokens"),
            ("reasoning_tokens", "thinkingTokens"),
        ];
        columns.map(|(field, column)| format!("--map {field}={prefix}{column}")).join(" ")
            + " --map release=model --reasoning outside"
    };
    let tokens = [
        ("promptTokens", "input_tokens", 1.0),
        ("cachedTokens", "cache_read_tokens", 1.0),
        ("responseTokens", "answer_tokens", 1.0),
    ];

    let file = "fs-agent-calls.jsonl";
    let sandbox = load(
        &format!("task-logs/{file}"),
        &format!("{} --map trace_id=model+taskId+runIndex --set kind=llm", usage("")),
    );
    write_totals_job(&sandbox);
    assert_eq!(sandbox.count("tasks"), 107);
    assert_eq!(compare(&sandbox, file, "cost_distribution", &[("agentCostUsd", "total_usd", 1.0)]), 12);
    assert_eq!(compare(&sandbox, file, "totals.sql", &[&tokens[..], &[("totalTokens", "tokens", 1.0)]].concat()), 48);

    let file = "fs-agent-cases.csv";
    let sandbox = load(
        &format!("task-logs/{file}"),
        &format!("{} --map cost_usd=totalCostUsd --map success=graderPass", usage("totalUsage.")),
    );
    write_totals_job(&sandbox);
    assert_eq!(compare(&sandbox, file, "success_rate", &[("graderPass", "successes", 1.0)]), 12);
    assert_eq!(compare(&sandbox, file, "cost_distribution", &[("totalCostUsd", "total_usd", 1.0)]), 12);
    assert_eq!(compare(&sandbox, file, "totals.sql", &tokens), 36);
}
