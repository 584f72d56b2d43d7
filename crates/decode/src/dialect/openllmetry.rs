//! OpenLLMetry, from Traceloop.

use tracelake_model::SpanKind::{Agent, Embedding, Llm, Tool};

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "openllmetry",
    scopes: &[
        "traceloop.",
        "opentelemetry.instrumentation.openai.",
        "opentelemetry.instrumentation.anthropic",
        "opentelemetry.instrumentation.langchain",
    ],
    kinds: &[
        ("traceloop.span.kind", &[("workflow", Agent), ("agent", Agent), ("tool", Tool)]),
        ("llm.request.type", &[("chat", Llm), ("completion", Llm), ("acompletion", Llm), ("embedding", Embedding)]),
    ],
    fields: &[
        (Field::TotalTokens, &["llm.usage.total_tokens"]),
        (Field::ReasoningTokens, &["llm.usage.reasoning_tokens"]),
        (Field::SessionId, &["traceloop.association.properties.session_id"]),
        (Field::UserId, &["traceloop.association.properties.user_id"]),
        (Field::Input, &["traceloop.entity.input", "gen_ai.task.input"]),
        (Field::Output, &["traceloop.entity.output", "gen_ai.task.output"]),
    ],
    text: &["llm.request.functions."],
    adjust,
};

fn adjust(draft: &mut Draft<'_>) {
    draft.name_after(draft.item.label("traceloop.entity.name"));
    if draft.scope_has("instrumentation.langchain") {
        // It writes zero whatever was written to the cache.
        draft.span.cache_write_tokens.take_if(|tokens| *tokens == 0);
    }
}
