//! OpenInference, from Arize.

use tracelake_model::SpanKind::{Agent, Embedding, Llm, Other, Tool};

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "openinference",
    scopes: &["openinference."],
    kinds: &[("openinference.span.kind", &[("LLM", Llm), ("EMBEDDING", Embedding), ("TOOL", Tool), ("AGENT", Agent)])],
    fields: &[
        (
            Field::Model,
            &["llm.response.model_name", "llm.model_name", "llm.request.model_name", "embedding.model_name"],
        ),
        (Field::Provider, &["llm.provider", "llm.system"]),
        (Field::InputTokens, &["llm.token_count.prompt"]),
        (Field::OutputTokens, &["llm.token_count.completion"]),
        (Field::TotalTokens, &["llm.token_count.total"]),
        (Field::CacheReadTokens, &["llm.token_count.prompt_details.cache_read"]),
        (Field::CacheWriteTokens, &["llm.token_count.prompt_details.cache_write"]),
        (Field::ReasoningTokens, &["llm.token_count.completion_details.reasoning"]),
        (Field::AudioInputTokens, &["llm.token_count.prompt_details.audio"]),
        (Field::AudioOutputTokens, &["llm.token_count.completion_details.audio"]),
        (Field::Cost, &["llm.cost.total"]),
        (Field::Tool, &["tool.name"]),
        (Field::Agent, &["agent.name"]),
        (Field::Input, &["input.value"]),
        (Field::Output, &["output.value"]),
    ],
    text: &[
        "llm.input_messages.",
        "llm.output_messages.",
        "llm.prompts",
        "llm.prompt_template.template",
        "llm.prompt_template.variables",
        "llm.choices.",
        "llm.function_call",
        "llm.invocation_parameters",
        "llm.tools.",
        "embedding.embeddings.",
        "retrieval.documents.",
        "reranker.",
        "tool.parameters",
    ],
    adjust,
};

fn adjust(draft: &mut Draft<'_>) {
    let part = |key| draft.item.attribute(key)?.as_number().filter(|cost| *cost >= 0.0);
    let in_two_parts = || Some(part("llm.cost.prompt")? + part("llm.cost.completion")?);
    draft.span.reported_cost_usd = draft.span.reported_cost_usd.or_else(in_two_parts);
    let name = draft.span.name.clone().unwrap_or_default();
    // Any LangChain step with "agent" in its name is marked as one.
    let is_langchain_step = name == "agent" || name.starts_with("Runnable") || name.ends_with("Parser");
    if draft.span.kind == Other && draft.scope_has("langchain") {
        let metadata = draft.json("metadata").unwrap_or_default();
        draft.recognise_langchain_agent(metadata["lc_agent_name"].as_str());
    } else if draft.span.kind == Agent && is_langchain_step && draft.span.agent.is_none() {
        draft.span.kind = if draft.span.parent_span_id.is_some() { Other } else { Agent };
    }
    // The OpenAI Agents SDK wraps each run in an agent span that stands for no agent.
    let is_run = draft.span.parent_span_id.is_none() || name == "Agent workflow";
    let is_wrapper = is_run && draft.span.kind == Agent && draft.scope_has("openai_agents");
    if !is_wrapper && !name.is_empty() {
        draft.name_after(Some(name.trim_end_matches(".run").into()));
    }
}
