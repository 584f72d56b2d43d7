//! A file's or a topic's decoder, with what a reject must remember to be read again the same way.

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use tracelake_decode::{Decoded, Decoder, Header, Mapping, Receipt, Settings};
use tracelake_model::{Reject, Row, Score, Text, Time};

use crate::error::Result;

/// The `read_with` column of `rejects`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReadWith {
    pub(crate) mapping: Mapping,
    pub(crate) header: Option<Header>,
    /// For a Kafka record: what its missing ids derive from.
    pub(crate) position: Option<String>,
    pub(crate) sent_at: Option<Time>,
    /// For a row of a file: the series that its missing ids derive from.
    pub(crate) series: u32,
}

pub(crate) struct Source {
    pub(crate) decoder: Decoder,
    pub(crate) read_with: ReadWith,
}

impl Source {
    pub(crate) fn new(settings: &Settings, mapping: &Mapping) -> Result<Self> {
        let read_with = ReadWith { mapping: mapping.clone(), ..ReadWith::default() };
        Ok(Self { decoder: Decoder::new(settings, mapping)?, read_with })
    }

    /// Turns the refusals in `decoded` into rejects from the place that `origin` describes.
    pub(crate) fn take_rejects(
        &self,
        decoded: &mut Decoded,
        receipt: Receipt<'_>,
        origin: impl Fn() -> Reject,
    ) -> Vec<Reject> {
        let reject = |refusal: tracelake_decode::Refusal| {
            let read_with = ReadWith {
                position: receipt.position.map(Into::into),
                sent_at: receipt.sent_at,
                ..self.read_with.clone()
            };
            Reject {
                raw: refusal.raw,
                reason: refusal.reason.into(),
                cause: refusal.cause.as_str().into(),
                read_with: serde_json::to_string(&read_with).ok().map(Text::from),
                received_at: receipt.received_at,
                ..origin()
            }
        };
        decoded.refusals.drain(..).map(reject).collect()
    }
}

pub(crate) fn memory_of<'a>(
    spans: &[RecordBatch],
    scores: impl Iterator<Item = &'a Score>,
    rejects: impl Iterator<Item = &'a Reject>,
) -> usize {
    spans
        .iter()
        .map(RecordBatch::get_array_memory_size)
        .chain(scores.map(Row::memory))
        .chain(rejects.map(Row::memory))
        .sum()
}

pub(crate) fn worker_count() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from).min(16)
}
