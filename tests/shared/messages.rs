//! Stands in for a Kafka consumer, in the tests that drive a lake without the binary.

use std::time::Duration;

use tracelake_decode::{Decoded, Decoder, Mapping, Receipt, Settings};
use tracelake_model::{Reject, Row, Span, Time};
use tracelake_store::{Positioned, SourceRange, StreamBatch};

pub(crate) const START: Time = Time(1_793_610_000_000_000);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// The messages from `offset` on, as a consumer would commit them.
pub(crate) fn batch(messages: &[Vec<u8>], stored: Option<i64>, count: usize) -> StreamBatch {
    let (decoder, offset) = (Decoder::new(&Settings::default(), &Mapping::default()).unwrap(), stored.unwrap_or(0));
    let mut batch = StreamBatch::default();
    let taken = messages.iter().skip(offset as usize).take(count);
    batch.ranges.push(SourceRange { source: "t/0".into(), stored, next: offset + taken.len() as i64 });
    for (offset, message) in (offset..).zip(taken) {
        let mut decoded = Decoded::default();
        decoder.message(message, Receipt { received_at: START.plus(48 * HOUR), ..Receipt::default() }, &mut decoded);
        batch.spans.push(Span::to_batch(&decoded.spans));
        batch.scores.extend(decoded.scores.into_iter().map(|row| Positioned { range: 0, offset, row }));
        batch.rejects.extend(decoded.refusals.iter().map(|_| Positioned { range: 0, offset, row: Reject::default() }));
    }
    batch
}
