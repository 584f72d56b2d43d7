//! Compares the decoder's reading of protobuf log records with that of `prost`.

use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, LogsData, ResourceLogs, ScopeLogs};
use prost::Message;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tracelake_model::{Score, Text, Time};

use crate::checks::wire::Role::Part;
use crate::checks::wire::{KEY_VALUE, Shape};
use crate::checks::{Case, RECEIPT, Seen, reference};
use crate::requests::{id, pair, several, time};
use crate::{assert_met, for_each_seed, respell};

const EVALUATION: &str = "gen_ai.evaluation.result";
const NAME: &str = "gen_ai.evaluation.name";
const VALUE: &str = "gen_ai.evaluation.score.value";

static REQUEST: Shape = Shape(&[(1, Part(&RESOURCE_LOGS))]);
static RESOURCE_LOGS: Shape = Shape(&[(2, Part(&SCOPE_LOGS))]);
static SCOPE_LOGS: Shape = Shape(&[(2, Part(&RECORD))]);
static RECORD: Shape = Shape(&[(6, Part(&KEY_VALUE))]);

fn record(rng: &mut ChaCha8Rng) -> LogRecord {
    let mut attributes = vec![
        pair(NAME, Some(Value::StringValue(format!("n{}", rng.random::<u8>())))),
        pair(VALUE, Some(Value::DoubleValue(rng.random()))),
    ];
    attributes.retain(|_| rng.random_bool(0.8));
    LogRecord {
        time_unix_nano: time(rng),
        observed_time_unix_nano: time(rng),
        severity_number: rng.random_range(0..24),
        severity_text: "INFO".into(),
        body: Some(AnyValue { value: Some(Value::StringValue("a line".into())) }),
        attributes,
        dropped_attributes_count: rng.random_range(0..2),
        flags: rng.random_range(0..2),
        trace_id: id(16, rng),
        span_id: id(8, rng),
        event_name: if rng.random_bool(0.7) { EVALUATION.into() } else { String::new() },
    }
}

fn attribute<'a>(record: &'a LogRecord, key: &str) -> Option<&'a Value> {
    record.attributes.iter().rfind(|pair| pair.key == key)?.value.as_ref()?.value.as_ref()
}

fn hex_id(id: &[u8]) -> Option<Text> {
    id.iter().any(|byte| *byte != 0).then(|| hex::encode(id).into())
}

/// `None` if the evaluation must be refused.
fn score(record: &LogRecord) -> Option<Score> {
    let Some(Value::StringValue(name)) = attribute(record, NAME) else { return None };
    if record.trace_id.len() != 16 || ![0, 8].contains(&record.span_id.len()) {
        return None;
    }
    let nanos = [record.time_unix_nano, record.observed_time_unix_nano].into_iter().find(|nanos| *nanos != 0);
    let has_empty_key = record.attributes.iter().any(|pair| pair.key.is_empty());
    Some(Score {
        trace_id: Some(hex_id(&record.trace_id)?),
        span_id: hex_id(&record.span_id),
        name: name.into(),
        value: if let Some(Value::DoubleValue(value)) = attribute(record, VALUE) { Some(*value) } else { None },
        time: nanos.map(|nanos| Time((nanos / 1000) as i64)),
        attributes: has_empty_key.then(|| r#"{"":null}"#.into()),
        received_at: RECEIPT.received_at,
        sample: Some(tracelake_model::Sample::Random),
        ..Score::default()
    })
}

fn assert_agrees(bytes: &[u8], seen: &mut Seen) {
    let request = LogsData::decode(bytes).unwrap();
    let mut scores = Vec::new();
    let mut refusals = 0;
    let mut ignored_logs = 0;
    let scopes = request.resource_logs.iter().flat_map(|group| &group.scope_logs);
    for record in scopes.flat_map(|scoped| &scoped.log_records) {
        // With neither a time nor an attribute, it cannot be told from a broken span.
        let is_surely_a_log =
            record.time_unix_nano != 0 || record.observed_time_unix_nano != 0 || !record.attributes.is_empty();
        if is_surely_a_log && record.event_name != EVALUATION {
            ignored_logs += 1;
            seen.insert(Case::IgnoredLog);
        } else if let Some(score) = score(record) {
            scores.push(score);
            seen.insert(Case::Score);
        } else {
            refusals += 1;
            seen.insert(Case::Refusal);
        }
    }
    let decoded = reference::decode(bytes);
    assert_eq!(decoded.scores, scores, "the scores");
    assert_eq!((decoded.spans.len(), decoded.refusals.len(), decoded.ignored_logs), (0, refusals, ignored_logs));
}

#[test]
fn log_records_in_any_spelling_are_read_as_prost_reads_them() {
    let mut seen = Seen::new();
    for_each_seed(|rng| {
        let scope_logs = vec![ScopeLogs { log_records: several(1, rng, record), ..ScopeLogs::default() }];
        let request = LogsData { resource_logs: vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }] };
        let bytes = respell::validly(&request.encode_to_vec(), &REQUEST, rng);
        // The decoder means to refuse a request whose first key is padded.
        if bytes.starts_with(b"\n") {
            assert_agrees(&bytes, &mut seen);
        }
    });
    assert_met(&seen, &[Case::Score, Case::Refusal, Case::IgnoredLog]);
}
