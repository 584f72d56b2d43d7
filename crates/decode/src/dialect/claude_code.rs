//! Claude Code's spans. Their attributes have bare names, which mean something else in other programs.

use tracelake_model::{SpanKind, Status};

use super::{Dialect, Draft};
use crate::Counted;

pub(super) const DIALECT: Dialect =
    Dialect { name: "claude-code", scopes: &["com.anthropic.claude_code"], adjust, ..Dialect::PLAIN };

fn adjust(draft: &mut Draft<'_>) {
    let (span, item) = (&mut *draft.span, draft.item);
    let count = |key| item.attribute(key)?.as_count();
    match &*item.name {
        "claude_code.interaction" => span.kind = SpanKind::Agent,
        "claude_code.tool" => (span.kind, span.tool) = (SpanKind::Tool, item.label("tool_name")),
        "claude_code.llm_request" if count("input_tokens").is_some() => {
            span.kind = SpanKind::Llm;
            span.model = span.model.take().or(item.label("model"));
            span.input_tokens = count("input_tokens");
            span.cache_read_tokens = count("cache_read_tokens");
            span.cache_write_tokens = count("cache_creation_tokens");
            span.output_tokens = count("output_tokens");
            draft.counting.cache = Some(Counted::Outside);
        }
        _ => {}
    }
    if item.attribute("success").and_then(|success| success.as_bool()) == Some(false) {
        span.status = Status::Error;
    }
}
