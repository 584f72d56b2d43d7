//! A row of LiteLLM's spend log, or its standard payload for loggers. Each is a task of one call.

use serde_json::Value;

use super::member::Members;
use super::{Exported, ExportedSpan};
use crate::Refusal;

pub(super) fn read(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let id = record.text(&["request_id", "id"]);
    let mut span = ExportedSpan {
        name: record.text(&["call_type"]).unwrap_or_default(),
        scope: "litellm".into(),
        start: record.time(&["startTime"])?,
        end: record.time(&["endTime"])?,
        ..ExportedSpan::new("LiteLLM", id.clone(), id)?
    };
    let metadata = record["metadata"].unquoted();
    let error =
        [record, &metadata].map(|place| &place["error_information"]).into_iter().find(|error| error.is_object());
    if record["status"] == "failure" {
        span.fail(error.and_then(|error| error.text(&["error_message"])).or(record.text(&["error_str"])));
        span.attributes.set("error.type", error.and_then(|error| error.text(&["error_class"])));
    }
    let attributes = &mut span.attributes;
    attributes.set("tracelake.kind", if span.name.contains("embedding") { "embedding" } else { "llm" });
    attributes.copy(
        record,
        &[
            ("gen_ai.request.model", &["model"]),
            ("gen_ai.provider.name", &["custom_llm_provider"]),
            ("gen_ai.usage.input_tokens", &["prompt_tokens"]),
            ("gen_ai.usage.output_tokens", &["completion_tokens"]),
            ("gen_ai.usage.cost", &["spend", "response_cost"]),
            ("session.id", &["session_id"]),
            ("user.id", &["end_user", "user"]),
            ("team_id", &["team_id"]),
            ("organization_id", &["organization_id"]),
            ("model_group", &["model_group"]),
            ("tags", &["request_tags"]),
        ],
    );
    attributes.copy(&metadata, &[("metadata.usage_object", &["usage_object"]), ("team", &["user_api_key_team_alias"])]);
    attributes.set("litellm.cache_hit", (record["cache_hit"] == true || record["cache_hit"] == "True").then_some(true));
    // The spend log has `{}` unless it is set to keep prompts.
    for (key, name) in [("input.value", "messages"), ("output.value", "response")] {
        attributes.set(key, record.get(name).filter(|text| *text != "{}").cloned());
    }
    out.spans.push(span);
    Ok(())
}
