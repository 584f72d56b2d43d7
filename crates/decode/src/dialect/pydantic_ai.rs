//! Pydantic AI. Version 1 keeps cache and reasoning counts under `details`.

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "pydantic-ai",
    scopes: &["pydantic-ai"],
    fields: &[
        (Field::InputTokens, &["gen_ai.aggregated_usage.input_tokens"]),
        (Field::OutputTokens, &["gen_ai.aggregated_usage.output_tokens"]),
        (
            Field::CacheReadTokens,
            &[
                "gen_ai.usage.details.cache_read_tokens",
                "gen_ai.usage.details.cache_read_input_tokens",
                "gen_ai.aggregated_usage.cache_read.input_tokens",
            ],
        ),
        (
            Field::CacheWriteTokens,
            &[
                "gen_ai.usage.details.cache_write_tokens",
                "gen_ai.usage.details.cache_creation_input_tokens",
                "gen_ai.aggregated_usage.cache_creation.input_tokens",
            ],
        ),
        (
            Field::ReasoningTokens,
            &[
                "gen_ai.usage.details.reasoning_tokens",
                "gen_ai.usage.details.thinking_tokens",
                "gen_ai.usage.details.thoughts_tokens",
                "gen_ai.aggregated_usage.reasoning.output_tokens",
            ],
        ),
        (
            Field::AudioInputTokens,
            &["gen_ai.usage.details.input_audio_tokens", "gen_ai.usage.details.audio_prompt_tokens"],
        ),
        (
            Field::AudioCacheReadTokens,
            &["gen_ai.usage.details.cache_audio_read_tokens", "gen_ai.usage.details.audio_cache_tokens"],
        ),
        (
            Field::AudioOutputTokens,
            &["gen_ai.usage.details.output_audio_tokens", "gen_ai.usage.details.audio_candidates_tokens"],
        ),
        (Field::ImageInputTokens, &["gen_ai.usage.details.image_prompt_tokens"]),
        (Field::ImageOutputTokens, &["gen_ai.usage.details.image_candidates_tokens"]),
        (Field::Input, &["tool_arguments"]),
        (Field::Output, &["tool_response", "final_result"]),
    ],
    text: &["pydantic_ai.all_messages", "all_messages_events", "model_request_parameters"],
    adjust,
    ..Dialect::PLAIN
};

fn adjust(draft: &mut Draft<'_>) {
    let metadata = draft.json("metadata").unwrap_or_default();
    for (column, key) in [(&mut draft.span.user_id, "user_id"), (&mut draft.span.session_id, "session_id")] {
        *column = column.take().or_else(|| metadata[key].as_str().map(Into::into));
    }
}
