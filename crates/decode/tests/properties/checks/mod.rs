//! What must hold for any bytes at all. The seeded tests and the fuzz targets share it.

mod columns;
mod json;
pub(crate) mod reference;
pub(crate) mod wire;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use tracelake_assemble::{Assembler, Rules, Ruling};
use tracelake_decode::{Cause, Decoded, Decoder, Mapping, Receipt, Settings};
use tracelake_model::{Lend, Row, Span, Time};

pub(crate) const RECEIPT: Receipt<'static> =
    Receipt { received_at: Time(1_793_610_000_000_000), position: Some("t/0/0"), sent_at: None };

pub(crate) static DECODERS: LazyLock<Vec<Decoder>> = LazyLock::new(|| {
    let map = [("input_tokens", "usage.in+usage.cached"), ("start_time", "date+clock"), ("model", "calls.0.model")];
    let mapped = Mapping { map: map.map(|(field, column)| (field.into(), column.into())).into(), ..Mapping::default() };
    // What the first one keeps is compared with its input, so only the second one masks.
    let mask = serde_json::from_str(r#"{"secrets": false}"#).unwrap();
    let without_text = Settings { keep_text: false, ..Settings::default() };
    [Decoder::new(&Settings { mask, ..Settings::default() }, &Mapping::default()), Decoder::new(&without_text, &mapped)]
        .into_iter()
        .flatten()
        .collect()
});

/// No shorter record can grow past the least allowance, or hold too many attributes.
const SURELY_WITHIN_LIMITS: usize = 4096;

/// What a check found. A run that never meets a case has shown nothing about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Case {
    Span,
    Score,
    IgnoredLog,
    Refusal,
    /// One record gave both a span and a refusal.
    PartlyRefused,
    /// A record or a row was shown to hold nothing.
    Empty,
    /// A long record passed a limit, so its contents were not counted.
    Unchecked,
    /// A span was compared with what `prost` reads from the very same bytes.
    Compared,
    /// Those bytes were not the ones that `prost` would write.
    ComparedNonCanonical,
    /// A span was compared although `prost` refuses the request around it.
    ComparedAfterRepair,
    RefusedByBoth,
    RefusedHeader,
    SpanWithoutText,
}

pub(crate) type Seen = BTreeSet<Case>;

fn note_output(decoded: &Decoded, seen: &mut Seen) {
    for (case, count) in [
        (Case::Span, decoded.spans.len()),
        (Case::Score, decoded.scores.len()),
        (Case::IgnoredLog, decoded.ignored_logs),
        (Case::Refusal, decoded.refusals.len()),
    ] {
        if count > 0 {
            seen.insert(case);
        }
    }
}

fn outputs(decoded: &Decoded) -> usize {
    decoded.spans.len() + decoded.scores.len() + decoded.refusals.len() + decoded.ignored_logs
}

fn is_refused_whole(decoded: &Decoded, bytes: &[u8]) -> bool {
    outputs(decoded) == 1 && decoded.refusals.iter().any(|refusal| refusal.raw.as_deref() == Some(bytes))
}

fn is_past_a_limit(decoded: &Decoded, bytes: &[u8]) -> bool {
    let is_too_large = decoded.refusals.iter().any(|refusal| refusal.cause == Cause::TooLarge);
    bytes.len() > SURELY_WITHIN_LIMITS && is_too_large
}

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
pub(crate) fn message(bytes: &[u8], seen: &mut Seen) {
    assert_eq!(DECODERS.len(), 2);
    assert_readers_agree(bytes);
    let with_text = decode(&DECODERS[0], bytes);
    let without_text = decode(&DECODERS[1], bytes);
    assert_sound(&with_text);
    assert_sound(&without_text);
    assert!(with_text.refusals.iter().all(|refusal| refusal.raw.is_some()), "a record was lost");
    assert!(without_text.refusals.iter().all(|refusal| refusal.raw.is_none()), "text was kept");

    note_output(&with_text, seen);
    if !with_text.spans.is_empty() && !with_text.refusals.is_empty() {
        seen.insert(Case::PartlyRefused);
    }
    if !without_text.spans.is_empty() {
        seen.insert(Case::SpanWithoutText);
    }
    if is_past_a_limit(&with_text, bytes) || is_past_a_limit(&without_text, bytes) {
        seen.insert(Case::Unchecked);
        return;
    }
    assert_accounted_for(bytes, &with_text, seen);
    assert_eq!(outputs(&without_text), outputs(&with_text), "the settings changed how many records there are");
}

/// Each span, log record and flat record in the bytes gave one output, or lies within a refusal.
fn assert_accounted_for(bytes: &[u8], decoded: &Decoded, seen: &mut Seen) {
    if is_refused_whole(decoded, bytes) {
        return;
    }
    let sent = match reference::count_items(bytes) {
        // An empty request whose length is the code of a bracket is taken for JSON.
        Some(items) if items > 0 || outputs(decoded) == 0 => items,
        _ => json::count_records(bytes, &decoded.refusals),
    };
    if sent == 0 {
        seen.insert(Case::Empty);
    }
    // A span's own evaluations are scores beyond the count of records.
    let extra_scores = if decoded.spans.iter().any(may_hold_scores) { decoded.scores.len() } else { 0 };
    let given = outputs(decoded);
    assert!((sent..=sent + extra_scores).contains(&given), "{sent} records gave {given} outputs");
}

fn may_hold_scores(span: &Span) -> bool {
    let mut columns = [&span.events, &span.attributes].into_iter().flatten();
    columns.any(|json| json.contains("evaluation") || json.contains("annotations."))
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

/// A record that may be a protobuf request, which must then be read as `prost` reads it.
pub(crate) fn protobuf(bytes: &[u8], seen: &mut Seen) {
    message(bytes, seen);
    reference::assert_agrees(bytes, seen);
}

/// A CSV or TSV file, of which each row gives exactly one record, unless it is blank or repeats the header.
pub(crate) fn delimited(bytes: &[u8], seen: &mut Seen) {
    for (decoder, keeps_text) in DECODERS.iter().zip([true, false]) {
        let Ok(header) = decoder.find_header(bytes) else {
            seen.insert(Case::RefusedHeader);
            continue;
        };
        let mut rows = header.reader(bytes).into_byte_records().flatten();
        let header_row = rows.nth(header.rows_before_data - 1).unwrap_or_default();
        let columns: Vec<_> = header_row.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
        let rows: Vec<_> = rows.collect();
        let mut decoded = Decoded::default();
        for row in &rows {
            let before = outputs(&decoded);
            decoder.delimited(&header, row, true, RECEIPT, &mut decoded);
            let holds_nothing = is_blank_or_header(row.iter(), &columns);
            assert_eq!(outputs(&decoded) - before, usize::from(!holds_nothing), "the outputs of the row {row:?}");
            if holds_nothing {
                seen.insert(Case::Empty);
            }
        }
        assert!(decoded.spans.len() + decoded.scores.len() + decoded.refusals.len() <= rows.len());
        assert!(decoded.refusals.iter().all(|refusal| refusal.raw.is_some() == keeps_text), "a row was lost or kept");
        assert_sound(&decoded);
        note_output(&decoded, seen);
        if !keeps_text && !decoded.spans.is_empty() {
            seen.insert(Case::SpanWithoutText);
        }
    }
}

fn is_blank_or_header<'a>(row: impl Iterator<Item = &'a [u8]>, columns: &[String]) -> bool {
    let Ok(cells) = row.map(std::str::from_utf8).collect::<Result<Vec<_>, _>>() else { return false };
    let is_header = cells.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim()).eq(columns);
    is_header || cells.iter().all(|cell| cell.trim().is_empty())
}
