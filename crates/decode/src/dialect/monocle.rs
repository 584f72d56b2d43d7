//! Monocle, which keeps a span's counts and text in its events.

use tracelake_model::SpanKind;

use super::{Dialect, Draft};
use crate::text::kept;

pub(super) const DIALECT: Dialect =
    Dialect { name: "monocle", kinds: &[("monocle_apptrace.version", &[])], adjust, ..Dialect::PLAIN };

fn adjust(draft: &mut Draft<'_>) {
    let (span, item) = (&mut *draft.span, draft.item);
    let in_event = |event: &str, key| item.events.0.iter().find(|found| &*found.name == event)?.attribute(key);
    match item.label("span.type").as_deref() {
        Some("inference" | "inference.framework") => {
            span.kind = SpanKind::Llm;
            span.model = item.label("entity.2.name");
            let count = |key| in_event("metadata", key)?.as_count();
            span.input_tokens = count("prompt_tokens");
            span.output_tokens = count("completion_tokens");
            draft.counting.total = count("total_tokens");
        }
        Some("agentic.invocation") => (span.kind, span.agent) = (SpanKind::Agent, item.label("entity.1.name")),
        Some("agentic.tool.invocation") => (span.kind, span.tool) = (SpanKind::Tool, item.label("entity.1.name")),
        _ => return,
    }
    let text = |event, key| Some(kept(&in_event(event, key)?.as_text()?));
    span.input = text("data.input", "input");
    span.output = text("data.output", "response");
}
