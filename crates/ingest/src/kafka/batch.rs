//! Decodes a batch of Kafka records and commits it.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use tracelake_decode::{Decoded, Receipt};
use tracelake_lake::{Commit, Positioned, SourceRange, StreamBatch};
use tracelake_model::{Reject, Row, Span, Time};

use super::TopicReader;
use super::client::PartitionId;
use crate::Summary;
use crate::error::Result;
use crate::source::worker_count;

const BYTES_PER_TASK: usize = 1 << 20;
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(10);

pub(super) struct Record {
    pub(super) offset: i64,
    pub(super) sent_at: Option<Time>,
    pub(super) content: Content,
}

pub(super) enum Content {
    Bytes(Vec<u8>),
    /// Stands for records that Kafka deleted before they were read.
    Lost(Range<i64>),
}

impl Record {
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + if let Content::Bytes(bytes) = &self.content { bytes.len() } else { 0 }
    }
}

/// One partition's part of a batch.
pub(super) struct Slice {
    pub(super) id: PartitionId,
    pub(super) range: SourceRange,
    pub(super) records: Vec<Record>,
}

pub(super) struct Outcome {
    pub(super) commit: Commit,
    pub(super) summary: Summary,
    /// For each partition: the next offset, and the time that its records had reached.
    pub(super) reached: Vec<(PartitionId, i64, Option<Time>)>,
}

/// Tries `attempts` times while the store fails.
pub(super) async fn store(reader: TopicReader, slices: Vec<Slice>, attempts: u32) -> Result<Outcome> {
    let mut batch =
        StreamBatch { ranges: slices.iter().map(|slice| slice.range.clone()).collect(), ..StreamBatch::default() };
    let mut reached: Vec<_> = slices.iter().map(|slice| (slice.id.clone(), slice.range.next, None)).collect();
    let decode_apart = |(index, slice): (usize, Slice)| {
        let reader = reader.clone();
        tokio::task::spawn_blocking(move || (index, decode(&reader, index, &slice)))
    };
    let pieces: Vec<_> = slices
        .into_iter()
        .enumerate()
        .flat_map(|(index, slice)| cut(slice).into_iter().map(move |piece| (index, piece)))
        .collect();
    let (mut summary, mut pieces) =
        (Summary::default(), futures::stream::iter(pieces).map(decode_apart).buffered(worker_count()));
    while let Some((index, (piece, piece_summary, time))) = pieces.try_next().await? {
        batch.spans.extend(piece.spans);
        batch.scores.extend(piece.scores);
        batch.rejects.extend(piece.rejects);
        summary.add(piece_summary);
        reached[index].2 = time.or(reached[index].2);
    }

    let (mut attempt, started) = (1, Instant::now());
    loop {
        match reader.lake.commit_stream(&batch).await {
            Err(error) if attempt < attempts => {
                tracing::error!(%error, "cannot store records; they wait in Kafka meanwhile");
                reader.health.lock().problem = Some(error.to_string());
                tokio::time::sleep(Duration::from_millis(100 << attempt.min(10)).min(LONGEST_RETRY_DELAY)).await;
                attempt += 1;
            }
            commit => {
                if matches!(commit, Ok(Commit::Stored)) {
                    reader.meters.count(&summary, started.elapsed());
                }
                return Ok(Outcome { commit: commit?, summary, reached });
            }
        }
    }
}

fn cut(slice: Slice) -> Vec<Slice> {
    let (mut pieces, mut bytes) = (Vec::<Slice>::new(), BYTES_PER_TASK);
    for record in slice.records {
        if bytes >= BYTES_PER_TASK {
            pieces.push(Slice { id: slice.id.clone(), range: slice.range.clone(), records: Vec::new() });
            bytes = 0;
        }
        bytes += record.size();
        pieces.last_mut().into_iter().zip([record]).for_each(|(piece, record)| piece.records.push(record));
    }
    pieces
}

fn decode(reader: &TopicReader, range: usize, slice: &Slice) -> (StreamBatch, Summary, Option<Time>) {
    let ((topic, partition), received_at) = (&slice.id, reader.lake.now());
    let (mut decoded, mut batch) = (Decoded::default(), StreamBatch::default());
    for (record, source) in slice.records.iter().zip(reader.sources.get(topic).into_iter().cycle()) {
        let offset = record.offset;
        let origin = || Reject {
            topic: Some(topic.into()),
            partition: Some((*partition).into()),
            offset: Some(offset),
            received_at,
            ..Reject::default()
        };
        let rejects = match &record.content {
            Content::Bytes(bytes) => {
                let position = format!("{}/{offset}", slice.range.source);
                let receipt = Receipt { received_at, position: Some(&position), sent_at: record.sent_at };
                source.decoder.message(bytes, receipt, &mut decoded);
                source.take_rejects(&mut decoded, receipt, origin)
            }
            Content::Lost(lost) => {
                let reason = format!(
                    "Kafka deleted offsets {} to {} before they were stored, so those records are lost; keep the topic's records for longer than tracelake can be down",
                    lost.start,
                    lost.end - 1
                );
                vec![Reject { reason: reason.into(), cause: "expired".into(), ..origin() }]
            }
        };
        batch.rejects.extend(rejects.into_iter().map(|row| Positioned { range, offset, row }));
        batch.scores.extend(decoded.scores.drain(..).map(|row| Positioned { range, offset, row }));
    }
    let summary = Summary {
        scores: batch.scores.len() as u64,
        ..Summary::of(&decoded, batch.rejects.iter().map(|reject| &reject.row))
    };
    // Old traces may be sent today, and a producer's clock may run ahead, so the earlier of the two times counts.
    let newest_span =
        decoded.spans.iter().filter(|span| !span.is_from_the_future()).filter_map(|span| span.end_time).max();
    let time = newest_span.into_iter().chain(slice.records.last().and_then(|record| record.sent_at)).min();
    batch.spans.push(Span::to_batch(&decoded.spans));
    (batch, summary, time)
}
