//! OTLP requests, in protobuf and JSON.
//!
//! A request is read whole. If any part of it is bad, it is split into requests of one span each, so that only the
//! bad spans are refused and each refusal can be replayed by itself.

mod evaluation;
mod json;
mod protobuf;
mod span;
pub(crate) mod value;
pub(crate) mod wire;

pub(crate) use json::{is_request_key, opens_as_json_request};
pub(crate) use protobuf::is_protobuf_request;

use crate::{Decoded, Decoder, Receipt, Refusal};

pub(crate) fn decode_json(decoder: &Decoder, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
    let read = |bytes: &[u8], out: &mut Decoded| convert(decoder, &json::parse(bytes)?, receipt, out);
    decode_isolating_faults(decoder, bytes, out, read, json::split);
}

pub(crate) fn decode_protobuf(decoder: &Decoder, bytes: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
    let read =
        |bytes: &[u8], out: &mut Decoded| convert(decoder, &protobuf::Message::parse(bytes)?.view(), receipt, out);
    decode_isolating_faults(decoder, bytes, out, read, protobuf::split);
}

fn decode_isolating_faults(
    decoder: &Decoder,
    bytes: &[u8],
    out: &mut Decoded,
    read: impl Fn(&[u8], &mut Decoded) -> Result<(), Refusal>,
    split: impl Fn(&[u8], &mut dyn FnMut(&[u8])),
) {
    let all_or_nothing = |bytes: &[u8], out: &mut Decoded| {
        let before = (out.spans.len(), out.scores.len(), out.ignored_logs);
        read(bytes, out).inspect_err(|_| {
            out.spans.truncate(before.0);
            out.scores.truncate(before.1);
            out.ignored_logs = before.2;
        })
    };
    let Err(refusal) = all_or_nothing(bytes, out) else { return };
    let mut was_split = false;
    split(bytes, &mut |single| {
        was_split = true;
        if let Err(refusal) = all_or_nothing(single, out) {
            decoder.refuse(refusal, single, out);
        }
    });
    if !was_split {
        decoder.refuse(refusal, bytes, out);
    }
}

fn convert(
    decoder: &Decoder,
    request: &wire::Request<'_>,
    receipt: Receipt<'_>,
    out: &mut Decoded,
) -> Result<(), Refusal> {
    for group in &request.resource_spans.0 {
        let resource = span::SharedResource::new(decoder, group);
        for scoped in &group.scopes.0 {
            for item in &scoped.items.0 {
                let span = span::convert(decoder, &resource, scoped, item, receipt)?;
                evaluation::from_span(item, &span, &mut out.scores);
                out.spans.push(span);
            }
        }
    }
    for record in request.resource_logs.0.iter().flat_map(|group| &group.scopes.0).flat_map(|scoped| &scoped.items.0) {
        match evaluation::from_log(record, receipt)? {
            Some(score) => out.scores.push(score),
            None => out.ignored_logs += 1,
        }
    }
    Ok(())
}
