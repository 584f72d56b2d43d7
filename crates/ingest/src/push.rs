//! Stores records that are sent straight to the server. Requests that arrive together share a commit, and each is
//! answered once that commit is durable.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use backon::{ConstantBuilder, Retryable};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracelake_decode::{Decoded, Mapping, Receipt, Settings};
use tracelake_model::{HUMAN_JUDGE, Reject, Score, Span, Text};
use tracelake_store::{Lake, LakeError, Positioned, SourceRange, StreamBatch, stored_offset};

use crate::prompts;
use crate::remembered::Remembered;
use crate::source::{Source, memory_of, worker_count};
use crate::spans::Spans;
use crate::{IngestError, Meters, Summary, TopicReader};

/// After decompression.
pub const LARGEST_PUSH: usize = tracelake_decode::LARGEST_MESSAGE;
/// The requests that wait for a commit. More are turned away, to be sent again.
const MOST_BYTES_WAITING: usize = 2 * LARGEST_PUSH;
const MOST_REQUESTS_WAITING: usize = 4096;
/// Exporters give up after ten seconds.
const PATIENCE: Duration = Duration::from_secs(5);
/// Keeps a busy server from writing a file for every request.
const COMMIT_INTERVAL: Duration = Duration::from_millis(40);
/// The senders are waiting, so a commit that fails is tried again at once.
const COMMIT_RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PushEncoding {
    OtlpProtobuf,
    OtlpJson,
    /// Flat JSON: one record, an array of them, or one on each line.
    Records,
}

pub struct Push {
    pub bytes: Vec<u8>,
    pub encoding: PushEncoding,
    /// Where it came in, for `rejects`.
    pub route: &'static str,
    /// The same for a request that is sent again. Missing ids derive from it.
    pub key: Option<String>,
    /// Who sent it, and so reviewed the tasks that it has a person's labels for.
    pub sender: Option<Text>,
    /// Whether the sender may only label.
    pub is_only_scores: bool,
}

/// Nothing is known to be stored.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PushError {
    #[error("more is arriving than can be stored; send it again shortly")]
    Busy,
    #[error("the records are not yet stored ({0}); send them again shortly")]
    Unavailable(String),
    /// Sending it again cannot help.
    #[error("the right `label` sends only scores, and nothing was stored; spans need the right `send`")]
    NotOnlyScores,
}

struct Waiting {
    spans: RecordBatch,
    scores: Vec<Score>,
    rejects: Vec<Reject>,
    summary: Summary,
    answer: oneshot::Sender<Result<Summary, PushError>>,
    room: OwnedSemaphorePermit,
}

struct Reading {
    settings: Settings,
    mapping: Mapping,
    otlp: Source,
    habits: Remembered,
}

pub struct Pushes {
    lake: Lake,
    reading: Arc<Reading>,
    room: Arc<Semaphore>,
    /// A small request can take hundreds of times its size while it is decoded.
    decoders: Arc<Semaphore>,
    queue: mpsc::Sender<Waiting>,
    waiting: tokio::sync::Mutex<mpsc::Receiver<Waiting>>,
    problem: Mutex<Option<(String, Instant)>>,
    pub meters: Meters,
}

impl Pushes {
    /// It shares the meters of `topics`, if there are any.
    pub fn new(
        lake: &Lake,
        settings: &Settings,
        mapping: &Mapping,
        topics: Option<&TopicReader>,
    ) -> Result<Self, IngestError> {
        let (queue, waiting) = mpsc::channel(MOST_REQUESTS_WAITING);
        Ok(Self {
            lake: lake.clone(),
            reading: Arc::new(Reading {
                otlp: Source::new(settings, mapping)?,
                settings: settings.clone(),
                mapping: mapping.clone(),
                habits: Remembered::new("records".into()),
            }),
            room: Arc::new(Semaphore::new(MOST_BYTES_WAITING)),
            decoders: Arc::new(Semaphore::new(worker_count())),
            queue,
            waiting: waiting.into(),
            problem: None.into(),
            meters: topics.map_or_else(|| Meters::new("push"), |topics| topics.meters().for_source("push")),
        })
    }

    /// Why the last commit failed, if it did so lately. It lapses, since a server that is not ready is sent nothing.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone().filter(|(_, time)| time.elapsed() < 3 * PATIENCE).map(|(problem, _)| problem)
    }

    /// Returns once everything in the request is durable, as a span, a score or a reject.
    pub async fn store(&self, push: Push) -> Result<Summary, PushError> {
        let take_room =
            |bytes: usize| self.room.clone().try_acquire_many_owned(bytes as u32).map_err(|_| PushError::Busy);
        if push.encoding == PushEncoding::Records {
            in_time(self.reading.habits.share_with(&self.lake)).await?;
        }
        let room = take_room(push.bytes.len().min(LARGEST_PUSH))?;
        let turn =
            tokio::time::timeout(PATIENCE, self.decoders.clone().acquire_owned()).await.map_err(|_| PushError::Busy)?;
        let is_only_scores = push.is_only_scores;
        let (reading, lake, (answer, answered)) = (self.reading.clone(), self.lake.clone(), oneshot::channel());
        let decoding = tokio::task::spawn_blocking(move || {
            let (_turn, (mut decoded, rejects)) = (turn, decode(&reading, &lake, &push)?);
            let mut reviewed = Vec::new();
            for score in decoded.scores.iter_mut().filter(|score| score.judge.as_deref() == Some(HUMAN_JUDGE)) {
                score.reviewer.clone_from(&push.sender);
                reviewed.extend(score.trace_id.clone().or(score.session_id.clone()).or(score.response_id.clone()));
            }
            let mut spans = Spans::expecting(decoded.spans.len());
            spans.take_from(&mut decoded, Some(lake.now()));
            let (spans, summary) = spans.finish(&mut decoded, rejects.iter());
            Ok(Waiting {
                spans,
                scores: decoded.scores,
                rejects,
                summary: Summary { reviewed, ..summary },
                answer,
                room,
            })
        });
        let mut waiting = decoding
            .await
            .map_err(IngestError::from)
            .flatten()
            .map_err(|error| PushError::Unavailable(error.to_string()))?;
        if is_only_scores && waiting.summary.spans > 0 {
            return Err(PushError::NotOnlyScores);
        }
        let memory = memory_of(std::slice::from_ref(&waiting.spans), waiting.scores.iter(), waiting.rejects.iter());
        waiting.room.merge(take_room(memory.min(MOST_BYTES_WAITING).saturating_sub(waiting.room.num_permits()))?);
        if waiting.summary.spans + waiting.summary.scores + waiting.summary.rejects == 0 {
            return Ok(waiting.summary);
        }
        waiting.spans = in_time(prompts::place(&self.lake, waiting.spans)).await?;
        self.queue.try_send(waiting).map_err(|_| PushError::Busy)?;
        match tokio::time::timeout(PATIENCE, answered).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => Err(PushError::Unavailable("the server is stopping".into())),
            Err(_) => Err(PushError::Unavailable("the store is slow".into())),
        }
    }

    /// Commits what [`Self::store`] queues, until it is stopped and the queue is empty.
    pub async fn run(&self, stop: CancellationToken) {
        let mut waiting = self.waiting.lock().await;
        let source = format!("tracelake/push/{}", uuid::Uuid::new_v4().simple());
        let mut stored = None;
        for number in 0.. {
            if let Err(error) = self.reading.habits.share_with(&self.lake).await {
                tracing::warn!(%error, "cannot note how pushed records count their tokens");
            }
            let mut requests = Vec::new();
            if stop.run_until_cancelled(waiting.recv_many(&mut requests, MOST_REQUESTS_WAITING)).await.is_none() {
                waiting.close();
                waiting.recv_many(&mut requests, MOST_REQUESTS_WAITING).await;
            }
            if requests.is_empty() {
                return;
            }
            let started = Instant::now();
            let mut batch = StreamBatch::default();
            let mut total = Summary::default();
            for request in &mut requests {
                batch.spans.push(request.spans.clone());
                batch.scores.extend(request.scores.drain(..).map(|row| Positioned { range: 0, offset: number, row }));
                batch.rejects.extend(request.rejects.drain(..).map(|row| Positioned { range: 0, offset: number, row }));
                total.add(request.summary.clone());
            }
            batch.ranges.push(SourceRange { source: source.clone(), stored, next: number + 1 });
            let outcome = self.commit(&mut batch).await.map_err(|error| error.to_string());
            *self.problem.lock() = outcome.clone().err().map(|problem| (problem, Instant::now()));
            match &outcome {
                Ok(()) => {
                    stored = Some(number + 1);
                    self.meters.count(&total, started.elapsed());
                }
                Err(error) => {
                    tracing::error!(error, "cannot store pushed records; their senders are told to try again")
                }
            }
            for Waiting { summary, answer, .. } in requests {
                let _ = answer.send(outcome.clone().map(|()| summary).map_err(PushError::Unavailable));
            }
            tokio::time::sleep(COMMIT_INTERVAL.saturating_sub(started.elapsed())).await;
        }
    }

    /// Each batch has a number, as a Kafka record has an offset, so that trying it again cannot store it twice.
    async fn commit(&self, batch: &mut StreamBatch) -> Result<(), LakeError> {
        loop {
            let commit = || batch.commit(&self.lake);
            if commit.retry(COMMIT_RETRIES).await?.has_landed() {
                return Ok(());
            }
            // An earlier batch was given up, and had landed after all.
            batch.ranges[0].stored = stored_offset(&self.lake, &batch.ranges[0].source).await?;
        }
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T, LakeError>>) -> Result<T, PushError> {
    tokio::time::timeout(PATIENCE, request)
        .await
        .map_err(|_| PushError::Unavailable("the store is slow".into()))?
        .map_err(|error| PushError::Unavailable(error.to_string()))
}

/// Missing ids derive from a row's content, as in a file, so a request that is sent again adds nothing. Only a row with
/// neither a trace nor a time cannot be told from a new event, and is one, unless the request's key and bytes repeat.
fn decode(reading: &Reading, lake: &Lake, push: &Push) -> Result<(Decoded, Vec<Reject>), IngestError> {
    if push.encoding != PushEncoding::Records {
        return Ok(decode_with(&reading.otlp, lake, push));
    }
    loop {
        // A decoder numbers identical rows, which must begin again with each request.
        let source = Source::new(&reading.settings, &reading.mapping)?;
        reading.habits.teach(&source.decoder);
        let decoded = decode_with(&source, lake, push);
        if !reading.habits.learn_from(&source.decoder) {
            return Ok(decoded);
        }
    }
}

fn decode_with(source: &Source, lake: &Lake, push: &Push) -> (Decoded, Vec<Reject>) {
    let received_at = lake.now();
    let read = |receipt| {
        let mut decoded = Decoded::default();
        match push.encoding {
            _ if push.bytes.trim_ascii().is_empty() => {}
            PushEncoding::OtlpProtobuf => source.decoder.protobuf(&push.bytes, receipt, &mut decoded),
            PushEncoding::OtlpJson => source.decoder.otlp_json(&push.bytes, receipt, &mut decoded),
            PushEncoding::Records => source.decoder.message(&push.bytes, receipt, &mut decoded),
        }
        decoded
    };
    let receipt = Receipt { received_at, ..Receipt::default() };
    let position = match &push.key {
        Some(key) => format!("{key}/{:032x}", xxhash_rust::xxh3::xxh3_128(&push.bytes)),
        None => uuid::Uuid::new_v4().to_string(),
    };
    let mut decoded = read(receipt);
    let has_no_time = |span: &Span| span.is_flat() && span.start_time.or(span.end_time).is_none();
    if decoded.spans.iter().any(has_no_time) {
        let as_events = read(Receipt { received_at, position: Some(&position), sent_at: Some(received_at) }).spans;
        for (span, event) in decoded.spans.iter_mut().zip(as_events).filter(|(span, _)| has_no_time(span)) {
            let names_its_trace = span.trace_id == event.trace_id;
            *span = if names_its_trace { Span { span_id: span.span_id.clone(), ..event } } else { event };
        }
    }
    let origin = || Reject { file: Some(format!("POST {}", push.route).into()), received_at, ..Reject::default() };
    let rejects = source.take_rejects(&mut decoded, receipt, origin);
    (decoded, rejects)
}
