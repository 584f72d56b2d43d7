//! Google's Agent Development Kit.

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "google-adk",
    scopes: &["gcp.vertex.agent"],
    fields: &[
        (Field::ReasoningTokens, &["gen_ai.usage.experimental.reasoning_tokens"]),
        (Field::SessionId, &["gcp.vertex.agent.session_id"]),
        (Field::Input, &["gcp.vertex.agent.llm_request", "gcp.vertex.agent.tool_call_args"]),
        (Field::Output, &["gcp.vertex.agent.llm_response", "gcp.vertex.agent.tool_response"]),
    ],
    text: &["gcp.vertex.agent.data"],
    adjust,
    ..Dialect::PLAIN
};

/// ADK adds reasoning to output, as Gemini needs. Through LiteLLM, whose model names have a provider's prefix, the
/// output already had it.
fn adjust(draft: &mut Draft<'_>) {
    let requested = draft.item.label("gen_ai.request.model").unwrap_or_default();
    let through_litellm =
        requested.split_once('/').is_some_and(|(prefix, _)| !["models", "projects"].contains(&prefix));
    if let (Some(output), Some(reasoning)) = (draft.span.output_tokens, draft.span.reasoning_tokens)
        && through_litellm
        && output >= 2 * reasoning
    {
        draft.span.output_tokens = Some(output - reasoning);
        draft.counting.total = None;
    }
}
