//! Decodes a batch of Kafka records and commits it.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;
use tracelake_decode::{Decoded, Receipt};
use tracelake_model::{Reject, Row, Time};
use tracelake_store::{Commit, Positioned, SourceRange, StreamBatch};

use super::TopicReader;
use super::client::PartitionId;
use super::held::Held;
use super::session::Extent;
use crate::error::Result;
use crate::registry::{SchemaId, Schemas};
use crate::source::{memory_of, worker_count};
use crate::spans::Spans;
use crate::{Summary, prompts};

const BYTES_PER_TASK: usize = 1 << 20;
const USUAL_SPANS_IN_A_TASK: usize = 2560;
/// Several times what a batch of real records becomes.
const MOST_DECODED_BYTES: usize = 192 << 20;
const RETRIES_OF_A_LOAD: usize = 3;
pub(super) const RETRY_DELAYS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(Duration::from_secs(10));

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
        size_of::<Self>() + self.bytes().map_or(0, <[u8]>::len)
    }

    fn bytes(&self) -> Option<&[u8]> {
        if let Content::Bytes(bytes) = &self.content { Some(bytes) } else { None }
    }
}

/// One partition's part of a batch.
pub(super) struct Slice {
    pub(super) id: PartitionId,
    pub(super) range: SourceRange,
    /// Everything that was sent to the partition before this time had been read.
    pub(super) progress: Option<Time>,
    pub(super) records: Vec<Record>,
}

impl Slice {
    pub(super) fn schema_ids(&self) -> BTreeSet<SchemaId> {
        SchemaId::named_by(self.records.iter().filter_map(Record::bytes))
    }
}

pub(super) struct Outcome {
    pub(super) commit: Commit,
    pub(super) summary: Summary,
    /// For each partition: the next offset, and the time that its records had reached.
    pub(super) reached: Vec<(PartitionId, i64, Option<Time>)>,
    /// False if the later records were left out for want of memory, and must be read again.
    pub(super) is_whole: bool,
    /// The partitions that were left out for want of a schema.
    pub(super) held: Vec<(PartitionId, Held)>,
}

#[derive(Default)]
struct Prepared {
    batch: StreamBatch,
    summary: Summary,
    reached: Vec<(PartitionId, i64, Option<Time>)>,
    is_whole: bool,
}

/// Some records of one slice, decoded.
struct Piece {
    rows: StreamBatch,
    summary: Summary,
    time: Option<Time>,
    /// The offset after its last record.
    next: i64,
    is_whole: bool,
}

/// While the store fails, a server tries again for ever and a load a few times.
pub(super) async fn store(reader: TopicReader, slices: Vec<Slice>, extent: Extent) -> Result<Outcome> {
    let delays = RETRY_DELAYS.with_max_times(if extent == Extent::Endless { usize::MAX } else { RETRIES_OF_A_LOAD });
    let report = |error: &dyn Display| {
        tracing::error!(%error, "cannot store records; they wait in Kafka meanwhile");
        reader.health.lock().problem = Some(error.to_string());
    };
    let registry = reader.settings.registry.as_ref();
    if extent == Extent::ToPresentEnd {
        // A load holds no partition back, so it waits here until the registry has given, and remembers, them all.
        let ids = slices.iter().flat_map(Slice::schema_ids).collect();
        let fetch = async || Schemas::default().add(&ids, registry).await;
        fetch.retry(delays).notify(|error, _| report(error)).await?;
    }
    let mut schemas = Schemas::default();
    let mut readable = Vec::new();
    let mut held = Vec::new();
    for slice in slices {
        match schemas.add(&slice.schema_ids(), registry).await {
            Ok(()) => readable.push(slice),
            Err(error) => held.push((slice.id.clone(), Held::new(&slice, registry.cloned(), &error))),
        }
    }
    let Prepared { mut batch, summary, reached, is_whole } = prepare(&reader, &Arc::new(schemas), readable).await?;
    for spans in &mut batch.spans {
        let place = || prompts::place(&reader.lake, spans.clone());
        *spans = place.retry(delays).notify(|error, _| report(error)).await?;
    }
    let started = Instant::now();
    let commit = || batch.commit(&reader.lake);
    let commit = commit.retry(delays).notify(|error, _| report(error)).await?;
    if commit.has_landed() {
        reader.meters.count(&summary, started.elapsed());
    }
    Ok(Outcome { commit, summary, reached, is_whole, held })
}

async fn prepare(reader: &TopicReader, schemas: &Arc<Schemas>, mut slices: Vec<Slice>) -> Result<Prepared> {
    // If the batch is cut short, the partitions that are furthest behind get their turn.
    slices.sort_by_key(|slice| slice.records.first().and_then(|record| record.sent_at));
    let places: Vec<_> = slices.iter().map(|slice| (slice.id.clone(), slice.range.clone())).collect();
    let mut pieces = Vec::new();
    for (index, slice) in slices.into_iter().enumerate() {
        pieces.extend(cut(slice).into_iter().map(|piece| (index, Arc::new(piece))));
    }
    // Both are keyed by the topics' names.
    let topics: Vec<_> = reader.habits.values().zip(reader.sources.values()).collect();
    loop {
        for (habits, source) in &topics {
            habits.share_with(&reader.lake).await?;
            habits.teach(&source.decoder);
        }
        let prepared = decode_all(reader, schemas, &places, pieces.clone()).await?;
        let mut has_misread = false;
        for (habits, source) in &topics {
            has_misread |= habits.learn_from(&source.decoder);
            habits.share_with(&reader.lake).await?;
        }
        if !has_misread {
            return Ok(prepared);
        }
    }
}

/// Each piece comes with the index of its place.
async fn decode_all(
    reader: &TopicReader,
    schemas: &Arc<Schemas>,
    places: &[(PartitionId, SourceRange)],
    pieces: Vec<(usize, Arc<Slice>)>,
) -> Result<Prepared> {
    let mut prepared = Prepared { is_whole: true, ..Prepared::default() };
    let decode_apart = |(index, slice): (usize, Arc<Slice>)| {
        let (reader, schemas) = (reader.clone(), schemas.clone());
        tokio::task::spawn_blocking(move || (index, decode(&reader, &schemas, index, &slice)))
    };
    let mut pieces = futures::stream::iter(pieces).map(decode_apart).buffered(worker_count());
    let (Prepared { batch, summary, reached, is_whole }, mut memory) = (&mut prepared, 0);
    while let Some((index, piece)) = pieces.try_next().await? {
        if memory > MOST_DECODED_BYTES || !*is_whole {
            *is_whole = false;
            break;
        }
        if index == batch.ranges.len() {
            batch.ranges.push(places[index].1.clone());
            reached.push((places[index].0.clone(), 0, None));
        }
        let StreamBatch { spans, scores, rejects, .. } = piece.rows;
        memory += memory_of(&spans, scores.iter().map(|score| &score.row), rejects.iter().map(|reject| &reject.row));
        batch.spans.extend(spans);
        batch.scores.extend(scores);
        batch.rejects.extend(rejects);
        summary.add(piece.summary);
        (batch.ranges[index].next, reached[index].1) = (piece.next, piece.next);
        (reached[index].2, *is_whole) = (piece.time.or(reached[index].2), piece.is_whole);
    }
    Ok(prepared)
}

fn cut(slice: Slice) -> Vec<Slice> {
    let mut pieces = Vec::<Slice>::new();
    let mut bytes = BYTES_PER_TASK;
    for record in slice.records {
        if bytes >= BYTES_PER_TASK {
            pieces.push(Slice {
                id: slice.id.clone(),
                range: slice.range.clone(),
                progress: slice.progress,
                records: Vec::new(),
            });
            bytes = 0;
        }
        bytes += record.size();
        if let Some(piece) = pieces.last_mut() {
            piece.records.push(record);
        }
    }
    pieces
}

fn decode(reader: &TopicReader, schemas: &Schemas, range: usize, slice: &Slice) -> Piece {
    let ((topic, partition), received_at) = (&slice.id, reader.lake.now());
    let mut decoded = Decoded::default();
    let mut batch = StreamBatch::default();
    let mut spans = Spans::expecting(USUAL_SPANS_IN_A_TASK);
    let mut taken = 0;
    let mut memory = 0;
    for (record, source) in slice.records.iter().zip(reader.sources.get(topic).into_iter().cycle()) {
        if memory > MOST_DECODED_BYTES / 2 {
            break;
        }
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
                schemas.decode(&source.decoder, bytes, receipt, &mut decoded);
                source.take_rejects(&mut decoded, receipt, origin)
            }
            Content::Lost(lost) => {
                let reason = format!(
                    "Kafka deleted offsets {} to {} before they were stored, so those records are lost; keep the topic's records for longer than tracelake can be down",
                    lost.start,
                    lost.end - 1
                );
                vec![Reject { reason: reason.into(), cause: Reject::EXPIRED.into(), ..origin() }]
            }
        };
        memory += decoded.spans.iter().map(Row::memory).sum::<usize>();
        // A record's time is by its producer's clock, which may be off.
        let sent_at = record.sent_at.max(slice.progress).map_or(received_at, |time| time.min(received_at));
        spans.take_from(&mut decoded, Some(sent_at));
        (taken, memory) = (taken + 1, memory + memory_of(&[], decoded.scores.iter(), rejects.iter()));
        batch.rejects.extend(rejects.into_iter().map(|row| Positioned { range, offset, row }));
        batch.scores.extend(decoded.scores.drain(..).map(|row| Positioned { range, offset, row }));
    }
    // Old traces may be sent today, and a producer's clock may run ahead, so the earlier of the two times counts.
    let last = slice.records[..taken].last();
    let time = spans.newest.into_iter().chain(last.and_then(|record| record.sent_at)).min();
    let (spans, summary) = spans.finish(&mut decoded, batch.rejects.iter().map(|reject| &reject.row));
    let summary = Summary { scores: batch.scores.len() as u64, ..summary };
    batch.spans.push(spans);
    let next = last.map_or(slice.range.next, |record| record.offset + 1);
    Piece { rows: batch, summary, time, next, is_whole: taken == slice.records.len() }
}
