//! Traffic that is counted rightly with no setting.

use std::path::Path;

use serde_json::{Value, json};

use crate::kafka::{produce, producer};
use crate::support::{
    Sandbox, assert_close, lines, merged, now_seconds, otlp_attributes, otlp_request, otlp_span, read_json, repository,
    trace,
};

#[test]
fn every_case_gives_its_rows() {
    for folder in ["counting", "coding-agents"] {
        check_cases(&repository().join("fixtures/cases").join(folder));
    }
}

/// Each case is a folder of one input, and a query with its right rows.
pub(crate) fn check_cases(folder: &Path) {
    let paths = |folder: &Path| Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let cases = paths(folder);
    assert!(!cases.is_empty());
    for case in cases {
        println!("{}", case.display());
        let sandbox = Sandbox::new();
        let input = paths(&case).into_iter().find(|file| !file.ends_with("expected.json")).unwrap();
        sandbox.run(&["ingest", input.to_str().unwrap()]).exits(0);
        let expected = read_json(case.join("expected.json"));
        assert_close(sandbox.sql(expected["sql"].as_str().unwrap()), expected["rows"].clone());
    }
}

#[test]
fn a_task_that_waits_for_a_person_has_no_outcome_until_it_goes_on() {
    let pause = json!({ "kind": "tool", "tool": "ask", "error_type": "langgraph.errors.GraphInterrupt" });
    let step = json!({ "kind": "llm", "cost_usd": 1 });
    let mut rootless = trace("rootless", json!({}), &[step.clone(), pause.clone()]);
    rootless.remove(0);
    let traces = [
        trace("asked", json!({}), &[step.clone(), pause.clone(), json!({ "kind": "tool", "tool": "beside" })]),
        trace("resumed", json!({}), &[pause, step.clone()]),
        trace("returned", json!({ "output": r#"{"__interrupt__":[{"value":"ok?"}]}"# }), &[step]),
        rootless,
    ];
    assert_close(
        Sandbox::with(&traces.concat())
            .table("SELECT trace_id, state, success, tool_errors, cost_usd FROM tasks ORDER BY 1"),
        json!([
            ["asked", "paused", null, 0, 1],
            ["resumed", "finished", true, 0, 1],
            ["returned", "paused", null, 0, 1],
            ["rootless", "paused", null, 0, 1]
        ]),
    );
}

#[test]
fn an_agents_usual_silence_is_learned_and_can_be_set() {
    let now = now_seconds();
    let span = |id: &str, agent: &str, is_root: bool, minutes_ago: u64| {
        let time = now - 60 * minutes_ago;
        json!({ "trace_id": id, "span_id": is_root.to_string(), "parent_span_id": (!is_root).then_some("true"), "agent": agent,
            "kind": if is_root { "agent" } else { "llm" }, "start_time": time - 1, "end_time": time })
    };
    let mut spans = vec![
        span("1", "slow", false, 30),
        span("2", "quick", false, 30),
        span("3", "slow", false, 130),
        span("4", "set", false, 30),
    ];
    for (agent, silence) in [("slow", 40), ("quick", 1)] {
        spans.extend([span(agent, agent, false, 300), span(agent, agent, true, 300 - silence)]);
    }
    let sandbox = Sandbox::new();
    sandbox.configure("[tasks.timeouts]\nset = '45m'");
    sandbox.load(&spans);
    let states = "SELECT state FROM tasks WHERE trace_id < '9' ORDER BY trace_id";
    assert_eq!(sandbox.table(states), json!([["running"], ["abandoned"], ["abandoned"], ["running"]]));
    assert!(sandbox.sh("trace 1").exits(0).out.contains("running"));
    sandbox.sh("rebuild").exits(0);
    assert_eq!(sandbox.table(states), json!([["running"], ["abandoned"], ["abandoned"], ["running"]]));
}

#[test]
fn a_result_that_says_it_is_an_error_is_one() {
    let tool = |output: &str| json!({ "kind": "tool", "tool": "t", "output": output });
    let results = [
        r#"{"content":[],"isError":true}"#,
        "meta=None content=[] isError=True",
        r#"{"type":"tool","data":{"status":"error","tool_call_id":"c"}}"#,
        r#"{"content":[{"isError":true}],"isError":false}"#,
        r#"{"status":"error","job":7}"#,
    ];
    let sandbox = Sandbox::new();
    sandbox.configure("[ingest]\nkeep_text = false");
    sandbox.load(&trace("t", json!({}), &results.map(tool)));
    assert_eq!(
        sandbox.table("SELECT status = 'error' FROM calls ORDER BY step"),
        json!([[true], [true], [true], [false], [false]])
    );
}

#[test]
fn both_ends_of_an_mcp_call_are_one_call_and_recursion_is_two() {
    let tool = json!({ "mcp.method.name": "tools/call", "gen_ai.tool.name": "search" });
    let mut spans = Vec::new();
    for (trace, inner_kind) in [(1, 2), (2, 1)] {
        spans.push(otlp_span(trace, 1, 0, 0..900, json!({})));
        spans.push(merged(otlp_span(trace, 2, 1, 10..800, tool.clone()), json!({ "kind": 3 })));
        spans.push(merged(otlp_span(trace, 3, 2, 20..700, tool.clone()), json!({ "kind": inner_kind })));
    }
    let sandbox = Sandbox::with(&[otlp_request("fastmcp", &spans)]);
    assert_eq!(sandbox.table("SELECT tool_calls FROM tasks ORDER BY trace_id"), json!([[1], [2]]));
}

#[test]
fn doctor_names_a_response_that_two_traces_count() {
    let call =
        |id: &str, response: &str| json!({ "trace_id": id, "kind": "llm", "response_id": response, "cost_usd": 1 });
    let long = "msg_01Xq7Lw3Ze9Rb5Tk";
    let sandbox = Sandbox::with(&[call("a", long), call("b", long), call("c", "chatcmpl-7"), call("d", "chatcmpl-7")]);
    let findings = sandbox.rows("doctor");
    let repeated: Vec<_> =
        findings.into_iter().filter(|row| row["finding"] == "response_ids_in_several_traces").collect();
    assert_close(repeated, json!([{ "subject": long, "count": 1 }]));
}

#[test]
fn one_row_that_shows_how_a_log_counts_settles_it_for_the_others() {
    let call = |id: usize, model: &str, input: u64| json!({ "trace_id": format!("{id:05}"), "model": model, "input_tokens": input, "cache_read_tokens": 1000, "input": "x".repeat(300) });
    // The row that shows it comes last, and more than a chunk after the first.
    let mut log: Vec<Value> = (0..4000).map(|id| call(id, "claude-sonnet-4-5", 5000)).collect();
    log.extend([call(4000, "gpt-5", 5000), call(4002, "grok-4", 5000), call(4001, "claude-haiku-4-5", 5)]);
    assert_eq!(
        Sandbox::with(&log)
            .table("SELECT model, min(input_tokens), max(input_tokens) AS most FROM calls GROUP BY 1 ORDER BY 1"),
        json!([
            ["claude-haiku-4-5", 1005, 1005],
            ["claude-sonnet-4-5", 6000, 6000],
            ["gpt-5", 5000, 5000],
            ["grok-4", 5000, 5000]
        ])
    );
}

#[test]
fn times_that_cannot_be_true_are_unknown() {
    let task = |id: &str, start: &str, end: &str| json!({ "trace_id": id, "start_time": start, "end_time": end, "success": true, "cost_usd": 1 });
    let sandbox = Sandbox::with(&[
        task("a", "2026-11-02T09:00:00Z", "2026-11-02T09:00:05Z"),
        task("b", "9999-01-01T00:00:00Z", "9999-01-01T00:00:02Z"),
        task("c", "1970-01-01T00:00:09Z", "2026-11-02T09:00:07Z"),
        task("d", "1970-01-01T00:00:09Z", "1970-01-01T00:00:12Z"),
    ]);
    assert_close(
        sandbox.table("SELECT start_time, duration_ms, clock_suspect FROM tasks ORDER BY trace_id"),
        json!([
            ["2026-11-02T09:00:00Z", 5000, false],
            [null, 2000, true],
            ["2026-11-02T09:00:07Z", null, true],
            [null, 3000, true]
        ]),
    );
    assert_close(
        sandbox.rows("job success_rate --param window=1h"),
        json!([{ "tasks": 2 }, { "window_end": null, "tasks": 2 }]),
    );
    let report: Value = serde_json::from_str(&sandbox.sh("report --format json").exits(0).out).unwrap();
    assert_close(report, json!({ "total_usd": 2, "conditions": { "untimed_tasks": 2 } }));
}

#[test]
fn a_period_narrows_spans_scores_and_rejects_and_jobs_still_see_late_scores() {
    let sandbox = Sandbox::new();
    let records = [
        json!({ "trace_id": "old", "start_time": "2026-11-01T09:00:00Z" }),
        json!({ "trace_id": "new", "start_time": "2026-11-03T09:00:00Z" }),
        json!({ "kind": "score", "trace_id": "old", "name": "tone", "value": 1, "time": "2026-11-04T09:00:00Z" }),
        json!({ "nonsense": 1 }),
    ];
    sandbox.pipe(&["ingest", "-"], lines(&records).as_bytes()).exits(3);
    let rows = |period: &str| {
        ["spans", "scores", "rejects", "all_scores"].map(|table| {
            sandbox
                .run(&["sql", &format!("SELECT 1 FROM {table}"), period, "--format", "jsonl"])
                .exits(0)
                .out
                .lines()
                .count()
        })
    };
    assert_eq!([rows("--since=2026-11-02"), rows("--until=2026-11-02")], [[1, 1, 1, 1], [1, 0, 0, 1]]);
    assert_close(sandbox.rows("job score_rates --until 2026-11-02"), json!([{ "name": "tone", "tasks": 1 }]));
}

#[test]
fn an_evaluation_out_of_range_is_refused_without_its_span() {
    let result = otlp_attributes(&json!({ "gen_ai.evaluation.name": "success", "gen_ai.evaluation.score.value": 2 }));
    let span = otlp_span(1, 1, 0, 0..9, json!({ "gen_ai.operation.name": "invoke_agent" }));
    let judged = merged(span, json!({ "events": [{ "name": "gen_ai.evaluation.result", "attributes": result }] }));
    let sandbox = Sandbox::new();
    sandbox
        .pipe(&["ingest", "-"], otlp_request("app", &[judged]).to_string().as_bytes())
        .exits(3)
        .says("not from 0 to 1");
    assert_eq!(sandbox.table("SELECT success_source FROM tasks"), json!([["status"]]));
    sandbox.sh("ingest --rejects --scale 1..5").exits(0);
    assert_eq!(sandbox.table("SELECT success, success_source FROM tasks"), json!([[false, "score"]]));
}

#[test]
fn cost_per_success_leaves_out_tasks_whose_cost_is_not_all_known() {
    let priced = json!({ "kind": "llm", "cost_usd": 1 });
    let unpriced = json!({ "kind": "llm", "model": "acme-1", "input_tokens": 9 });
    let cheap = json!({ "kind": "llm", "cost_usd": 0.1 });
    let traces = [("a", vec![priced]), ("b", vec![unpriced.clone()]), ("c", vec![cheap, unpriced])];
    let sandbox = Sandbox::with(&traces.map(|(id, calls)| trace(id, json!({ "success": true }), &calls)).concat());
    assert_close(sandbox.rows("job cost_distribution"), json!([{ "cost_per_success_usd": 1, "unpriced_tasks": 2 }]));
    let report: Value = serde_json::from_str(&sandbox.sh("report --format json").exits(0).out).unwrap();
    assert_close(report, json!({ "cost_per_success_usd": 1, "by_agent": [{ "cost_per_success_usd": 1 }] }));
}

#[test]
fn a_topic_and_the_route_for_records_remember_how_they_count() {
    let call = |id: &str, input: u64| json!({ "trace_id": id, "input_tokens": input, "cache_read_tokens": 1000 });
    let broker = tracelake_traffic::BuiltInBroker::start(&["t"], 1).unwrap();
    let sandbox = Sandbox::new();
    for (pushed, streamed) in [
        (vec![call("a", 5000), call("b", 5)], vec![call("d", 5000), call("e", 5)]),
        (vec![call("c", 7000)], vec![call("f", 7000)]),
    ] {
        produce(&producer(&broker.address(), &[]), "t", streamed.iter().map(Value::to_string));
        sandbox.sh(&format!("ingest --brokers {} --topic t", broker.address())).exits(0);
        let server = sandbox.serve("");
        assert_eq!(server.send("POST /api/v1/records", &[], lines(&pushed).as_bytes()).status, 200);
        assert_eq!(server.terminate(), Some(0));
    }
    assert_eq!(
        sandbox.table("SELECT input_tokens FROM spans ORDER BY trace_id"),
        json!([[6000], [1005], [8000], [6000], [1005], [8000]])
    );
}
