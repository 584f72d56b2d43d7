//! Scores inside OTLP: `gen_ai.evaluation.result` events and log records, and OpenInference's evaluation attributes.

use std::collections::BTreeMap;

use tracelake_model::{Sample, Score, Span, Text};

use super::value::Value;
use super::wire::Item;
use crate::parse::{parse_bool, parse_judge, parse_sample, score_name};
use crate::scale::is_share;
use crate::text::{JsonObject, cut};
use crate::{Cause, Receipt, Refusal};

const RESULT_EVENT: &str = "gen_ai.evaluation.result";

pub(super) fn from_span(item: &Item<'_>, span: &Span, scores: &mut Vec<Score>) {
    if item.events.0.is_empty() && !item.attributes.0.iter().any(|attribute| is_indexed(&attribute.key)) {
        return;
    }
    let results = item.events.0.iter().filter(|event| &*event.name == RESULT_EVENT);
    let mut found: Vec<Score> = results.filter_map(from_result).collect();
    found.extend(from_indexed_attributes(item));
    if found.is_empty() {
        return;
    }
    let (trace_id, span_id) = judged_span(item).unwrap_or((span.trace_id.clone(), Some(span.span_id.clone())));
    scores.extend(found.into_iter().map(|score| Score {
        trace_id: Some(trace_id.clone()),
        span_id: span_id.clone(),
        time: score.time.or(span.end_time).or(span.start_time),
        received_at: span.received_at,
        ..score
    }));
}

/// An evaluator that runs after the fact has a trace of its own, and links to the span that it judged.
fn judged_span(item: &Item<'_>) -> Option<(Text, Option<Text>)> {
    match (item.label("openinference.span.kind").as_deref(), item.links.0.as_slice()) {
        (Some("EVALUATOR"), [link]) => Some((link.trace_id().ok()??, link.span_id().ok()?)),
        _ => None,
    }
}

/// `None` for a log record that is not an evaluation.
pub(super) fn from_log(record: &Item<'_>, receipt: Receipt<'_>) -> Result<Option<Score>, Refusal> {
    if &*record.name != RESULT_EVENT && record.label("event.name").as_deref() != Some(RESULT_EVENT) {
        return Ok(None);
    }
    let nameless = || Cause::BadValue.because("an evaluation has no gen_ai.evaluation.name; set it in the evaluator");
    let score = from_result(record).ok_or_else(nameless)?;
    let trace_id = record.trace_id()?;
    let is_of_a_session = trace_id.is_none() && score.response_id.is_none();
    let session = || record.label("session.id").or_else(|| record.label("gen_ai.conversation.id"));
    let session_id = if is_of_a_session { session() } else { None };
    if is_of_a_session && session_id.is_none() {
        return Err(Cause::BadId.because(
            "an evaluation has neither a trace id, gen_ai.response.id nor session.id, so it judges nothing; set one in the evaluator",
        ));
    }
    let time = record.start.time()?.or(record.end.time()?);
    Ok(Some(Score {
        trace_id,
        session_id,
        span_id: record.span_id()?,
        time,
        received_at: receipt.received_at,
        ..score
    }))
}

fn from_result(event: &Item<'_>) -> Option<Score> {
    let mut parts = Parts::default();
    for attribute in &event.attributes.0 {
        let part = match &*attribute.key {
            "gen_ai.evaluation.name" => "name",
            "gen_ai.evaluation.score.value" => "score",
            "gen_ai.evaluation.score.label" => "label",
            "gen_ai.evaluation.explanation" => "explanation",
            "gen_ai.response.id" => "response_id",
            "tracelake.judge" => "annotator_kind",
            "tracelake.method" => "method",
            "tracelake.sample" => "sample",
            "tracelake.share" => "share",
            "tracelake.model" => "model",
            "tracelake.rubric_version" => "rubric_version",
            other => other,
        };
        parts.insert(part, &attribute.value);
    }
    Some(Score { time: event.start.time().ok().flatten(), ..from_parts(parts)? })
}

/// Reads `[trace.]evaluations.N.evaluation.PART`, and the same for `annotations`.
fn from_indexed_attributes(item: &Item<'_>) -> impl Iterator<Item = Score> {
    let mut evaluations: BTreeMap<&str, Parts<'_>> = BTreeMap::new();
    for attribute in &item.attributes.0 {
        if is_indexed(&attribute.key)
            && let Some((evaluation, part)) = attribute.key.rsplit_once('.')
        {
            evaluations.entry(evaluation).or_default().insert(part, &attribute.value);
        }
    }
    evaluations.into_values().filter_map(from_parts).collect::<Vec<_>>().into_iter()
}

fn is_indexed(key: &str) -> bool {
    let key = key.strip_prefix("trace.").unwrap_or(key);
    key.starts_with("evaluations.") || key.starts_with("annotations.")
}

type Parts<'a> = BTreeMap<&'a str, &'a Value<'a>>;

fn from_parts(mut parts: Parts<'_>) -> Option<Score> {
    let value = parts.remove("score").and_then(|score| score.as_number().or(score.as_bool().map(f64::from)));
    let share = parts.remove("share").and_then(Value::as_number).filter(|share| is_share(*share));
    let mut take = |part| parts.remove(part)?.as_label().map(|text| Text::from(cut(&text)));
    let label = take("label");
    let mut score = Score {
        name: score_name(take("name")?),
        value: value.or_else(|| parse_bool(label.as_deref()?).map(f64::from)),
        label,
        judge: take("annotator_kind").map(|judge| parse_judge(&judge).map_or(judge, Text::from)),
        method: take("method"),
        comment: take("explanation"),
        response_id: take("response_id"),
        // A word that is not known at least says that the sample is something other than the default.
        sample: take("sample").map(|sample| parse_sample(&sample).unwrap_or(Sample::Chosen)),
        share,
        model: take("model"),
        rubric_version: take("rubric_version"),
        ..Score::default()
    };
    score.classify();
    let mut attributes = JsonObject::default();
    for (key, value) in parts {
        attributes.insert(key, value);
    }
    score.attributes = attributes.finish();
    Some(score)
}

/// A record that gives the same score when it is loaded.
pub(super) fn as_flat_record(score: &Score) -> String {
    let mut record = serde_json::json!(score);
    record["kind"] = "score".into();
    record["time"] = score.time.map(|time| time.to_string()).into();
    if let Some(members) = record.as_object_mut() {
        members.retain(|name, value| name != "received_at" && !value.is_null());
    }
    record.to_string()
}
