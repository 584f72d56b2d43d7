//! The OpenTelemetry GenAI conventions, in their current and older names, and the providers' own extensions.

use tracelake_model::SpanKind::{Agent, Embedding, Llm, Tool};
use tracelake_model::Status;

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "otel-genai",
    kinds: &[(
        "gen_ai.operation.name",
        &[
            ("chat", Llm),
            ("generate_content", Llm),
            ("text_completion", Llm),
            ("completion", Llm),
            ("acompletion", Llm),
            ("responses", Llm),
            ("embeddings", Embedding),
            ("call_llm", Llm),
            ("execute_tool", Tool),
            ("invoke_agent", Agent),
            ("invoke_workflow", Agent),
        ],
    )],
    fields: &[
        (Field::Model, &["gen_ai.response.model", "gen_ai.request.model"]),
        (Field::Provider, &["gen_ai.provider.name", "gen_ai.system"]),
        (Field::InputTokens, &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"]),
        (Field::OutputTokens, &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"]),
        (Field::TotalTokens, &["gen_ai.usage.total_tokens"]),
        (
            Field::CacheReadTokens,
            &[
                "gen_ai.usage.cache_read.input_tokens",
                "gen_ai.usage.cache_read_input_tokens",
                "gen_ai.usage.input_tokens.cached",
            ],
        ),
        (
            Field::CacheWriteTokens,
            &[
                "gen_ai.usage.cache_write.input_tokens",
                "gen_ai.usage.cache_creation.input_tokens",
                "gen_ai.usage.cache_creation_input_tokens",
                "gen_ai.usage.cache_write_input_tokens",
            ],
        ),
        (Field::CacheWrite1hTokens, &["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"]),
        (Field::WebSearches, &["anthropic.usage.server_tool_use.web_search_requests"]),
        (
            Field::ReasoningTokens,
            &[
                "gen_ai.usage.reasoning.output_tokens",
                "gen_ai.usage.reasoning_tokens",
                "gen_ai.usage.output_tokens.reasoning",
            ],
        ),
        (
            Field::AudioInputTokens,
            &["gen_ai.usage.audio.input_tokens", "gen_ai.usage.input_tokens.audio", "gen_ai.usage.input_audio_tokens"],
        ),
        (Field::AudioCacheReadTokens, &["gen_ai.usage.audio.cache_read.input_tokens"]),
        (
            Field::AudioOutputTokens,
            &[
                "gen_ai.usage.audio.output_tokens",
                "gen_ai.usage.output_tokens.audio",
                "gen_ai.usage.output_audio_tokens",
            ],
        ),
        (Field::ImageInputTokens, &["gen_ai.usage.image.input_tokens"]),
        (Field::ImageOutputTokens, &["gen_ai.usage.image.output_tokens"]),
        (Field::Cost, &["operation.cost", "gen_ai.usage.cost", "gen_ai.usage.cost.amount", "gen_ai.cost.total_cost"]),
        (
            Field::ServiceTier,
            &[
                "openai.response.service_tier",
                "gen_ai.openai.response.service_tier",
                "anthropic.response.service_tier",
                "openai.request.service_tier",
                "gen_ai.openai.request.service_tier",
            ],
        ),
        (Field::ResponseId, &["gen_ai.response.id"]),
        (Field::Tool, &["gen_ai.tool.name"]),
        (Field::Agent, &["gen_ai.agent.name"]),
        (Field::SessionId, &["session.id", "gen_ai.conversation.id"]),
        (Field::UserId, &["user.id", "enduser.id"]),
        (Field::Release, &["service.version", "gen_ai.agent.version"]),
        (Field::Environment, &["deployment.environment.name", "deployment.environment"]),
        (Field::ErrorType, &["error.type"]),
        (Field::Input, &["gen_ai.input.messages", "gen_ai.tool.call.arguments", "gen_ai.prompt"]),
        (Field::Output, &["gen_ai.output.messages", "gen_ai.tool.call.result", "gen_ai.completion", "gen_ai.output"]),
    ],
    text: &[
        "gen_ai.system_instructions",
        "gen_ai.prompt.",
        "gen_ai.completion.",
        "gen_ai.content.",
        "gen_ai.tool.definitions",
        "gen_ai.tool.args",
        "gen_ai.retrieval.",
    ],
    adjust,
    ..Dialect::PLAIN
};

fn adjust(draft: &mut Draft<'_>) {
    // Spans within a workflow may name it too, and are no agents for that.
    if draft.span.kind == Agent && draft.span.agent.is_none() {
        draft.span.agent = draft.item.label("gen_ai.workflow.name");
    }
    if draft.item.label("gen_ai.tool.status").as_deref() == Some("error") {
        draft.span.status = Status::Error;
    }
    let part = |key| draft.item.attribute(key)?.as_number().filter(|cost| *cost >= 0.0);
    let in_two_parts = || Some(part("gen_ai.usage.input_cost")? + part("gen_ai.usage.output_cost")?);
    draft.span.reported_cost_usd = draft.span.reported_cost_usd.or_else(in_two_parts);
}
