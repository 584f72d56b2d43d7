use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use tracelake_analyses::trace::{self, TraceView};
use tracelake_assemble::{ExplainedSpan, Role};
use tracelake_model::{Status, SuccessSource, Task, Time};

use super::Context;
use crate::output::{self, Format, counted, line, rounded};

/// Deeper spans are shown at this depth, with their true one beside them.
const DEEPEST_INDENT: usize = 24;
const LONGEST_MESSAGE: usize = 2000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake trace 4bf92f3577b34da6a3ce929d0e0e4736")]
pub(crate) struct Args {
    /// The task's trace_id
    id: String,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let absent = || {
        format!(
            "the lake has no trace `{}`; list some with: tracelake sql \"SELECT trace_id FROM tasks LIMIT 10\"",
            args.id
        )
    };
    let TraceView { task, spans, scores, conversation } =
        trace::find(&context.engine().await?, args.id.trim()).await?.with_context(absent)?;
    if context.format != Format::Table {
        output::print(context.format, output::records(spans.iter().map(full_row)))?;
        return Ok(());
    }
    line(&task.as_ref().map_or_else(|| "This trace shows no agent work, so it is no task.\n".into(), heading))?;
    let origin = task
        .and_then(|task| task.start_time)
        .or_else(|| spans.iter().filter_map(|explained| explained.span.start_time).min());
    output::print(Format::Table, output::records(spans.iter().map(|explained| short_row(explained, origin))))?;
    if !conversation.messages.is_empty() {
        line("\nConversation")?;
    }
    for message in &conversation.messages {
        let text = message.to_string();
        let shown = &text[..text.floor_char_boundary(LONGEST_MESSAGE)];
        for (number, part) in shown.lines().enumerate() {
            line(&format!("{}{}", if number == 0 { "  " } else { "    " }, output::inert(part)))?;
        }
        if shown.len() < text.len() {
            line("    … the view `messages` has the rest")?;
        }
    }
    if !scores.is_empty() {
        line("\nScores")?;
        let rows = scores.iter().map(|score| {
            let time = score.time.map(|time| time.to_string());
            json!({ "name": score.name, "value": score.value, "label": score.label, "judge": score.judge, "method": score.method, "time": time })
        });
        output::print(Format::Table, output::records(rows))?;
    }
    Ok(())
}

fn heading(task: &Task) -> String {
    let known = |parts: Vec<(&str, Option<String>)>| {
        parts
            .into_iter()
            .filter_map(|(label, value)| Some(format!("{label}{}", output::inert(&value?))))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let text = |value: &Option<tracelake_model::Text>| value.as_ref().map(ToString::to_string);
    let outcome = task.success.zip(task.success_source).map(|(success, source)| match (success, source) {
        (true, SuccessSource::Status) => "without error".into(),
        _ => format!("{} (by {})", if success { "succeeded" } else { "failed" }, source.as_str()),
    });
    let lines = [
        known(vec![
            ("Task ", Some(task.trace_id.to_string())),
            ("agent ", text(&task.agent)),
            ("release ", text(&task.release)),
            ("type ", text(&task.task_type)),
        ]),
        known(vec![
            ("State ", Some(task.state.as_str().into())),
            ("", outcome),
            ("error ", text(&task.error_type)),
            ("started ", task.start_time.map(|time| time.to_string())),
            ("took ", task.duration_ms.map(|millis| format!("{:.3} s", millis / 1000.0))),
            ("first token after ", task.time_to_first_token_ms.map(|millis| format!("{:.3} s", millis / 1000.0))),
        ]),
        known(vec![
            ("Cost ", Some(task.cost_usd.map_or_else(|| "unknown".into(), |cost| format!("${}", rounded(cost))))),
            ("", (task.unpriced_calls > 0).then(|| counted(task.unpriced_calls.unsigned_abs(), "unpriced call"))),
            ("", task.llm_calls.map(|calls| counted(calls.unsigned_abs(), "model call"))),
            ("", Some(counted(task.tool_calls.unsigned_abs(), "tool call"))),
            ("", task.input_tokens.map(|tokens| counted(tokens.unsigned_abs(), "input token"))),
            ("", task.output_tokens.map(|tokens| counted(tokens.unsigned_abs(), "output token"))),
        ]),
    ];
    let sealed = "It is sealed: its spans have expired or were too many, so those shown may not add up to it.\n";
    lines.join("\n") + "\n" + if task.is_sealed { sealed } else { "" }
}

/// Tokens and cost are given only where they are counted, so that the columns add up to the task's.
fn full_row(ExplainedSpan { span, depth, copies, role }: &ExplainedSpan) -> Value {
    let call = if let Role::Counted(call) = role { Some(call) } else { None };
    let usage = call.map(|call| call.usage()).unwrap_or_default();
    let remarks = [
        Some(role.to_string()).filter(|role| !role.is_empty()),
        call.and_then(|call| call.price_source.as_deref()).filter(|source| *source == "unpriced").map(Into::into),
        (*copies > 1).then(|| format!("delivered {copies} times")),
        span.warnings.as_ref().map(ToString::to_string),
    ];
    json!({
        "span_id": span.span_id,
        "parent_span_id": span.parent_span_id,
        "depth": depth,
        "name": span.name,
        "kind": span.kind,
        "start_time": span.start_time.map(|time| time.to_string()),
        "duration_ms": span.start_time.zip(span.end_time).map(|(start, end)| end.millis_since(start)),
        "status": span.status,
        "error_type": span.error_type,
        "model": call.and_then(|call| call.model.as_ref()).or(span.model.as_ref()),
        "input_tokens": usage.input,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "output_tokens": usage.output,
        "reasoning_tokens": usage.reasoning,
        "cost_usd": call.and_then(|call| call.cost_usd),
        "price_rule": call.and_then(|call| call.price_rule.as_ref()),
        "counting": remarks.into_iter().flatten().collect::<Vec<_>>().join("; "),
    })
}

fn short_row(explained: &ExplainedSpan, origin: Option<Time>) -> Value {
    let (full, ExplainedSpan { span, depth, .. }) = (full_row(explained), explained);
    let label = [&span.name, &span.tool, &span.model, &span.agent]
        .into_iter()
        .find_map(Option::as_deref)
        .unwrap_or(span.kind.as_str());
    let indent = if *depth > DEEPEST_INDENT {
        format!("{}({depth}) ", "· ".repeat(DEEPEST_INDENT))
    } else {
        "· ".repeat(*depth)
    };
    json!({
        "span": format!("{indent}{}", &label[..label.floor_char_boundary(48)]),
        "id": span.span_id,
        "kind": span.kind,
        "start_ms": span.start_time.zip(origin).map(|(start, origin)| start.millis_since(origin).round() as i64),
        "ms": full["duration_ms"].as_f64().map(|millis| millis.round() as i64),
        "input": full["input_tokens"],
        "output": full["output_tokens"],
        "usd": full["cost_usd"],
        "error": (span.status == Status::Error).then(|| span.error_type.as_deref().unwrap_or("error")),
        "counting": full["counting"],
    })
}
