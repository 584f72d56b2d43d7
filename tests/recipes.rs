//! The recipes of `docs/instrumenting.md`, each run as it is written against a stand-in for OpenAI, which keeps a bill.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    ModelAnswer, ModelRequest, ModelServer, Sandbox, assert_close, from_environment, repository, succeeds,
};

/// Each call takes more input than the last, so that one which is missed cannot hide behind one which is doubled.
fn input_tokens(number: usize) -> usize {
    1000 << number
}

/// Asks for the tool once if there is one, and otherwise answers.
fn answer(ModelRequest { head, body, .. }: &ModelRequest, number: usize) -> ModelAnswer {
    let input = input_tokens(number);
    let id = format!("reply-of-call-number-{number}");
    let wants_tool =
        body["tools"].as_array().is_some_and(|tools| !tools.is_empty()) && !body.to_string().contains("call_1");
    let reply = if head.contains("/embeddings") {
        json!({ "object": "list", "model": body["model"], "data": [{ "object": "embedding", "index": 0, "embedding": [0.5] }],
            "usage": { "prompt_tokens": input, "total_tokens": input } })
    } else if head.contains("/responses") {
        let call =
            json!({ "type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "refund", "arguments": "{}" });
        let text = json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
            "content": [{ "type": "output_text", "text": "It is refunded.", "annotations": [] }] });
        json!({ "id": id, "object": "response", "created_at": 1, "model": "gpt-5", "status": "completed", "tools": [],
            "parallel_tool_calls": true, "tool_choice": "auto", "output": [if wants_tool { call } else { text }],
            "usage": { "input_tokens": input, "output_tokens": 100, "total_tokens": input + 100,
                "input_tokens_details": { "cached_tokens": 400 }, "output_tokens_details": { "reasoning_tokens": 60 } } })
    } else {
        let call = json!({ "role": "assistant", "tool_calls": [{ "id": "call_1", "type": "function", "function": { "name": "refund", "arguments": "{}" } }] });
        let (message, reason) = if wants_tool {
            (call, "tool_calls")
        } else {
            (json!({ "role": "assistant", "content": "It is refunded." }), "stop")
        };
        json!({ "id": id, "object": "chat.completion", "created": 1, "model": "gpt-5",
            "choices": [{ "index": 0, "message": message, "finish_reason": reason }],
            "usage": { "prompt_tokens": input, "completion_tokens": 100, "total_tokens": input + 100,
                "prompt_tokens_details": { "cached_tokens": 400 }, "completion_tokens_details": { "reasoning_tokens": 60 } } })
    };
    ModelAnswer::Http(200, "Content-Type: application/json", reply)
}

/// At OpenAI's list prices for a million tokens: 1.25 for input, 0.125 if cached and 10 for output; 0.02 for embeddings.
fn bill(requests: &[ModelRequest]) -> Value {
    let mut tokens = 0;
    let mut usd = 0.0;
    for (number, request) in requests.iter().enumerate() {
        let input = input_tokens(number);
        let is_embedding = request.head.contains("/embeddings");
        tokens += input;
        usd +=
            if is_embedding { 0.02 * input as f64 } else { 1.25 * (input - 400) as f64 + 0.125 * 400.0 + 1000.0 } / 1e6;
    }
    json!([[requests.len(), tokens, usd]])
}

fn assert_billed_in_full(sandbox: &Sandbox, mut recipe: Command, [tasks, calls]: [usize; 2]) {
    let (model, server) = (ModelServer::start(answer), sandbox.serve(""));
    recipe.envs([("OPENAI_BASE_URL", model.url.as_str()), ("OPENAI_API_KEY", "none"), ("LANGSMITH_TRACING", "false")]);
    succeeds(recipe.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", server.address)));
    server.wait_until("the tasks", || sandbox.count("tasks WHERE state <> 'running'") >= tasks as u64);

    assert_eq!(model.requests().len(), calls);
    let counted = "SELECT sum(llm_calls + embedding_calls), sum(input_tokens), sum(cost_usd) FROM tasks";
    assert_close(sandbox.table(counted), bill(&model.requests()));
    let labels = sandbox.table("SELECT release, success FROM tasks WHERE task_type = 'refund'");
    assert_eq!((labels, sandbox.count("tasks")), (json!([["v42", true]]), tasks as u64));
}

fn in_python(heading: &str, calls: usize) {
    let mut recipe = Command::new(Path::new(&from_environment("TRACELAKE_TEST_RECIPES")).join("bin/python"));
    recipe.args(["tests/clients/run_recipe.py", "docs/instrumenting.md", heading]).current_dir(repository());
    assert_billed_in_full(&Sandbox::new(), recipe, [2, calls]);
}

#[test]
#[ignore = "needs Python with Pydantic AI"]
fn pydantic_ai() {
    in_python("Pydantic AI", 3);
}

#[test]
#[ignore = "needs Python with LangGraph"]
fn langgraph() {
    in_python("LangGraph", 3);
}

#[test]
#[ignore = "needs Python with the OpenAI Agents SDK"]
fn openai_agents_with_an_approval_and_an_embedding() {
    in_python("OpenAI Agents SDK", 4);
}

#[test]
#[ignore = "needs Node with the Vercel AI SDK"]
fn vercel_ai_sdk() {
    let manual = std::fs::read_to_string(repository().join("docs/instrumenting.md")).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("recipe.mjs", manual.split("```js\n").nth(1).unwrap().split("```").next().unwrap());
    std::os::unix::fs::symlink(
        Path::new(&from_environment("TRACELAKE_TEST_RECIPES")).join("node_modules"),
        sandbox.path("node_modules"),
    )
    .unwrap();
    let mut recipe = Command::new("node");
    recipe.arg(sandbox.path("recipe.mjs"));
    assert_billed_in_full(&sandbox, recipe, [1, 1]);
}
