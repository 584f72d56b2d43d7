//! The session files and log records of Claude Code, Codex and Gemini CLI. Costs are worked out from list prices.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, lines, merged, otlp_attributes};

const TASKS: &str =
    "SELECT agent, session_id, llm_calls, tool_calls, tool_errors, input_tokens, output_tokens, cost_usd
    FROM tasks ORDER BY start_time";

/// So many seconds after 2026-11-02T09:00:00Z, as OTLP writes it.
fn nanos(second: u64) -> String {
    ((1_793_610_000 + second) * 1_000_000_000).to_string()
}

/// A second apart.
fn timed(entries: Vec<Value>) -> Vec<Value> {
    let at = |(second, entry)| merged(json!({ "timestamp": format!("2026-11-02T09:00:{second:02}Z") }), entry);
    entries.into_iter().enumerate().map(at).collect()
}

/// The file is loaded as it grows.
fn load(entries: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    for length in [entries.len() / 2, entries.len()] {
        sandbox.write("session.jsonl", lines(&entries[..length]));
        sandbox.sh("ingest session.jsonl").exits(0);
    }
    sandbox
}

#[test]
fn each_prompt_of_claude_code_is_a_task_with_its_sub_agents() {
    let line = |kind, rest| merged(json!({ "type": kind, "sessionId": "s", "parentUuid": null }), rest);
    let prompt = |id, text| line("user", json!({ "uuid": id, "promptId": id, "message": { "content": text } }));
    let reply = |id, output, block| {
        let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 1000, "output_tokens": output });
        line(
            "assistant",
            json!({ "message": { "id": id, "model": "claude-sonnet-4-5-20250929", "content": [block], "usage": usage } }),
        )
    };
    let text = |text| json!({ "type": "text", "text": text });
    let result = json!([{ "type": "tool_result", "tool_use_id": "t", "is_error": true, "content": "No such file." }]);
    let sandbox = load(&timed(vec![
        json!({ "type": "summary", "leafUuid": "x" }),
        prompt("p1", "Mend the test."),
        reply("m1", 1, text("Looking.")),
        reply("m1", 100, json!({ "type": "tool_use", "id": "t", "name": "Read", "input": { "path": "a" } })),
        line("user", json!({ "uuid": "r", "message": { "content": result } })),
        reply("m2", 100, text("Mended.")),
        prompt("p2", "/clear"),
        prompt("p3", "Thanks."),
        reply("m3", 100, text("Gladly.")),
    ]));
    let within = json!({ "isSidechain": true, "agentId": "a" });
    sandbox.load(&timed(vec![merged(prompt("p1", "Search."), within), reply("m4", 100, text("Found."))]));
    // A call costs 10 x 3 + 10,000 x 0.30 + 1,000 x 3.75 + 100 x 15 per million.
    assert_close(
        sandbox.table(TASKS),
        json!([
            ["claude-code", "s", 3, 1, 1, 33_030, 300, 0.02484],
            ["claude-code", "s", 1, 0, 0, 11_010, 100, 0.00828]
        ]),
    );
    assert_eq!(
        sandbox.table("SELECT question, answer FROM transcripts WHERE trace_id = 'p1'"),
        json!([["Mend the test.", "Mended."]])
    );
}

#[test]
fn codexs_running_totals_give_each_call_once() {
    let entry = |kind, payload| json!({ "type": kind, "payload": payload });
    let usage = |calls: u64| json!({ "input_tokens": 10_000 * calls, "cached_input_tokens": 8000 * calls, "output_tokens": 100 * calls });
    let count = |calls| {
        entry(
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": usage(calls), "last_token_usage": usage(1) } }),
        )
    };
    let prompt = |text| entry("event_msg", json!({ "type": "user_message", "message": text }));
    let sandbox = load(&timed(vec![
        entry("session_meta", json!({ "id": "s" })),
        prompt("Mend the test."),
        entry("turn_context", json!({ "model": "gpt-5" })),
        entry("event_msg", json!({ "type": "token_count", "info": null })),
        entry("response_item", json!({ "type": "function_call", "call_id": "t", "name": "shell", "arguments": "{}" })),
        count(1),
        entry("response_item", json!({ "type": "function_call_output", "call_id": "t", "output": "ok" })),
        count(1),
        count(2),
        prompt("Thanks."),
        count(2),
        count(3),
    ]));
    // A call costs 2,000 x 1.25 + 8,000 x 0.125 + 100 x 10 per million.
    assert_close(
        sandbox.table(TASKS),
        json!([["codex", "s", 2, 1, 0, 20_000, 200, 0.009], ["codex", "s", 1, 0, 0, 10_000, 100, 0.0045]]),
    );
}

#[test]
fn geminis_chat_gives_the_same_task_as_a_document_and_as_lines() {
    let reply = json!({ "id": "m", "type": "gemini", "model": "gemini-2.5-pro", "content": "Mended." });
    let rest = json!({
        "tokens": { "input": 10_000, "output": 100, "cached": 0, "thoughts": 900, "tool": 0, "total": 11_000 },
        "toolCalls": [{ "id": "t", "name": "read_file", "args": {}, "status": "error" }],
    });
    let head = json!({ "sessionId": "s", "projectHash": "p" });
    let prompt = json!({ "id": "p", "type": "user", "content": [{ "text": "Mend the test." }] });
    let entries = timed(vec![head.clone(), prompt, reply.clone(), merged(reply, rest)]);
    let whole = Sandbox::new();
    whole.write("chat.json", format!("{:#}", merged(head, json!({ "messages": [entries[1], entries[3]] }))));
    whole.sh("ingest chat.json").exits(0);
    for sandbox in [whole, load(&entries)] {
        // 10,000 x 1.25 + 1,000 x 10 per million.
        assert_close(sandbox.table(TASKS), json!([["gemini-cli", "s", 1, 1, 1, 10_000, 1000, 0.0225]]));
    }
}

#[test]
fn log_records_make_tasks_unless_spans_report_the_same_calls() {
    let record = |second, attributes| {
        let attributes = merged(json!({ "session.id": "s" }), attributes);
        json!({ "timeUnixNano": nanos(second), "attributes": otlp_attributes(&attributes) })
    };
    let call = |prompt| json!({ "event.name": "api_request", "prompt.id": prompt, "model": "claude-sonnet-4-5-20250929", "input_tokens": "10", "cache_read_tokens": "10000", "cache_creation_tokens": "1000", "output_tokens": "100" });
    let records = [
        record(0, json!({ "event.name": "user_prompt", "prompt.id": "p1" })),
        record(1, json!({ "event.name": "tool_result", "prompt.id": "p1", "tool_name": "Read", "success": "false" })),
        record(2, call("p1")),
        merged(record(3, call("p2")), json!({ "traceId": "1".repeat(32), "spanId": "1".repeat(16) })),
        record(4, json!({ "event.name": "gemini_cli.user_prompt", "prompt_id": "p3" })),
        record(
            5,
            json!({ "event.name": "gemini_cli.api_response", "prompt_id": "p3", "model": "gemini-2.5-pro", "input_token_count": 10_000, "output_token_count": 100, "thoughts_token_count": 900 }),
        ),
    ];
    let request = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] });
    let sandbox = Sandbox::new();
    sandbox.pipe(&["ingest", "-"], request.to_string().as_bytes()).exits(0).says("Left out 1 log record");
    assert_close(
        sandbox.table(TASKS),
        json!([
            ["claude-code", "s", 1, 1, 1, 11_010, 100, 0.00828],
            ["gemini-cli", "s", 1, 0, 0, 10_000, 1000, 0.0225]
        ]),
    );
}

/// One call as spans without its counts, as spans with them, and as log records.
fn gemini_requests() -> [Value; 3] {
    let span = |id: &str, operation: &str, more| {
        let own = json!({ "gen_ai.operation.name": operation, "gen_ai.agent.name": "gemini-cli", "gen_ai.conversation.id": "s" });
        json!({ "traceId": "1".repeat(32), "spanId": id.repeat(16), "name": operation, "startTimeUnixNano": nanos(1),
            "endTimeUnixNano": nanos(3), "attributes": otlp_attributes(&merged(own, more)) })
    };
    let spans = |call| {
        let spans = [
            span("1", "user_prompt", json!({})),
            merged(span("2", "llm_call", call), json!({ "parentSpanId": "1".repeat(16) })),
        ];
        json!({ "resourceSpans": [{ "scopeSpans": [{ "scope": { "name": "gemini-cli" }, "spans": spans }] }] })
    };
    let plain = spans(json!({}));
    let detailed = spans(json!({ "gen_ai.request.model": "gemini-2.5-pro", "gen_ai.prompt.name": "p",
        "gen_ai.usage.input_tokens": 10_000, "gen_ai.usage.output_tokens": 100 }));
    let record = |second, attributes| {
        let attributes = otlp_attributes(&merged(json!({ "session.id": "s", "prompt_id": "p" }), attributes));
        json!({ "timeUnixNano": nanos(second), "traceId": "1".repeat(32), "spanId": "1".repeat(16), "attributes": attributes })
    };
    let reply = json!({ "event.name": "gemini_cli.api_response", "model": "gemini-2.5-pro", "input_token_count": 10_000,
        "output_token_count": 100, "thoughts_token_count": 900, "duration_ms": 1000 });
    let records = [record(0, json!({ "event.name": "gemini_cli.user_prompt" })), record(3, reply)];
    let logs = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] });
    [plain, detailed, logs]
}

#[test]
fn geminis_spans_and_log_records_of_one_call_count_once_with_all_its_tokens() {
    let [plain, detailed, logs] = gemini_requests();
    // 10,000 x 1.25 per million, and 10 per million for the reply's 100 and the thoughts' 900.
    for (sent, output, usd) in [
        (vec![plain, logs.clone()], 1000, 0.0225),
        (vec![detailed.clone(), logs], 1000, 0.0225),
        (vec![detailed], 100, 0.0135),
    ] {
        assert_close(Sandbox::with(&sent).table(TASKS), json!([["gemini-cli", "s", 1, 0, 0, 10_000, output, usd]]));
    }
}

fn codex_logs(records: &[(u64, Value)]) -> Value {
    let record = |(second, attributes): &(u64, Value)| {
        let common = json!({ "conversation.id": "s", "model": "gpt-5", "event.timestamp": format!("2026-11-02T09:00:{second:02}Z") });
        json!({ "attributes": otlp_attributes(&merged(common, attributes.clone())) })
    };
    json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records.iter().map(record).collect::<Vec<_>>() }] }] })
}

/// Two prompts, of two calls and of one. A call costs 2,000 x 1.25 + 8,000 x 0.125 + 100 x 10 per million.
fn codex_records() -> ([(u64, Value); 6], Value) {
    let prompt = json!({ "event.name": "codex.user_prompt" });
    let call = json!({ "event.name": "codex.sse_event", "input_token_count": 10_000, "cached_token_count": 8000, "output_token_count": 100 });
    let tool = json!({ "event.name": "codex.tool_result", "tool_name": "shell" });
    (
        [(1, prompt.clone()), (3, call.clone()), (4, tool), (5, call.clone()), (6, prompt), (7, call)],
        json!([["codex", "s", 2, 1, 0, 20_000, 200, 0.009], ["codex", "s", 1, 0, 0, 10_000, 100, 0.0045]]),
    )
}

#[test]
fn codexs_log_records_give_a_task_for_each_prompt_whichever_server_takes_them() {
    let (records, tasks) = codex_records();
    let sandbox = Sandbox::new();
    let servers = [sandbox.serve(""), sandbox.serve("")];
    // The second record is sent again after the next prompt.
    for (turn, place) in [0, 1, 2, 3, 4, 1, 5].into_iter().enumerate() {
        let body = codex_logs(&records[place..=place]).to_string();
        assert_eq!(
            servers[turn % 2].send("POST /v1/logs", &["content-type: application/json"], body.as_bytes()).status,
            200
        );
    }
    servers[0].wait_until("the last call", || sandbox.table("SELECT sum(spans) FROM tasks") == json!([[6]]));
    assert_close(sandbox.table(TASKS), tasks);
}

#[test]
fn a_conversations_note_loses_a_forgotten_prompt_and_expires_with_its_tasks() {
    let sandbox = Sandbox::with(&[codex_logs(&codex_records().0)]);
    let ids = sandbox.table("SELECT trace_id FROM tasks ORDER BY start_time");
    let [first, second] = [0, 1].map(|place| ids[place][0].as_str().unwrap());
    let notes_with = |id| {
        let files = sandbox.files_with(id).into_iter();
        files.filter(|path| path.parent().unwrap().ends_with("conversations")).collect::<Vec<_>>()
    };
    assert_eq!([first, second].map(|id| notes_with(id).len()), [1, 1]);

    sandbox.sh(&format!("forget --trace {first}")).exits(0);
    sandbox.sh(&format!("forget --trace {second} --keep-spend")).exits(0);
    sandbox.configure("[retention]\nspans = '7d'\ncalls = '7d'\ntasks = '7d'");
    sandbox.sh("maintain").exits(0);
    assert_eq!([first, second].map(|id| notes_with(id).len()), [0, 1]);

    std::fs::File::open(&notes_with(second)[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    sandbox.sh("maintain").exits(0);
    assert_eq!(notes_with(second).len(), 0);
}

/// Loads the file and the requests in either order, and then each again.
#[track_caller]
fn assert_counted_once(file: &[Value], requests: &[Value], tasks: &Value) {
    for order in [["session", "otlp"], ["otlp", "session"]] {
        let sandbox = Sandbox::new();
        sandbox.write("session", lines(file));
        sandbox.write("otlp", lines(requests));
        sandbox.sh(&format!("ingest {}", order[0])).exits(0);
        for name in [order[1], order[0], order[1]] {
            sandbox.sh(&format!("ingest {name}")).exits(0);
            assert_close(sandbox.table(TASKS), tasks.clone());
        }
        sandbox.sh("verify").exits(0);
    }
}

#[test]
fn codexs_file_and_log_records_count_once_and_a_prompt_that_only_the_file_has_is_kept() {
    let entry = |time: &str, kind, payload| json!({ "timestamp": format!("2026-11-02T09:{time}Z"), "type": kind, "payload": payload });
    let prompt = |time| entry(time, "event_msg", json!({ "type": "user_message", "message": "Go on." }));
    let usage = |calls: u64| json!({ "input_tokens": 10_000 * calls, "cached_input_tokens": 8000 * calls, "output_tokens": 100 * calls });
    let count = |time, calls| {
        entry(time, "event_msg", json!({ "type": "token_count", "info": { "total_token_usage": usage(calls) } }))
    };
    let file = [
        entry("00:00", "session_meta", json!({ "id": "s" })),
        entry("00:00", "turn_context", json!({ "model": "gpt-5" })),
        prompt("00:01.2"),
        count("00:03.1", 1),
        count("00:05.1", 2),
        prompt("00:05.9"),
        count("00:07.1", 3),
        prompt("20:00"),
        count("20:02", 4),
    ];
    let (records, mut tasks) = codex_records();
    tasks.as_array_mut().unwrap().push(json!(["codex", "s", 1, 0, 0, 10_000, 100, 0.0045]));
    assert_counted_once(&file, &[codex_logs(&records)], &tasks);
}

#[test]
fn claude_codes_file_counts_once_beside_its_spans_and_beside_its_log_records() {
    let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 1000, "output_tokens": 100 });
    let file = [
        json!({ "timestamp": "2026-11-02T09:00:00Z", "type": "user", "sessionId": "s", "parentUuid": null, "promptId": "p", "message": { "content": "Go." } }),
        json!({ "timestamp": "2026-11-02T09:00:12Z", "type": "assistant", "sessionId": "s", "parentUuid": null,
            "message": { "id": "m", "model": "claude-sonnet-4-5-20250929", "usage": usage } }),
    ];
    let call = json!({ "session.id": "s", "model": "claude-sonnet-4-5-20250929", "input_tokens": 10, "cache_read_tokens": 10_000, "cache_creation_tokens": 1000, "output_tokens": 100 });
    let tasks = json!([["claude-code", "s", 1, 0, 0, 11_010, 100, 0.00828]]);

    let record = otlp_attributes(&merged(call.clone(), json!({ "event.name": "api_request", "prompt.id": "p" })));
    let logs = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": [{ "timeUnixNano": nanos(12), "attributes": record }] }] }] });
    assert_counted_once(&file, &[logs], &tasks);

    // A hook has held the prompt back, so only the reply's time shows that the two are one.
    let span = |id: &str, name, attributes| {
        json!({ "traceId": "1".repeat(32), "spanId": id.repeat(16), "name": name, "startTimeUnixNano": nanos(9),
            "endTimeUnixNano": nanos(12), "attributes": otlp_attributes(&attributes) })
    };
    let spans = [
        merged(span("2", "claude_code.llm_request", call), json!({ "parentSpanId": "1".repeat(16) })),
        span("1", "claude_code.interaction", json!({ "session.id": "s" })),
    ];
    let resource = json!({ "attributes": otlp_attributes(&json!({ "service.name": "claude-code" })) });
    let scoped = json!({ "scope": { "name": "com.anthropic.claude_code.tracing" }, "spans": spans });
    assert_counted_once(
        &file,
        &[json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [scoped] }] })],
        &tasks,
    );
}

#[test]
fn geminis_file_counts_once_beside_its_telemetry_and_gives_the_thoughts_that_spans_lack() {
    let tokens = json!({ "input": 10_000, "output": 100, "thoughts": 900 });
    let file = timed(vec![
        json!({ "sessionId": "s", "projectHash": "p" }),
        json!({ "id": "q", "type": "user", "content": "Go." }),
        json!({ "id": "m", "type": "gemini", "model": "gemini-2.5-pro", "tokens": tokens }),
    ]);
    let [_, spans, logs] = gemini_requests();
    // 10,000 x 1.25 + 1,000 x 10 per million.
    let tasks = json!([["gemini-cli", "s", 1, 0, 0, 10_000, 1000, 0.0225]]);
    for requests in [vec![logs.clone()], vec![spans.clone()], vec![spans, logs]] {
        assert_counted_once(&file, &requests, &tasks);
    }
}

#[test]
fn a_file_gives_the_calls_and_the_prompt_that_telemetry_lost() {
    let model = "claude-sonnet-4-5-20250929";
    let entry = |second: u64, kind, message| json!({ "timestamp": format!("2026-11-02T09:00:{second:02}Z"), "type": kind, "sessionId": "s", "parentUuid": null, "promptId": "p", "message": message });
    let reply = |second, input: u64| {
        let usage = json!({ "input_tokens": input, "output_tokens": 100 });
        entry(second, "assistant", json!({ "id": format!("m{second}"), "model": model, "usage": usage }))
    };
    let file = [entry(0, "user", json!({ "content": "Go." })), reply(10, 1000), reply(20, 2000), reply(30, 3000)];
    let record = |second, attributes| {
        let attributes = otlp_attributes(&merged(json!({ "session.id": "s", "prompt.id": "p" }), attributes));
        json!({ "timeUnixNano": nanos(second), "attributes": attributes })
    };
    let call = |second, input: u64| {
        record(
            second,
            json!({ "event.name": "api_request", "model": model, "input_tokens": input, "output_tokens": 100, "duration_ms": 8000 }),
        )
    };
    let prompt = record(0, json!({ "event.name": "user_prompt" }));
    let failure = record(13, json!({ "event.name": "api_error", "model": model }));
    // A million tokens cost 3 as input and 15 as output.
    for (records, calls, input, usd) in [
        (vec![prompt.clone(), call(10, 1000), call(30, 3000)], 3, 6000, 0.0225),
        (vec![call(30, 3000)], 3, 6000, 0.0225),
        (vec![prompt.clone(), call(10, 1000), failure, call(30, 3000)], 4, 6000, 0.0225),
        // The second call's counts differ, and its time shows which it is.
        (vec![prompt, call(10, 1000), call(20, 2100), call(30, 3000)], 3, 6100, 0.0228),
    ] {
        let logs = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] });
        assert_counted_once(&file, &[logs], &json!([["claude-code", "s", calls, 0, 0, input, 300, usd]]));
    }
}

#[test]
fn a_call_counts_once_when_telemetry_has_it_under_a_later_prompt_than_the_file_does() {
    let event = |payload| json!({ "type": "event_msg", "payload": payload });
    let count = |input: u64| {
        event(json!({ "type": "token_count", "info": { "total_token_usage": { "input_tokens": input } } }))
    };
    let file = timed(vec![
        json!({ "type": "session_meta", "payload": { "id": "s" } }),
        event(json!({ "type": "task_started", "turn_id": "t" })),
        count(1000),
        event(json!({ "type": "user_message", "message": "And the docs." })),
        count(3000),
    ]);
    let prompt = json!({ "event.name": "codex.user_prompt" });
    let call = |input: u64| json!({ "event.name": "codex.sse_event", "input_token_count": input });
    let sandbox = Sandbox::with(&[codex_logs(&[(1, prompt.clone()), (2, call(1000)), (3, prompt), (4, call(2000))])]);
    sandbox.load(&file);
    assert_eq!(
        sandbox.table("SELECT llm_calls, input_tokens FROM tasks ORDER BY start_time"),
        json!([[1, 1000], [1, 2000]])
    );
}
