//! Other tools' exports load with no flags. A call of gpt-5 with 100,000 tokens in and 1,000 out costs $0.135.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, lines, merged};

const START: &str = "2026-11-02T09:00:00Z";
const END: &str = "2026-11-02T09:00:05Z";
const START_MICROS: u64 = 1_793_610_000_000_000;
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn zipkin() -> Value {
    let span = |id, rest| {
        let base = json!({ "traceId": TRACE, "id": id, "timestamp": START_MICROS, "duration": 5_000_000, "localEndpoint": { "serviceName": "shop" } });
        merged(base, rest)
    };
    let tags = json!({ "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": "100000", "gen_ai.usage.output_tokens": "1000" });
    json!([
        span("00000000000000a1", json!({ "name": "run", "tags": { "otel.status_code": "ERROR", "error": "gave up" } })),
        span("00000000000000a2", json!({ "name": "chat", "parentId": "00000000000000a1", "tags": tags })),
    ])
}

fn phoenix() -> Value {
    let span = |id, kind, rest| {
        let base = json!({ "name": "step", "context": { "trace_id": TRACE, "span_id": id }, "span_kind": kind, "start_time": START, "end_time": END });
        merged(base, rest)
    };
    let llm = json!({ "llm": { "model_name": "gpt-5", "token_count": { "prompt": 100_000, "completion": 1000 } } });
    let spans = [
        span("a1", "AGENT", json!({ "parent_id": null, "status_code": "ERROR" })),
        span("a2", "LLM", json!({ "parent_id": "a1", "status_code": "OK", "attributes": llm })),
    ];
    json!({ "data": spans, "next_cursor": null })
}

/// Ids are in base64, and each attribute is JSON within a string.
fn mlflow() -> Value {
    let span = |id, rest| {
        let base = json!({ "trace_id": "CvdlGRbNQ92ESOshHIAxnA==", "span_id": id, "name": "step", "start_time_unix_nano": START_MICROS * 1000, "end_time_unix_nano": (START_MICROS + 5_000_000) * 1000 });
        merged(base, rest)
    };
    let call = json!({
        "mlflow.spanType": "\"CHAT_MODEL\"",
        "mlflow.llm.model": "\"gpt-5\"",
        "mlflow.chat.tokenUsage": r#"{"input_tokens": 100000, "output_tokens": 1000, "total_tokens": 101000}"#,
    });
    let root = json!({ "status": { "code": "STATUS_CODE_ERROR" }, "attributes": { "mlflow.spanType": "\"AGENT\"" } });
    let spans = [
        span("AAAAAAAAAKE=", root),
        span("AAAAAAAAAKI=", json!({ "parent_span_id": "AAAAAAAAAKE=", "attributes": call })),
    ];
    json!({ "info": { "trace_id": format!("tr-{TRACE}") }, "data": { "spans": spans } })
}

fn langfuse() -> Value {
    let observation =
        |id, rest| merged(json!({ "id": id, "traceId": TRACE, "startTime": START, "endTime": END }), rest);
    let usage = json!({ "input": 100_000, "output": 1000, "total": 101_000 });
    json!([
        observation("a1", json!({ "type": "AGENT", "parentObservationId": null })),
        observation("a2", json!({ "type": "GENERATION", "parentObservationId": "a1", "model": "gpt-5", "usageDetails": usage })),
        { "id": "s", "traceId": TRACE, "name": "success", "value": 0, "dataType": "BOOLEAN", "source": "ANNOTATION", "timestamp": END },
    ])
}

/// The server adds the counts of a run's children to the run.
fn langsmith() -> Value {
    let run = |id, rest| {
        let counts = json!({ "prompt_tokens": 100_000, "completion_tokens": 1000, "total_tokens": 101_000 });
        let base = json!({ "id": id, "trace_id": TRACE, "name": "step", "inputs": {}, "start_time": "2026-11-02T09:00:00", "end_time": "2026-11-02T09:00:05" });
        merged(merged(base, counts), rest)
    };
    json!([
        run(TRACE, json!({ "run_type": "chain" })),
        run("a2", json!({ "run_type": "llm", "parent_run_id": TRACE, "extra": { "metadata": { "ls_model_name": "gpt-5" } } })),
        { "id": "f", "run_id": TRACE, "trace_id": TRACE, "key": "success", "score": 0, "feedback_source": { "type": "app" }, "created_at": END },
    ])
}

const TASK: &str = "SELECT trace_id, llm_calls, input_tokens, output_tokens, cost_usd, duration_ms, success FROM tasks";

#[test]
fn each_format_gives_the_same_failed_task_however_often_it_is_loaded() {
    for export in [zipkin(), phoenix(), mlflow(), langfuse(), langsmith()] {
        println!("{export}");
        let sandbox = Sandbox::new();
        sandbox.write("pretty.json", format!("{export:#}"));
        sandbox.write("lines.jsonl", lines(export.as_array().unwrap_or(&vec![export.clone()])));
        for file in ["pretty.json", "lines.jsonl"] {
            sandbox.run(&["ingest", file]).exits(0);
            assert_close(sandbox.table(TASK), json!([[TRACE, 1, 100_000, 1000, 0.135, 5000.0, false]]));
        }
    }
}

#[test]
fn a_server_takes_an_export_too() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let answer =
        server.send("POST /api/v1/records", &["Content-Type: application/json"], zipkin().to_string().as_bytes());
    assert_eq!(answer.status, 200, "{}", answer.text());
    server.wait_until("the task", || sandbox.count("tasks WHERE agent = 'shop' AND input_tokens = 100000") == 1);
}

#[test]
fn bedrocks_logs_are_found_in_cloudwatchs_events_and_leave_the_cache_out_of_their_input() {
    let event = |id| {
        let log = json!({
            "schemaType": "ModelInvocationLog", "timestamp": START, "requestId": id, "operation": "Converse",
            "modelId": "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "input": { "inputTokenCount": 1000, "cacheReadInputTokenCount": 10_000 }, "output": { "outputTokenCount": 100 },
        });
        json!({ "timestamp": START_MICROS / 1000, "message": log.to_string() })
    };
    let sandbox = Sandbox::with(&[json!({ "events": [event("a"), event("b")] })]);
    // Each costs 1,000 x 3 + 10,000 x 0.30 + 100 x 15 per million.
    assert_close(
        sandbox.table("SELECT count(*), sum(input_tokens), sum(cost_usd) FROM tasks"),
        json!([[2, 22_000, 0.015]]),
    );
}

#[test]
fn spans_of_an_unknown_format_are_no_quiet_success() {
    let row = |id| json!({ "id": id, "parentNode": "a", "start_time": START, "name": "step", "success": true });
    Sandbox::new().pipe(&["ingest", "-"], lines(&[row("b"), row("c")]).as_bytes()).says("--map parent_span_id");
}

#[test]
fn counts_that_a_spreadsheet_has_made_text_or_fractions_are_the_same_counts() {
    for [input, output] in [[json!("100000"), json!("1000")], [json!(100_000.0), json!(1000.0)]] {
        let bedrock = json!({ "schemaType": "ModelInvocationLog", "timestamp": START, "requestId": "r", "modelId": "gpt-5",
            "input": { "inputTokenCount": input }, "output": { "outputTokenCount": output } });
        let langfuse = json!({ "id": "o", "traceId": "t", "type": "GENERATION", "startTime": START, "model": "gpt-5",
            "usageDetails": { "input": input, "output": output } });
        let tokens = Sandbox::with(&[bedrock, langfuse]).table("SELECT input_tokens, output_tokens FROM tasks");
        assert_eq!(tokens, json!([[100_000, 1000], [100_000, 1000]]));
    }
}
