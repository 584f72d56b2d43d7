//! OTLP requests, in protobuf and JSON.
//!
//! A bad span costs only itself: it is refused as a request of one span, which can be replayed by itself.

mod evaluation;
mod json;
mod protobuf;
mod quick_json;
mod sampling;
mod span;
pub(crate) mod value;
pub(crate) mod wire;

pub(crate) use json::{is_request_key, opens_as_json_request};
pub(crate) use protobuf::is_protobuf_request;
use tracelake_model::Row;

use self::span::{SharedResource, SharedScope};
use self::wire::Item;
use crate::export::{ExportedSpan, agent_logs};
use crate::limits::{attempt, charge, require};
use crate::scale::bring_into_range;
use crate::{Decoded, Decoder, Receipt, Refusal};

/// A request is read whole, and split only if some part of it is bad.
pub(crate) fn decode_json(decoder: &Decoder, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
    let read = |bytes: &[u8], out: &mut Decoded| {
        all_or_nothing(out, |out| convert(decoder, &json::parse(bytes)?, receipt, out))
    };
    let Err(refusal) = read(bytes, out) else { return };
    let mut was_split = false;
    json::split(bytes, &mut |single| {
        was_split = true;
        if let Err(refusal) = read(single, out) {
            decoder.refuse(refusal, single, out);
        }
        charge(single.len())
    });
    if !was_split {
        decoder.refuse(refusal, bytes, out);
    }
}

pub(crate) fn decode_protobuf(decoder: &Decoder, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
    if let Err(refusal) = all_or_nothing(out, |out| protobuf::decode(decoder, bytes, receipt, out)) {
        decoder.refuse(refusal, bytes, out);
    }
}

pub(crate) fn all_or_nothing(
    out: &mut Decoded,
    read: impl FnOnce(&mut Decoded) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let before = out.extent();
    attempt(|| read(out)).inspect_err(|_| out.cut_back(before))
}

fn convert(
    decoder: &Decoder,
    request: &wire::Request<'_>,
    receipt: Receipt<'_>,
    out: &mut Decoded,
) -> Result<(), Refusal> {
    for group in &request.resource_spans.0 {
        let resource =
            SharedResource::new(decoder, group.resource.as_ref().map_or(&[], |resource| &resource.attributes.0))?;
        for scoped in &group.scopes.0 {
            let mut scope = SharedScope::new(scoped);
            scoped
                .items
                .0
                .iter()
                .try_for_each(|item| require(add_span(decoder, &resource, &mut scope, item, receipt, out)?))?;
        }
    }
    let mut records =
        request.resource_logs.0.iter().flat_map(|group| &group.scopes.0).flat_map(|scoped| &scoped.items.0);
    records.try_for_each(|record| require(add_log(decoder, record, receipt, out)?))
}

/// Gives the bytes that it added, or the like in work.
fn add_span(
    decoder: &Decoder,
    resource: &SharedResource<'_>,
    scope: &mut SharedScope<'_>,
    item: &Item<'_>,
    receipt: Receipt<'_>,
    out: &mut Decoded,
) -> Result<usize, Refusal> {
    item.check_limits()?;
    let span = span::convert(decoder, resource, scope, item, receipt, &mut out.spans)?;
    let scores = out.scores.len();
    evaluation::from_span(item, span, &mut out.scores);
    let bytes = span.memory() + resource.attributes.len() + out.scores[scores..].iter().map(Row::memory).sum::<usize>();
    for mut score in out.scores.split_off(scores) {
        match bring_into_range(&mut score, decoder.scale) {
            Ok(()) => out.scores.push(score),
            // The span is sound and stays, so the score is refused by itself.
            Err(refusal) => decoder.refuse(refusal, evaluation::as_flat_record(&score).as_bytes(), out),
        }
    }
    Ok(bytes)
}

pub(crate) fn add_exported(
    decoder: &Decoder,
    span: &ExportedSpan,
    receipt: Receipt<'_>,
    out: &mut Decoded,
) -> Result<usize, Refusal> {
    let attributes = span.resource.as_otlp();
    let scope = wire::Described { name: wire::Str((&span.scope).into()), ..wire::Described::default() };
    let scoped = wire::Scoped { scope: Some(scope), ..wire::Scoped::default() };
    let resource = SharedResource::new(decoder, &attributes)?;
    add_span(decoder, &resource, &mut SharedScope::new(&scoped), &span.as_otlp(), receipt, out)
}

fn add_log(decoder: &Decoder, record: &Item<'_>, receipt: Receipt<'_>, out: &mut Decoded) -> Result<usize, Refusal> {
    record.check_limits()?;
    if let Some(span) = agent_logs::span_of(record)? {
        return add_exported(decoder, &span, receipt, out);
    }
    let mut score = evaluation::from_log(record, receipt)?;
    if let Some(score) = &mut score {
        bring_into_range(score, decoder.scale)?;
    }
    let bytes = score.as_ref().map_or(0, Row::memory);
    out.ignored_logs += usize::from(score.is_none());
    out.scores.extend(score);
    Ok(bytes)
}
