//! What must hold for any bytes at all. The seeded tests and the fuzz targets share it.

use std::sync::LazyLock;

use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use tracelake_assemble::{Assembler, Rules, Ruling};
use tracelake_decode::{Cause, Decoded, Decoder, Mapping, Receipt, Settings};
use tracelake_model::{Lend, Row, Span, Time};

const RECEIPT: Receipt<'static> =
    Receipt { received_at: Time(1_793_610_000_000_000), position: Some("t/0/0"), sent_at: None };

static DECODERS: LazyLock<Vec<Decoder>> = LazyLock::new(|| {
    let map = [("input_tokens", "usage.in+usage.cached"), ("start_time", "date+clock"), ("model", "calls.0.model")];
    let mapped = Mapping { map: map.map(|(field, column)| (field.into(), column.into())).into(), ..Mapping::default() };
    let without_text = Settings { keep_text: false, ..Settings::default() };
    [Decoder::new(&Settings::default(), &Mapping::default()), Decoder::new(&without_text, &mapped)]
        .into_iter()
        .flatten()
        .collect()
});

fn decode(decoder: &Decoder, bytes: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    decoder.message(bytes, RECEIPT, &mut decoded);
    decoded
}

/// Whatever comes out can be stored, queried and assembled.
fn assert_sound(decoded: &Decoded) {
    for span in &decoded.spans {
        assert!(!span.trace_id.is_empty() && !span.span_id.is_empty(), "{span:?}");
        let counts = [
            span.input_tokens,
            span.cache_read_tokens,
            span.cache_write_tokens,
            span.output_tokens,
            span.reasoning_tokens,
        ];
        assert!(counts.into_iter().flatten().all(|count| count >= 0), "{span:?}");
        assert!(span.reported_cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{span:?}");
        for json in [&span.attributes, &span.content, &span.resource, &span.otlp, &span.events, &span.links]
            .into_iter()
            .flatten()
        {
            assert!(serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok(), "{json}");
        }
    }
    assert!(decoded.scores.iter().all(|score| score.value.is_none_or(f64::is_finite)));
    assert!(decoded.refusals.iter().all(|refusal| !refusal.reason.is_empty()));
    assert_eq!(Span::from_batch(&Span::to_batch(&decoded.spans)).ok().as_ref(), Some(&decoded.spans));
    if let Some(task) = Assembler::new(Rules::default()).assemble(
        decoded.spans.iter().map(Span::lend).collect(),
        Ruling::deciding(&decoded.scores),
        Time(i64::MAX),
        |_| {},
    ) {
        assert!(task.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{task:?}");
    }
}

/// A record of any encoding.
pub(crate) fn message(bytes: &[u8]) {
    assert_eq!(DECODERS.len(), 2);
    assert_readers_agree(bytes);
    DECODERS.iter().for_each(|decoder| assert_sound(&decode(decoder, bytes)));
    assert!(decode(&DECODERS[0], bytes).refusals.iter().all(|refusal| refusal.raw.is_some()), "a record was lost");
    assert!(decode(&DECODERS[1], bytes).refusals.iter().all(|refusal| refusal.raw.is_none()), "text was kept");
}

/// The quick readers decline a key with an escape in it, so the same record with one goes to the general readers.
/// Tempo's `batches` is recognised only as it is spelt.
fn assert_readers_agree(bytes: &[u8]) {
    let [b'{', b'"', letter @ b'c'..=b'z', rest @ ..] = bytes else { return };
    let escaped = [format!("{{\"\\u{letter:04x}").as_bytes(), rest].concat();
    let [quick, general] = [bytes, &escaped].map(|bytes| {
        let mut decoded = Decoded::default();
        if rest.starts_with(b"esourceSpans\"") || rest.starts_with(b"esourceLogs\"") {
            DECODERS[0].otlp_json(bytes, RECEIPT, &mut decoded);
        } else {
            DECODERS[0].json(bytes, RECEIPT, &mut decoded);
        }
        (decoded.spans, decoded.scores, decoded.refusals.len())
    });
    assert_eq!(quick, general);
}

/// Of a request that `prost` can read, every span is either stored as `prost` reads it, or refused by itself.
pub(crate) fn protobuf(bytes: &[u8]) {
    message(bytes);
    let Some(request) = TracesData::decode(bytes).ok().filter(|request| !request.resource_spans.is_empty()) else {
        return;
    };
    let mut decoded = Decoded::default();
    DECODERS[0].protobuf(&request.encode_to_vec(), RECEIPT, &mut decoded);
    if decoded.refusals.iter().any(|refusal| refusal.cause == Cause::TooLarge) {
        return;
    }
    let sent = request.resource_spans.iter().flat_map(|group| &group.scope_spans).flat_map(|scoped| &scoped.spans);
    let is_id = |id: &[u8], length| id.len() == length && id.iter().any(|byte| *byte != 0);
    let (sound, unsound): (Vec<_>, Vec<_>) = sent.partition(|span| {
        is_id(&span.trace_id, 16) && is_id(&span.span_id, 8) && [0, 8].contains(&span.parent_span_id.len())
    });
    assert_eq!((decoded.spans.len(), decoded.refusals.len()), (sound.len(), unsound.len()));
    for (stored, sent) in decoded.spans.iter().zip(sound) {
        assert_eq!(
            [stored.trace_id.as_str(), &stored.span_id],
            [hex::encode(&sent.trace_id), hex::encode(&sent.span_id)]
        );
        assert_eq!(stored.end_time.map_or(0, |time| time.0.unsigned_abs()), sent.end_time_unix_nano / 1000);
    }
    for (refusal, sent) in decoded.refusals.iter().zip(unsound) {
        let replay = TracesData::decode(refusal.raw.as_deref().unwrap_or_default()).unwrap_or_default();
        let spans = replay.resource_spans.iter().flat_map(|group| &group.scope_spans).flat_map(|scoped| &scoped.spans);
        assert_eq!(spans.map(Message::encode_to_vec).collect::<Vec<_>>(), [sent.encode_to_vec()]);
    }
}

/// A CSV or TSV file, of which no row gives more than one record.
pub(crate) fn delimited(bytes: &[u8]) {
    for decoder in DECODERS.iter() {
        let (Ok(header), mut decoded) = (decoder.find_header(bytes), Decoded::default()) else { continue };
        let rows: Vec<_> = header.reader(bytes).into_byte_records().skip(header.rows_before_data).flatten().collect();
        rows.iter().for_each(|row| decoder.delimited(&header, row, true, RECEIPT, &mut decoded));
        assert!(decoded.spans.len() + decoded.scores.len() + decoded.refusals.len() <= rows.len());
        assert_sound(&decoded);
    }
}
