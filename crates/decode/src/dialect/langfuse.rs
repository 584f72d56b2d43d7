//! The Langfuse SDKs.

use serde_json::{Map, Value};
use tracelake_model::SpanKind::{Agent, Embedding, Llm, Tool};
use tracelake_model::Status;

use super::{Dialect, Draft};
use crate::field::Field;
use crate::usage::Numeric;

pub(super) const DIALECT: Dialect = Dialect {
    name: "langfuse",
    scopes: &["langfuse"],
    kinds: &[(
        "langfuse.observation.type",
        &[("generation", Llm), ("embedding", Embedding), ("tool", Tool), ("agent", Agent)],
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
    draft.add_usage_object(draft.json("langfuse.observation.usage_details").map(without_tiers).as_ref());
    // The SDK drops other libraries' spans by default, and so often the trace's true root.
    if draft.item.attribute("langfuse.internal.is_app_root").and_then(|mark| mark.as_bool()) == Some(true) {
        draft.span.is_marked_root = Some(true);
    }
    if let Some(Value::Object(costs)) = draft.json("langfuse.observation.cost_details") {
        let sum_of_parts = || costs.values().filter_map(Value::number).sum();
        let total = costs.get("total").and_then(Value::number).unwrap_or_else(sum_of_parts);
        draft.span.reported_cost_usd = draft.span.reported_cost_usd.or((total > 0.0).then_some(total));
    }
    if draft.item.label("langfuse.observation.level").as_deref() == Some("ERROR") {
        draft.span.status = Status::Error;
    }
    draft.recognise_langchain_agent(draft.item.label("langfuse.observation.metadata.lc_agent_name").as_deref());
    draft.name_after(draft.span.name.clone());
}

/// On a tier such as priority, `input` is kept as `input_priority`, and `input_cache_read` as `input_priority_cache_read`.
fn without_tiers(usage: Value) -> Value {
    let Value::Object(buckets) = usage else { return usage };
    let mut merged = Map::new();
    for (name, value) in buckets {
        let tier = name.split('_').nth(1).filter(|part| ["priority", "flex", "batch"].contains(part));
        let Some(tokens) = value.number() else {
            merged.insert(name, value);
            continue;
        };
        let bucket = tier.map_or_else(|| name.clone(), |tier| name.replacen(&format!("_{tier}"), "", 1));
        let so_far = merged.get(&bucket).and_then(Value::number).unwrap_or(0.0);
        merged.insert(bucket, (so_far + tokens).into());
        if let Some(tier) = tier.filter(|_| tokens > 0.0) {
            merged.insert("service_tier".into(), tier.into());
        }
    }
    Value::Object(merged)
}
