//! LiteLLM's OpenTelemetry callback.

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "litellm",
    scopes: &["litellm"],
    fields: &[(Field::UserId, &["llm.user"])],
    // The raw request and response, under the provider's name.
    text: &[
        "llm.openai.",
        "llm.anthropic.",
        "llm.azure.",
        "llm.bedrock.",
        "llm.gemini.",
        "llm.vertex_ai.",
        "llm.None.",
    ],
    adjust,
    ..Dialect::PLAIN
};

fn adjust(draft: &mut Draft<'_>) {
    // The usage is a Python repr of numbers under plain keys, which differs from JSON in these spellings alone.
    let Some(repr) = draft.item.label("metadata.usage_object") else { return };
    let json = repr.replace('\'', "\"").replace("None", "null").replace("True", "true").replace("False", "false");
    draft.add_usage_object(serde_json::from_str(&json).ok().as_ref());
}
