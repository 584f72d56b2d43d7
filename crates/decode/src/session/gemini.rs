//! Gemini CLI's chats: one document with all the messages, or a line for each, which is written again when it changes.

use serde_json::{Value, json};

use super::text_of;
use super::turn::Turns;
use crate::usage::Numeric;

pub(super) fn read(entry: &Value, turns: &mut Turns) {
    turns.describe_session(json!({ "session_id": entry["sessionId"], "project": entry["projectHash"] }));
    for message in entry["messages"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice) {
        let (Some(id), time) = (message["id"].as_str(), &message["timestamp"]) else { continue };
        let text = text_of(&message["content"]);
        if message["type"] == "user" && text.is_some() {
            turns.begin(id, time);
            turns.ask(text);
        } else if message["type"] == "gemini" {
            read_reply(id, message, turns);
            turns.describe(json!({ "output": text }));
        }
    }
}

fn read_reply(id: &str, message: &Value, turns: &mut Turns) {
    // Thoughts are counted beside the output, and what tools added beside the input.
    let tokens = &message["tokens"];
    let sum = |names: [&str; 2]| names.iter().filter_map(|name| tokens[name].whole()).reduce(u64::saturating_add);
    let call = json!({
        "kind": "llm",
        "model": message["model"],
        "input_tokens": sum(["input", "tool"]),
        "cache_read_tokens": tokens["cached"],
        "output_tokens": sum(["output", "thoughts"]),
        "reasoning_tokens": tokens["thoughts"],
        "output": text_of(&message["content"]),
    });
    turns.record(id, &message["timestamp"], call);
    for call in message["toolCalls"].as_array().into_iter().flatten() {
        let status = if call["status"] == "error" { "error" } else { "ok" };
        let span = json!({ "kind": "tool", "tool": call["name"], "status": status, "input": call["args"], "output": call["result"] });
        turns.record(call["id"].as_str().unwrap_or_default(), &call["timestamp"], span);
    }
}
