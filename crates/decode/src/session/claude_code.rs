//! Claude Code's transcripts. A reply has a line for each of its blocks, and the last has its final counts.

use serde_json::{Value, json};

use super::text_of;
use super::turn::Turns;
use crate::usage::Numeric;

/// The model of a reply that the program made up itself.
const NO_MODEL: &str = "<synthetic>";

pub(super) fn is_entry(entry: &Value) -> bool {
    let has = |key| entry.get(key).is_some();
    let is_note = ["summary", "file-history-snapshot", "queue-operation"].iter().any(|kind| entry["type"] == *kind);
    (has("parentUuid") && has("sessionId")) || (is_note && (has("leafUuid") || has("snapshot") || has("sessionId")))
}

pub(super) fn read(entry: &Value, turns: &mut Turns) {
    turns.describe_session(json!({
        "session_id": entry["sessionId"], "release": entry["version"], "project": entry["cwd"], "branch": entry["gitBranch"],
    }));
    if entry["type"] == "user" {
        read_user(entry, turns);
    } else if entry["type"] == "assistant" {
        read_reply(entry, turns);
    }
}

fn blocks<'a>(entry: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    entry["message"]["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn read_user(entry: &Value, turns: &mut Turns) {
    let time = &entry["timestamp"];
    let mut is_prompt = entry["isMeta"] != true && entry["isCompactSummary"] != true;
    for result in blocks(entry, "tool_result") {
        is_prompt = false;
        let status = if result["is_error"] == true { "error" } else { "ok" };
        let id = result["tool_use_id"].as_str().unwrap_or_default();
        turns.record(id, time, json!({ "status": status, "output": text_of(&result["content"]) }));
    }
    let Some(id) = entry["promptId"].as_str().or(entry["uuid"].as_str()).filter(|_| is_prompt) else { return };
    match entry["agentId"].as_str().filter(|_| entry["isSidechain"] == true && entry["promptId"].is_string()) {
        Some(sub_agent) => turns.begin_within(id, sub_agent, time),
        None => turns.begin(id, time),
    }
    turns.ask(text_of(&entry["message"]["content"]));
}

fn read_reply(entry: &Value, turns: &mut Turns) {
    let (message, time) = (&entry["message"], &entry["timestamp"]);
    let id = message["id"].as_str().or(entry["uuid"].as_str()).unwrap_or_default();
    let (usage, text) = (&message["usage"], text_of(&message["content"]));
    if entry["isApiErrorMessage"] == true {
        return turns.record(id, time, json!({ "kind": "llm", "status": "error", "status_message": text }));
    } else if message["model"] == NO_MODEL {
        return;
    }
    // Its count of input leaves the cache out.
    let parts =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"].map(|name| usage[name].whole());
    let call = json!({
        "kind": "llm",
        "model": message["model"],
        "response_id": message["id"],
        "service_tier": usage["service_tier"],
        "input_tokens": parts.into_iter().flatten().reduce(u64::saturating_add),
        "cache_read_tokens": parts[1],
        "cache_write_tokens": parts[2],
        "cache_write_1h_tokens": usage["cache_creation"]["ephemeral_1h_input_tokens"],
        "output_tokens": usage["output_tokens"],
        "web_searches": usage["server_tool_use"]["web_search_requests"],
        "output": text,
    });
    turns.record(id, time, call);
    turns.describe(json!({ "output": text }));
    for call in blocks(entry, "tool_use") {
        let id = call["id"].as_str().unwrap_or_default();
        turns.record(id, time, json!({ "kind": "tool", "tool": call["name"], "input": call["input"] }));
    }
}
