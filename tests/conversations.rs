//! The views of conversations and sessions, time to first token, and embeddings.

use std::path::Path;

use serde_json::{Value, json};

use crate::libraries::recordings;
use crate::support::{Sandbox, assert_close, from_environment, merged, otlp_request, otlp_span, trace};

#[test]
#[ignore = "needs the recordings with their text, which the fixtures lack"]
fn every_recorded_task_that_has_its_prompt_gives_a_plain_question_and_answer() {
    let mut with_prompts = 0;
    for fixture in recordings() {
        let folder = Path::new(&from_environment("TRACELAKE_TEST_RECORDINGS")).join(fixture.file_name().unwrap());
        let file = folder.join("traces.jsonl");
        let sandbox = Sandbox::new();
        sandbox.run(&["ingest", file.to_str().unwrap()]).exits(0);
        let rows = sandbox.sql(
            "SELECT question, answer, transcript, asked, answered, success FROM transcripts JOIN (
                 SELECT trace_id, bool_or(kind <> 'tool' AND concat(input, content, events) LIKE '%Weather in Oslo%') AS asked,
                     bool_or(concat(output, content, events) LIKE '%It is sunny.%') AS answered
                 FROM spans GROUP BY 1
             ) USING (trace_id) JOIN tasks USING (trace_id)",
        );
        with_prompts += usize::from(rows.iter().any(|row| row["asked"] == true));
        for row in rows.iter().filter(|row| row["asked"] == true) {
            let context = format!("{} {row}", folder.display());
            assert_eq!(row["question"], "Weather in Oslo?", "{context}");
            // MLflow loses a streamed reply, which leaves what the agent's function returned.
            let answer = if row["answered"] == true { "It is sunny." } else { "done" };
            assert_eq!(row["answer"].as_str(), (row["success"] == true).then_some(answer), "{context}");
            assert!(!row["transcript"].as_str().unwrap().contains("\"role\""), "{context}");
        }
    }
    assert_eq!(with_prompts, 16);
}

#[test]
fn a_trace_shows_each_message_once_in_sql_and_on_the_command_line() {
    let question = json!({ "role": "user", "content": "Where is \u{1b}[2Jorder 7?" });
    let call =
        json!({ "role": "assistant", "tool_calls": [{ "function": { "name": "find", "arguments": "{\"id\": 7}" } }] });
    let history = json!({ "messages": [question, call, { "role": "tool", "content": "shipped" }] });
    let spans = [
        json!({ "kind": "llm", "input": json!([question]).to_string(), "output": call.to_string() }),
        json!({ "kind": "tool", "tool": "find", "input": "{\"id\":7}", "output": "\"shipped\"" }),
        json!({ "kind": "llm", "input": json!(history.to_string()).to_string(), "output": "It has shipped." }),
    ];
    let sandbox = Sandbox::with(
        &[trace("a", json!({}), &spans), trace("a", json!({}), &spans), trace("mute", json!({}), &[])].concat(),
    );

    assert_eq!(
        sandbox.table("SELECT trace_id, span_id, position, role, text FROM messages ORDER BY position"),
        json!([
            ["a", "s0", 1, "user", question["content"]],
            ["a", "s0", 2, "assistant", "find({\"id\":7})"],
            ["a", "s1", 3, "tool", "shipped"],
            ["a", "s2", 4, "assistant", "It has shipped."],
        ])
    );
    assert_eq!(
        sandbox.table("SELECT trace_id, answer FROM transcripts ORDER BY 1"),
        json!([["a", "It has shipped."], ["mute", null]])
    );
    // The period ends before the answer's span begins, and holds the task all the same.
    let narrowed = [
        "sql",
        "SELECT answer FROM transcripts WHERE trace_id = 'a'",
        "--until",
        "2026-11-02T09:00:01Z",
        "--format",
        "csv",
    ];
    assert_eq!(sandbox.run(&narrowed).exits(0).out, "answer\nIt has shipped.\n");
    let shown = sandbox.sh("trace a").exits(0).out;
    assert!(shown.contains("  tool: shipped\n  assistant: It has shipped.") && !shown.contains('\u{1b}'), "{shown}");
}

#[test]
fn a_session_has_its_sums_and_its_own_scores() {
    let task = |id: &str, minute: u32, more: Value| {
        trace(
            id,
            merged(
                json!({ "session_id": "s", "cost_usd": 2, "start_time": format!("2026-11-02T08:{minute:02}:00Z") }),
                more,
            ),
            &[],
        )
    };
    let score = |name: &str, value: f64| json!({ "kind": "score", "session_id": "s", "name": name, "value": value, "judge": "model" });
    let sandbox = Sandbox::with(
        &[
            task("a", 1, json!({ "status": "error" })),
            task("b", 2, json!({})),
            vec![score("success", 0.25), score("tone", 1.0)],
        ]
        .concat(),
    );

    assert_close(
        sandbox.sql("SELECT * FROM sessions"),
        json!([{ "session_id": "s", "tasks": 2, "failed_tasks": 1, "last_success": true, "cost_usd": 4, "score": 0.25 }]),
    );
    assert_close(
        sandbox.rows("job score_rates"),
        json!([{ "name": "success", "rate": 0 }, { "name": "tone", "rate": 1 }]),
    );
    // It is no verdict on any one task.
    assert_close(sandbox.rows("job success_rate"), json!([{ "success_rate": 0.5, "basis": "status" }]));
}

#[test]
fn embeddings_cost_money_and_are_no_model_calls_and_a_stream_has_its_first_token() {
    let embedding = json!({
        "gen_ai.operation.name": "embeddings", "gen_ai.request.model": "text-embedding-3-small", "gen_ai.usage.input_tokens": 1_000_000,
    });
    let chat = json!({
        "gen_ai.operation.name": "chat", "gen_ai.usage.cost": 1.0, "gen_ai.response.time_to_first_chunk": 0.25,
    });
    let spans = [
        otlp_span(1, 1, 0, 0..5000, json!({ "gen_ai.operation.name": "invoke_agent" })),
        otlp_span(1, 2, 1, 10..20, embedding),
        otlp_span(1, 3, 1, 100..900, chat),
    ];
    let sandbox = Sandbox::with(&[otlp_request("app", &spans)]);

    // OpenAI lists that model at $0.02 for a million tokens.
    let task = json!([{ "llm_calls": 1, "embedding_calls": 1, "cost_usd": 1.02, "time_to_first_token_ms": 250 }]);
    assert_close(sandbox.sql("SELECT * FROM tasks"), task);
    assert_eq!(sandbox.table("SELECT kind FROM calls ORDER BY step"), json!([["embedding"], ["llm"]]));
}
