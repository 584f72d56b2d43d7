//! Codex's rollouts. A call shows as a rise in the session's running totals, which are often repeated unchanged.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::text_of;
use super::turn::Turns;
use crate::usage::Numeric;

const COUNTS: [(&str, &str); 5] = [
    ("input_tokens", "input_tokens"),
    ("cache_read_tokens", "cached_input_tokens"),
    ("cache_write_tokens", "cache_write_input_tokens"),
    ("output_tokens", "output_tokens"),
    ("reasoning_tokens", "reasoning_output_tokens"),
];

pub(super) fn read(entry: &Value, turns: &mut Turns) {
    let (payload, time) = (&entry["payload"], &entry["timestamp"]);
    let call_id = payload["call_id"].as_str().unwrap_or_default();
    let kind = entry["type"].as_str().unwrap_or_default();
    match (kind, payload["type"].as_str().unwrap_or_default()) {
        ("session_meta", _) => turns.describe_session(
            json!({ "session_id": payload["id"], "release": payload["cli_version"], "project": payload["cwd"] }),
        ),
        ("turn_context", _) => turns.model = payload["model"].clone(),
        ("event_msg", "task_started") => {
            if let Some(id) = payload["turn_id"].as_str() {
                turns.begin(id, time);
                turns.names_its_turns = true;
            }
        }
        ("event_msg", "user_message") => {
            if !turns.names_its_turns {
                turns.begin(&digest(entry), time);
            }
            turns.ask(text_of(&payload["message"]));
        }
        ("event_msg", "agent_message") => turns.describe(json!({ "output": payload["message"] })),
        ("event_msg", "token_count") => read_counts(&payload["info"], time, turns),
        ("response_item", "function_call" | "custom_tool_call") => {
            let input = payload.get("arguments").unwrap_or(&payload["input"]);
            turns.record(call_id, time, json!({ "kind": "tool", "tool": payload["name"], "input": input }));
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            turns.record(call_id, time, json!({ "output": text_of(&payload["output"]) }));
        }
        _ => {}
    }
}

fn digest(value: &Value) -> String {
    format!("{:016x}", xxh3_64(value.to_string().as_bytes()))
}

fn read_counts(info: &Value, time: &Value, turns: &mut Turns) {
    let (totals, last) = (&info["total_token_usage"], &info["last_token_usage"]);
    if !totals.is_object() || *totals == turns.totals {
        return;
    }
    let mut call = json!({ "kind": "llm", "model": turns.model });
    for (ours, theirs) in COUNTS {
        let rise = || totals[theirs].whole()?.checked_sub(turns.totals[theirs].whole().unwrap_or(0));
        call[ours] = if last.is_object() { last[theirs].clone() } else { rise().into() };
    }
    turns.record(&digest(totals), time, call);
    turns.totals = totals.clone();
}
