//! The Langfuse SDKs.

use tracelake_model::SpanKind::{Agent, Llm, Tool};
use tracelake_model::Status;

use super::{Dialect, Draft};
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "langfuse",
    scopes: &["langfuse"],
    kinds: &[(
        "langfuse.observation.type",
        &[("generation", Llm), ("embedding", Llm), ("tool", Tool), ("agent", Agent)],
    )],
    fields: &[
        (Field::Model, &["langfuse.observation.model.name"]),
        (Field::Provider, &["langfuse.observation.metadata.ls_provider"]),
        (Field::SessionId, &["langfuse.session.id"]),
        (Field::UserId, &["langfuse.user.id"]),
        (Field::Release, &["langfuse.release"]),
        (Field::Environment, &["langfuse.environment"]),
        (Field::Input, &["langfuse.observation.input", "langfuse.trace.input"]),
        (Field::Output, &["langfuse.observation.output", "langfuse.trace.output"]),
    ],
    adjust,
    ..Dialect::PLAIN
};

fn adjust(draft: &mut Draft<'_>) {
    draft.add_usage_object(draft.json("langfuse.observation.usage_details").as_ref());
    if let Some(serde_json::Value::Object(costs)) = draft.json("langfuse.observation.cost_details") {
        let sum_of_parts = || costs.values().filter_map(serde_json::Value::as_f64).sum();
        let total = costs.get("total").and_then(serde_json::Value::as_f64).unwrap_or_else(sum_of_parts);
        draft.span.reported_cost_usd = draft.span.reported_cost_usd.or((total > 0.0).then_some(total));
    }
    if draft.item.label("langfuse.observation.level").as_deref() == Some("ERROR") {
        draft.span.status = Status::Error;
    }
    draft.recognise_langchain_agent(draft.item.label("langfuse.observation.metadata.lc_agent_name").as_deref());
    draft.name_after(draft.span.name.clone());
}
