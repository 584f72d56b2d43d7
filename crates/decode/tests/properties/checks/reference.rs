//! Compares the decoder's reading of protobuf with that of `prost`, on the same bytes.

use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use tracelake_decode::{Decoded, Refusal};

use super::columns::Sent;
use super::wire::{REQUEST, Repair, may_be_a_log_record};
use super::{Case, DECODERS, RECEIPT, Seen, is_past_a_limit, is_refused_whole, may_hold_scores};

/// What the decoder should find in some bytes.
struct Reading {
    request: TracesData,
    /// Whether one of the differences in `wire` applied, so that `prost` could not be given the bytes themselves.
    was_repaired: bool,
}

impl Reading {
    /// `None` if the request must be refused whole.
    fn of(bytes: &[u8]) -> Option<Self> {
        if !bytes.starts_with(b"\n") {
            return None;
        }
        let mut repair = Repair::default();
        let repaired = repair.message(bytes, &REQUEST, 0);
        if !repair.is_stricter_than_prost
            && let Ok(request) = TracesData::decode(bytes)
        {
            return Some(Self { request, was_repaired: false });
        }
        Some(Self { request: TracesData::decode(repaired?.as_slice()).ok()?, was_repaired: true })
    }

    fn spans(&self) -> Vec<Sent<'_>> {
        let mut spans = Vec::new();
        for group in &self.request.resource_spans {
            for scoped in &group.scope_spans {
                spans.extend(scoped.spans.iter().map(|span| Sent { group, scoped, span }));
            }
        }
        spans
    }
}

/// The spans and log records in a protobuf request, or `None` if the bytes are not one.
pub(super) fn count_items(bytes: &[u8]) -> Option<usize> {
    Some(Reading::of(bytes)?.spans().len())
}

pub(crate) fn decode(bytes: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    DECODERS[0].protobuf(bytes, RECEIPT, &mut decoded);
    decoded
}

/// A request is refused whole only if `prost` cannot read it. Otherwise each of its spans is either stored as `prost`
/// reads it, or refused by itself.
pub(crate) fn assert_agrees(bytes: &[u8], seen: &mut Seen) {
    let decoded = decode(bytes);
    if is_past_a_limit(&decoded, bytes) {
        seen.insert(Case::Unchecked);
        return;
    }
    let Some(reading) = Reading::of(bytes) else {
        assert!(is_refused_whole(&decoded, bytes), "a request that cannot be read was not refused whole");
        if TracesData::decode(bytes).is_err() {
            seen.insert(Case::RefusedByBoth);
        }
        return;
    };
    assert_read_as(&reading, &decoded);

    let canonical = reading.request.encode_to_vec();
    if !decoded.spans.is_empty() {
        seen.insert(if reading.was_repaired { Case::ComparedAfterRepair } else { Case::Compared });
    }
    if !reading.was_repaired && canonical != bytes {
        let again = decode(&canonical);
        assert_eq!(again.spans, decoded.spans, "the encoding changed the spans");
        assert_eq!(again.scores, decoded.scores, "the encoding changed the scores");
        assert_refused_alike(&reading, &again.refusals);
        if !decoded.spans.is_empty() {
            seen.insert(Case::ComparedNonCanonical);
        }
    }
}

fn assert_read_as(reading: &Reading, decoded: &Decoded) {
    let (sound, unsound): (Vec<_>, Vec<_>) = reading.spans().into_iter().partition(Sent::has_sound_ids);
    assert_eq!(decoded.spans.len(), sound.len(), "the count of stored spans");
    for (stored, sent) in decoded.spans.iter().zip(sound) {
        sent.assert_stored_as(stored);
    }
    let possible_logs = unsound.iter().filter(|sent| may_be_a_log_record(sent.span)).count();
    if possible_logs == 0 {
        assert_eq!(decoded.ignored_logs, 0, "a span was taken for a log record");
        assert!(decoded.scores.is_empty() || decoded.spans.iter().any(may_hold_scores), "a score came from nowhere");
        assert_refused_alike(reading, &decoded.refusals);
    } else {
        let unrefused = decoded.ignored_logs + decoded.scores.len();
        let least = unsound.len() - possible_logs.min(unrefused);
        assert!((least..=unsound.len()).contains(&decoded.refusals.len()), "the count of refused items");
    }
}

/// Each unsound span was refused as a request of its own, which holds all that the span would be stored with.
fn assert_refused_alike(reading: &Reading, refusals: &[Refusal]) {
    let unsound: Vec<_> = reading.spans().into_iter().filter(|sent| !sent.has_sound_ids()).collect();
    assert_eq!(refusals.len(), unsound.len(), "the count of refused spans");
    for (refusal, sent) in refusals.iter().zip(unsound) {
        let Some(replay) = Reading::of(refusal.raw.as_deref().unwrap_or_default()) else {
            panic!("a refused span cannot be replayed: {refusal:?}");
        };
        let replayed = replay.spans();
        assert_eq!(replayed.iter().map(Sent::columns).collect::<Vec<_>>(), [sent.columns()], "the replayed span");
        // A repair drops the fields that no column carries.
        if !reading.was_repaired {
            assert!(!replay.was_repaired, "prost cannot read the replayed span");
            assert_eq!(replayed[0].span.encode_to_vec(), sent.span.encode_to_vec(), "the replayed span's bytes");
        }
    }
}
