//! The OTLP log records in which coding agents report their prompts, model calls and tool calls.

use std::time::Duration;

use serde_json::{Value, json};
use tracelake_model::Account;
use xxhash_rust::xxh3::xxh3_64;

use super::ExportedSpan;
use super::member::Members;
use crate::Refusal;
use crate::dialect::gemini_call_id;
use crate::otlp::wire::Item;

const ROOT: &str = "prompt";
const INPUT: &str = "gen_ai.usage.input_tokens";
const OUTPUT: &str = "gen_ai.usage.output_tokens";
const CACHE_READ: &str = "gen_ai.usage.cache_read.input_tokens";
const CACHE_WRITE: &str = "gen_ai.usage.cache_creation.input_tokens";
const REASONING: &str = "gen_ai.usage.reasoning.output_tokens";

struct Agent {
    name: &'static str,
    /// The attribute that names the task.
    task: &'static str,
    /// The event of each kind of span.
    events: &'static [(&'static str, &'static str)],
    /// Each of our counts is the sum of these of theirs. The first is the input.
    counts: &'static [(&'static str, &'static [&'static str])],
    spans: Spans,
}

/// What an agent's spans say of the calls that its records report.
#[derive(PartialEq)]
enum Spans {
    Nothing,
    /// A model call may have a span with fewer counts, which goes above its record.
    Less,
    /// A record within a trace is left to them.
    TheSame,
}

const AGENTS: [Agent; 3] = [
    Agent {
        name: "claude-code",
        task: "prompt.id",
        events: &[("user_prompt", "agent"), ("api_request", "llm"), ("api_error", "llm"), ("tool_result", "tool")],
        counts: &[
            (INPUT, &["input_tokens", "cache_read_tokens", "cache_creation_tokens"]),
            (CACHE_READ, &["cache_read_tokens"]),
            (CACHE_WRITE, &["cache_creation_tokens"]),
            (OUTPUT, &["output_tokens"]),
        ],
        spans: Spans::TheSame,
    },
    // Its records do not name their prompt, so `ingest` divides the conversation.
    Agent {
        name: Account::CODEX_SCOPE,
        task: "conversation.id",
        events: &[("codex.user_prompt", "agent"), ("codex.sse_event", "llm"), ("codex.tool_result", "tool")],
        counts: &[
            (INPUT, &["input_token_count"]),
            (CACHE_READ, &["cached_token_count"]),
            (OUTPUT, &["output_token_count"]),
            (REASONING, &["reasoning_token_count"]),
        ],
        spans: Spans::Nothing,
    },
    Agent {
        name: "gemini-cli",
        task: "prompt_id",
        events: &[
            ("gemini_cli.user_prompt", "agent"),
            ("gemini_cli.api_response", "llm"),
            ("gemini_cli.api_error", "llm"),
            ("gemini_cli.tool_call", "tool"),
        ],
        counts: &[
            (INPUT, &["input_token_count", "tool_token_count"]),
            (CACHE_READ, &["cached_content_token_count"]),
            (OUTPUT, &["output_token_count", "thoughts_token_count"]),
            (REASONING, &["thoughts_token_count"]),
        ],
        spans: Spans::Less,
    },
];

/// `None` for a record that is of no known agent's prompt, model call or tool call.
pub(crate) fn span_of(record: &Item<'_>) -> Result<Option<ExportedSpan>, Refusal> {
    let Some(event) = record.label("event.name") else { return Ok(None) };
    let Some((agent, kind)) = AGENTS.iter().find_map(|agent| {
        let (_, kind) = agent.events.iter().find(|(name, _)| event.trim_start_matches("claude_code.") == *name)?;
        record.attribute(agent.task).map(|_| (agent, *kind))
    }) else {
        return Ok(None);
    };
    let count = |key: &&str| record.attribute(key)?.as_count();
    let sum = |keys: &[&str]| keys.iter().filter_map(count).reduce(i64::saturating_add);
    let has_failed = event.ends_with("api_error")
        || record.attribute("success").and_then(|success| success.as_bool()) == Some(false);
    let is_part_of_a_stream = kind == "llm" && !has_failed && sum(agent.counts[0].1).is_none();
    if is_part_of_a_stream || (agent.spans == Spans::TheSame && record.trace_id().is_ok_and(|id| id.is_some())) {
        return Ok(None);
    }

    let fields: Value =
        record.attributes.0.iter().map(|attribute| (attribute.key.to_string(), json!(attribute.value))).collect();
    // A record that is sent again gets the same id.
    let own_id = format!("{:016x}", xxh3_64(fields.to_string().as_bytes()));
    let mut span = ExportedSpan::new(agent.name, fields.text(&[agent.task]), Some(own_id))?;
    let time = fields.time(&["event.timestamp"])?.or(record.start.time()?).or(record.end.time()?);
    let millis = count(&"duration_ms").unwrap_or(0);
    span.start = time.map(|time| time.minus(Duration::from_millis(millis.unsigned_abs())));
    if kind == "agent" {
        span.span_id = ROOT.into();
    } else {
        (span.parent_span_id, span.end) = (Some(ROOT.into()), time);
    }
    if let Some((input, reply)) = count(&"input_token_count").zip(count(&"output_token_count"))
        && agent.spans == Spans::Less
    {
        span.parent_span_id = Some(gemini_call_id(input, reply));
    }
    if has_failed {
        span.fail(fields.text(&["error", "error.message"]));
    }
    (span.name, span.scope) = (event.into(), agent.name.into());
    span.resource.set("service.name", agent.name);
    span.resource.copy(&fields, &[("service.version", &["app.version"])]);
    let attributes = &mut span.attributes;
    attributes.set("tracelake.kind", kind);
    attributes.copy(
        &fields,
        &[
            ("session.id", &["session.id", "conversation.id"]),
            ("user.id", &["user.account_id", "user.account_uuid", "user.id", "installation.id"]),
        ],
    );
    if kind == "llm" {
        attributes.copy(&fields, &[("gen_ai.request.model", &["model", "model_name"])]);
        agent.counts.iter().for_each(|(ours, theirs)| attributes.set(ours, sum(theirs)));
    } else if kind == "tool" {
        attributes.copy(
            &fields,
            &[
                ("tool.name", &["tool_name", "function_name"]),
                ("input.value", &["arguments", "function_args", "tool_input"]),
                ("output.value", &["output"]),
            ],
        );
    } else if !["[REDACTED]", "<REDACTED>"].iter().any(|hidden| fields["prompt"] == *hidden) {
        attributes.copy(&fields, &[("input.value", &["prompt"])]);
    }
    Ok(Some(span))
}
