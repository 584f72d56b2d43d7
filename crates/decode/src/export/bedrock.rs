//! A log of a model's invocation, from Amazon Bedrock. Each is a task of one call.

use serde_json::Value;

use super::member::Members;
use super::{Exported, ExportedSpan};
use crate::Refusal;
use crate::usage::Numeric;

pub(super) fn read(record: &Value, out: &mut Exported) -> Result<(), Refusal> {
    let mut span = ExportedSpan {
        name: record.text(&["operation"]).unwrap_or_default(),
        scope: "bedrock".into(),
        start: record.time(&["timestamp"])?,
        ..ExportedSpan::new("Bedrock", record.text(&["requestId"]), record.text(&["requestId"]))?
    };
    let (input, output) = (&record["input"], &record["output"]);
    span.lasts(output["outputBodyJson"]["metrics"]["latencyMs"].number().map(|millis| millis * 1e3));
    let attributes = &mut span.attributes;
    attributes.add_all("", &record["requestMetadata"]);
    attributes.set("tracelake.kind", "llm");
    attributes.set("gen_ai.provider.name", "aws.bedrock");
    attributes.set("gen_ai.request.model", record["modelId"].as_str().and_then(|arn| arn.rsplit('/').next()));
    attributes.set("caller.id", record["identity"]["arn"].clone());
    attributes.copy(
        record,
        &[("cloud.region", &["region"]), ("cloud.account.id", &["accountId"]), ("error.type", &["errorCode"])],
    );
    // Its count of input leaves the cache out.
    let counts =
        ["inputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount"].map(|name| input[name].whole());
    attributes.set("gen_ai.usage.input_tokens", counts.into_iter().flatten().reduce(u64::saturating_add));
    attributes.set("gen_ai.usage.cache_read.input_tokens", counts[1]);
    attributes.set("gen_ai.usage.cache_creation.input_tokens", counts[2]);
    attributes.copy(input, &[("input.value", &["inputBodyJson"])]);
    attributes
        .copy(output, &[("gen_ai.usage.output_tokens", &["outputTokenCount"]), ("output.value", &["outputBodyJson"])]);
    out.spans.push(span);
    Ok(())
}
