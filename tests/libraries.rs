//! Traces recorded from real instrumentation libraries, and pairings of them that were not recorded.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{
    Sandbox, assert_close, is_close, merged, otlp_attributes, otlp_request, otlp_span, read_json, repository,
};

pub(crate) fn recordings() -> Vec<PathBuf> {
    let entries = repository().join("fixtures/traces").read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).collect()
}

fn load(recordings: &[PathBuf], file: &str, config: &str) -> Sandbox {
    let (sandbox, paths) =
        (Sandbox::new(), recordings.iter().map(|folder| folder.join(file).display().to_string()).collect::<Vec<_>>());
    sandbox.configure(config);
    sandbox.run(&["ingest"].into_iter().chain(paths.iter().map(String::as_str)).collect::<Vec<_>>()).exits(0);
    sandbox
}

/// Gives the number of tasks that it checked.
pub(crate) fn assert_expected(sandbox: &Sandbox, recordings: &[PathBuf]) -> usize {
    let tasks = sandbox.sql(
        "SELECT tasks.*, llm_calls - llm_errors AS good_calls, reported FROM tasks
         LEFT JOIN (SELECT trace_id, sum(reported_cost_usd) AS reported FROM calls GROUP BY trace_id) USING (trace_id)",
    );
    let mut checked = 0;
    for folder in recordings {
        for expected in read_json(folder.join("expected.json"))["tasks"].as_array().unwrap() {
            let context = format!("{} {}", folder.display(), expected["name"]);
            let task = tasks.iter().find(|task| task["trace_id"] == expected["trace_id"]).expect(&context);
            assert_eq!(task["good_calls"], expected["llm_calls"], "{context}");
            for column in ["tool_calls", "tool_errors"] {
                assert_eq!(task[column], expected[column].as_i64().unwrap_or(0), "{context} {column}");
            }
            for column in
                ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"]
            {
                // OpenAI has no cache writes. The recordings say 0 for them, and no span says anything.
                let is_unreported_zero =
                    column == "cache_write_tokens" && task[column].is_null() && expected[column] == 0;
                let is_right =
                    task[column] == expected[column] || expected["actual"].get(column) == Some(&task[column]);
                assert!(
                    is_right || is_unreported_zero,
                    "{context} {column}: {} for {}",
                    task[column],
                    expected[column]
                );
            }
            assert!(
                is_close(&task["reported"], &expected["reported_cost_usd"]),
                "{context}: reported {}",
                task["reported"]
            );
            assert_eq!(task["success"], !expected["name"].as_str().unwrap().starts_with("crash"), "{context}");
            checked += 1;
        }
    }
    assert_eq!(tasks.len(), checked);
    checked
}

/// Takes away the cost that Pydantic AI reported, so that the catalogue has to arrive at it.
pub(crate) fn assert_catalogue_matches_pydantic_ai(sandbox: &Sandbox, expected_calls: usize) {
    let calls = sandbox.sql(
        "SELECT 'llm' AS kind, trace_id, span_id, start_time, provider, model, service_tier, input_tokens, cache_read_tokens,
            cache_write_tokens, cache_write_1h_tokens, output_tokens, reasoning_tokens, reported_cost_usd AS theirs
         FROM calls WHERE price_source = 'reported' AND trace_id IN (SELECT trace_id FROM spans WHERE scope = 'pydantic-ai')",
    );
    let repriced = Sandbox::with(&calls).sql(
        "SELECT price_source, cost_usd, json_get_float(spans.attributes, 'theirs') AS theirs FROM calls JOIN spans USING (trace_id, span_id)",
    );
    assert_eq!(repriced.len(), expected_calls);
    for call in repriced {
        assert_close(call.clone(), json!({ "price_source": "catalogue", "cost_usd": call["theirs"] }));
    }
}

#[test]
fn every_recorded_task_is_right_from_both_encodings() {
    let [json, protobuf] = ["traces.jsonl", "traces.pb"].map(|file| load(&recordings(), file, ""));
    assert_eq!(assert_expected(&json, &recordings()), 100);
    assert_eq!(assert_expected(&protobuf, &recordings()), 100);
    let spans = "SELECT * EXCEPT (received_at) FROM spans ORDER BY trace_id, span_id";
    json.sql(spans)
        .iter()
        .zip(protobuf.sql(spans))
        .for_each(|(from_json, from_protobuf)| assert_eq!(*from_json, from_protobuf));
    assert_catalogue_matches_pydantic_ai(&json, 22);
}

#[test]
fn text_can_be_dropped_in_every_dialect_without_changing_a_number() {
    let holds_text = |sandbox: &Sandbox| {
        sandbox.run(&["sql", "SELECT * FROM spans", "--format", "csv"]).exits(0).out.contains("[text removed]")
    };
    assert!(holds_text(&load(&recordings(), "traces.pb", "")));
    let without = load(&recordings(), "traces.pb", "[ingest]\nkeep_text = false");
    assert!(!holds_text(&without));
    assert_expected(&without, &recordings());
}

fn chat(input: u32, extra: Value) -> Value {
    let call = json!({ "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": 10 });
    merged(call, extra)
}

fn root(trace: u32) -> Value {
    otlp_request("app", &[otlp_span(trace, 1, 0, 0..1000, json!({}))])
}

#[test]
fn calls_that_only_look_alike_stay_apart() {
    let call = |trace, id, parent, millis| otlp_span(trace, id, parent, millis, chat(100, json!({})));
    let with_id = |trace, id, millis, response: &str| {
        otlp_span(trace, id, 1, millis, chat(100, json!({ "gen_ai.response.id": response })))
    };
    let mut requests: Vec<_> = (1..=8).map(root).collect();
    requests.extend([
        // Parallel calls with equal counts: from one library, from two side by side, and from two nested.
        otlp_request("a", &[call(1, 2, 1, 10..90), call(1, 3, 1, 10..90)]),
        otlp_request("a", &[call(2, 2, 1, 10..90), call(2, 3, 1, 11..91)]),
        otlp_request("b", &[call(2, 4, 1, 12..88), call(2, 5, 1, 13..89)]),
        otlp_request("a", &[call(3, 2, 1, 10..90), call(3, 3, 1, 10..90)]),
        otlp_request("b", &[call(3, 4, 3, 12..88), call(3, 5, 2, 12..88)]),
        // Two libraries, but different responses; or not at the same time.
        otlp_request("a", &[with_id(4, 2, 10..90, "r1"), call(5, 2, 1, 10..90)]),
        otlp_request("b", &[with_id(4, 3, 12..88, "r2"), call(5, 3, 1, 100..190)]),
        otlp_request("a", &[call(8, 2, 1, 10..500)]),
        otlp_request("b", &[call(8, 3, 1, 300..900)]),
        // A cache gives the same response twice.
        otlp_request("a", &[with_id(6, 2, 10..90, "r1"), with_id(6, 3, 100..190, "r1")]),
        // A framework's span adds up the two calls within it.
        otlp_request("a", &[otlp_span(7, 2, 1, 5..200, chat(200, json!({})))]),
        otlp_request("b", &[call(7, 3, 2, 10..90), call(7, 4, 2, 100..190)]),
    ]);
    assert_eq!(
        Sandbox::with(&requests).table("SELECT llm_calls, input_tokens, output_tokens FROM tasks"),
        json!(vec![[2, 200, 20]; 8])
    );
}

#[test]
fn twins_give_one_call_with_the_fields_of_all() {
    let failed = |span| merged(span, json!({ "status": { "code": 2 } }));
    let bare = json!({ "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5" });
    let exact = json!({ "gen_ai.response.model": "gpt-5-2025-08-07", "gen_ai.usage.reasoning.output_tokens": 4 });
    let sandbox = Sandbox::with(&[
        root(1),
        // Three libraries, one of them elsewhere in the tree, around an attempt that the client retried.
        otlp_request("framework", &[otlp_span(1, 2, 1, 10..300, chat(100, json!({ "operation.cost": 0.5 })))]),
        otlp_request(
            "client",
            &[failed(otlp_span(1, 3, 2, 20..40, bare)), otlp_span(1, 4, 2, 50..290, chat(100, exact))],
        ),
        otlp_request(
            "other",
            &[otlp_span(1, 5, 1, 45..295, chat(100, json!({ "gen_ai.usage.cache_read.input_tokens": 64 })))],
        ),
    ]);
    assert_close(
        sandbox.table("SELECT spans, model, input_tokens, cache_read_tokens, reasoning_tokens, cost_usd FROM calls WHERE status <> 'error'"),
        json!([[3, "gpt-5-2025-08-07", 100, 64, 4, 0.5]]),
    );
    assert_eq!(sandbox.table("SELECT llm_calls, llm_errors, success FROM tasks"), json!([[2, 1, true]]));
}

#[test]
fn a_users_own_attribute_names_and_tracelake_columns_are_read() {
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[ingest.attributes]\ntask_type = ['acme.flow']\ninput_tokens = ['acme.in']\nmodel = ['acme.model']",
    );
    let own = json!({ "acme.flow": "refund", "tracelake.success": false, "tracelake.release": "v9", "tenant": "t1" });
    let call = json!({ "acme.model": "gpt-5", "acme.in": 100_000 });
    sandbox.load(&[otlp_request("app", &[otlp_span(1, 1, 0, 0..9, own), otlp_span(1, 2, 1, 1..8, call)])]);
    assert_close(
        sandbox.table("SELECT agent, release, task_type, success, success_source, llm_calls, cost_usd, attributes ->> 'tenant' FROM tasks"),
        json!([["shop", "v9", "refund", false, "field", 1, 0.125, "t1"]]),
    );
}

#[test]
fn scores_come_from_events_logs_and_openinference_evaluations() {
    let result = |extra| {
        otlp_attributes(&merged(
            json!({ "gen_ai.evaluation.name": "success", "gen_ai.evaluation.score.value": 0.0 }),
            extra,
        ))
    };
    let event = json!({ "events": [{ "name": "gen_ai.evaluation.result", "attributes": result(json!({})) }] });
    let evaluation = json!({
        "trace.evaluations.0.evaluation.name": "success",
        "trace.evaluations.0.evaluation.label": "fail",
        "trace.evaluations.0.evaluation.annotator_kind": "LLM",
    });
    let span = |trace, extra| otlp_span(trace, 1, 0, 0..9, chat(1, extra));
    let spans = [
        merged(span(1, json!({})), event),
        span(2, evaluation),
        span(3, json!({})),
        span(4, json!({ "gen_ai.response.id": "r4" })),
        span(5, json!({})),
    ];
    let sandbox = Sandbox::with(&[otlp_request("app", &spans)]);
    let records = json!([
        { "eventName": "gen_ai.evaluation.result", "traceId": format!("{:032x}", 3), "attributes": result(json!({})) },
        { "attributes": result(json!({ "event.name": "gen_ai.evaluation.result", "gen_ai.response.id": "r4" })) },
        { "body": { "stringValue": "an ordinary log line" } },
    ]);
    sandbox.load(&[json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] })]);
    let outcomes = "SELECT success, success_source FROM tasks ORDER BY trace_id";
    let expected = json!([[false, "score"], [false, "score"], [false, "score"], [false, "score"], [true, "status"]]);
    assert_eq!(sandbox.table(outcomes), expected);
    sandbox.sh("rebuild").exits(0);
    assert_eq!(sandbox.table(outcomes), expected);
    assert_eq!(sandbox.table("SELECT judge FROM scores WHERE label = 'fail'"), json!([["model"]]));
}

#[test]
fn one_bad_span_does_not_take_its_neighbours_along() {
    let good = |trace| otlp_span(trace, 1, 0, 0..9, chat(1, json!({})));
    let spans = [
        good(1),
        merged(good(2), json!({ "traceId": "xyz" })),
        merged(good(3), json!({ "attributes": 7 })),
        merged(good(4), json!({ "startTimeUnixNano": "soon" })),
        merged(good(5), json!({ "status": null, "events": null, "kind": "SPAN_KIND_CLIENT", "name": "cut LONE" })),
    ];
    let (sandbox, request) = (Sandbox::new(), otlp_request("app", &spans).to_string().replace("LONE", "\\ud83d"));
    sandbox.pipe(&["ingest", "-"], request.as_bytes()).exits(3).says("\"xyz\" is not 32 hex digits");
    assert_eq!((sandbox.count("tasks"), sandbox.count("rejects")), (2, 3));
}
