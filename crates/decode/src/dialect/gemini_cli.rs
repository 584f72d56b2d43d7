//! Gemini CLI's spans. Its log records are the fuller account: only they have cached and thinking tokens, and only
//! they all name their prompt. So a model call's span joins its prompt's task, and the other spans count for nothing.

use tracelake_model::SpanKind;
use xxhash_rust::xxh3::xxh3_64;

use super::{Dialect, Draft};

pub(super) const DIALECT: Dialect = Dialect { name: "gemini-cli", scopes: &["gemini-cli"], adjust, ..Dialect::PLAIN };

/// The id that a call's span gets, and that its log record takes for a parent, so that the two count once.
pub(crate) fn call_id(input_tokens: i64, reply_tokens: i64) -> String {
    format!("{:016x}", xxh3_64(format!("{input_tokens} {reply_tokens}").as_bytes()))
}

fn adjust(draft: &mut Draft<'_>) {
    let (span, item) = (&mut *draft.span, draft.item);
    // Its log records have this scope too.
    if item.attribute("gen_ai.operation.name").is_none() {
        return;
    }
    let tokens = span.input_tokens.zip(span.output_tokens);
    if let Some((prompt, (input, reply))) = item.label("gen_ai.prompt.name").zip(tokens) {
        (span.trace_id, span.span_id, span.parent_span_id) = (prompt, call_id(input, reply).into(), None);
        span.kind = SpanKind::Llm;
    } else {
        span.kind = SpanKind::Other;
        (span.agent, span.model, span.tool) = (None, None, None);
    }
}
