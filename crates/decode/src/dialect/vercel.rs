//! The Vercel AI SDK, versions 5 and 6. Version 7 uses the OpenTelemetry names.

use tracelake_model::SpanKind::{Agent, Embedding, Llm, Tool};

use super::{Dialect, Draft};
use crate::Counted;
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "vercel-ai",
    kinds: &[(
        "ai.operationId",
        &[
            ("ai.generateText.doGenerate", Llm),
            ("ai.streamText.doStream", Llm),
            ("ai.generateObject.doGenerate", Llm),
            ("ai.streamObject.doStream", Llm),
            ("ai.embed.doEmbed", Embedding),
            ("ai.embedMany.doEmbed", Embedding),
            ("ai.toolCall", Tool),
            ("ai.generateText", Agent),
            ("ai.streamText", Agent),
            ("ai.generateObject", Agent),
            ("ai.streamObject", Agent),
        ],
    )],
    fields: &[
        (Field::Model, &["ai.response.model", "ai.model.id"]),
        (Field::Provider, &["ai.model.provider"]),
        (Field::InputTokens, &["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"]),
        (Field::OutputTokens, &["ai.usage.outputTokens", "ai.usage.completionTokens"]),
        (Field::TotalTokens, &["ai.usage.totalTokens"]),
        (Field::CacheReadTokens, &["ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"]),
        (Field::CacheWriteTokens, &["ai.usage.inputTokenDetails.cacheWriteTokens"]),
        (Field::ReasoningTokens, &["ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"]),
        (Field::ResponseId, &["ai.response.id"]),
        (Field::Tool, &["ai.toolCall.name"]),
        (Field::Agent, &["ai.telemetry.functionId"]),
        (Field::SessionId, &["ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id"]),
        (Field::UserId, &["ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id"]),
        (Field::Input, &["ai.prompt.messages", "ai.prompt", "ai.toolCall.args", "ai.toolCall.input"]),
        (Field::Output, &["ai.response.text", "ai.response.object", "ai.toolCall.result", "ai.toolCall.output"]),
    ],
    text: &["ai.prompt.", "ai.response.toolCalls", "ai.response.reasoning", "ai.value", "ai.embedding"],
    adjust,
    ..Dialect::PLAIN
};

fn adjust(draft: &mut Draft<'_>) {
    let metadata = draft.json("ai.response.providerMetadata").unwrap_or_default();
    if let Some(tier) = metadata["openai"]["serviceTier"].as_str() {
        draft.span.service_tier = Some(tier.into());
    }
    // The span around the calls repeats only the last one's metadata.
    if draft.span.kind == Llm {
        draft.add_routers_charge(&metadata["openrouter"]["usage"]);
        draft.add_routers_charge(&metadata["gateway"]);
    }
    let anthropic_usage = metadata.pointer("/anthropic/usage");
    let is_version_6 = draft.item.attributes.0.iter().any(|found| found.key.starts_with("ai.usage.inputTokenDetails."));
    if anthropic_usage.is_some() && draft.span.kind == Llm {
        draft.add_usage_object(anthropic_usage);
    } else if !is_version_6 && (draft.provider_has("anthropic") || draft.provider_has("bedrock")) {
        draft.counting.cache = Some(Counted::Outside);
    }
}
