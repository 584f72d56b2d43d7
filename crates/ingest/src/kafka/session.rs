//! One connection's consume loop: it fills a batch while the one before is being committed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracelake_model::Time;
use tracelake_store::progress::{self, LONGEST_PAUSE, ProgressReport, QUIET_REPORT_INTERVAL};
use tracelake_store::{Commit, SourceRange, stored_offset};

use super::batch::{self, Content, Outcome, Record, Slice};
use super::client::{Callbacks, PartitionId, Rebalance, assign, bad_setting};
use super::cluster::{Cluster, REQUEST_TIMEOUT};
use super::held::Held;
use super::partition::{Partition, Resumption, progress_name, resumption};
use super::sign_in::SignIn;
use super::topics::Topics;
use super::{ConsumerHealth, TopicReader};
use crate::error::Result;
use crate::{IngestError, Summary, registry};

const BATCH_BYTES: usize = 16 << 20;
const BATCH_AGE: Duration = Duration::from_millis(500);
const POLL_TIMEOUT: Duration = Duration::from_millis(50);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a commit is waited for before the loop pauses its partitions and polls on, to stay in the group.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_STALL: Duration = Duration::from_secs(60);
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    ToPresentEnd,
    Endless,
}

pub(super) struct Session {
    /// Names its progress report, which must not overwrite what an earlier session knew.
    id: String,
    reader: TopicReader,
    runtime: Handle,
    extent: Extent,
    consumer: BaseConsumer<Callbacks>,
    sign_in: SignIn,
    cluster: Cluster,
    topics: Topics,
    partitions: BTreeMap<PartitionId, Partition>,
    held: BTreeMap<PartitionId, Held>,
    has_assignment: bool,
    is_paused: bool,
    buffer: Buffer,
    in_flight: Option<JoinHandle<Result<Outcome>>>,
    summary: Summary,
    last_advance: Instant,
    last_report: Instant,
}

#[derive(Default)]
struct Buffer {
    records: BTreeMap<PartitionId, Vec<Record>>,
    bytes: usize,
    started: Option<Instant>,
}

impl Buffer {
    fn push(&mut self, id: PartitionId, record: Record) {
        self.bytes += record.size();
        self.started.get_or_insert_with(Instant::now);
        self.records.entry(id).or_default().push(record);
    }
}

fn failed(error: KafkaError) -> IngestError {
    IngestError::Kafka(format!("Kafka failed: {error}"))
}

impl Session {
    /// `None` if stopped while waiting for a broker.
    pub(super) fn connect(
        reader: TopicReader,
        runtime: Handle,
        extent: Extent,
        stop: &CancellationToken,
    ) -> Result<Option<Self>> {
        let Some(cluster) = Cluster::connect(&reader.settings, stop)? else { return Ok(None) };
        Ok(Some(Self {
            id: uuid::Uuid::new_v4().to_string(),
            topics: Topics::find(&cluster, &reader.settings.topics, extent == Extent::ToPresentEnd)?,
            consumer: reader
                .settings
                .consumer_config()
                .create_with_context(Callbacks::default())
                .map_err(bad_setting)?,
            sign_in: SignIn::of(&reader.settings)?,
            reader,
            runtime,
            extent,
            cluster,
            partitions: BTreeMap::new(),
            held: BTreeMap::new(),
            has_assignment: false,
            is_paused: false,
            buffer: Buffer::default(),
            in_flight: None,
            summary: Summary::default(),
            last_advance: Instant::now(),
            last_report: Instant::now(),
        }))
    }

    pub(super) fn run(mut self, stop: &CancellationToken) -> Result<Summary> {
        let result = self.consume(stop);
        self.in_flight.take().inspect(JoinHandle::abort);
        // Closing a consumer can hang while its broker is away.
        let (consumer, cluster, (closed, has_closed)) = (self.consumer, self.cluster, std::sync::mpsc::channel());
        consumer.context().is_closing.store(true, Ordering::Relaxed);
        std::thread::spawn(move || {
            drop((consumer, cluster));
            closed.send(())
        });
        let _ = has_closed.recv_timeout(CLOSE_PATIENCE);
        result.map(|()| self.summary)
    }

    fn consume(&mut self, stop: &CancellationToken) -> Result<()> {
        let started_at = self.reader.lake.now();
        match self.extent {
            Extent::Endless => self.consumer.subscribe(&self.topics.names()).map_err(failed)?,
            Extent::ToPresentEnd => self.take_on(&self.topics.partitions())?,
        }
        self.report(None)?;
        self.runtime.block_on(self.reader.withdraw_announcement())?;
        let mut last_check = Instant::now();
        let mut checks = 0_u64;
        while !stop.is_cancelled() {
            let is_idle = !self.poll()?;
            let has_read_all = self.extent == Extent::ToPresentEnd && is_idle && self.has_read_to_the_end()?;
            self.advance(has_read_all)?;
            if has_read_all
                && self.in_flight.is_none()
                && self.partitions.values().all(|partition| partition.durable_until >= partition.end)
            {
                return self.report(Some(started_at));
            }
            if last_check.elapsed() >= CHECK_INTERVAL {
                self.check(checks)?;
                (last_check, checks) = (Instant::now(), checks + 1);
            }
        }
        // Whatever cannot be stored in time stays in Kafka.
        if self.await_commit(COMMIT_PATIENCE)? {
            self.start_commit();
            self.await_commit(COMMIT_PATIENCE)?;
        }
        Ok(())
    }

    /// Whether a record came.
    fn poll(&mut self) -> Result<bool> {
        self.sign_in.keep_up(self.consumer.client())?;
        let polled = self.consumer.poll(POLL_TIMEOUT).map(|result| {
            result.map(|message| {
                let sent_at = message
                    .timestamp()
                    .to_millis()
                    .filter(|millis| *millis > 0)
                    .map(|millis| Time(millis.saturating_mul(1000)));
                // With its schema's id before it, a record is whole wherever it is kept.
                let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
                let schema =
                    headers.filter(|header| header.key == registry::HEADER).last().and_then(|header| header.value);
                let content = Content::Bytes([schema, message.payload()].map(Option::unwrap_or_default).concat());
                (
                    (message.topic().to_owned(), message.partition()),
                    Record { offset: message.offset(), sent_at, content },
                )
            })
        });
        match polled {
            Some(Ok((id, record))) => {
                if let Some(partition) = self.partitions.get_mut(&id)
                    && record.offset >= partition.read_until
                    && !self.held.contains_key(&id)
                {
                    if self.extent == Extent::ToPresentEnd && record.offset >= partition.end {
                        return Ok(false);
                    }
                    partition.read_until = record.offset + 1;
                    self.buffer.push(id, record);
                }
                return Ok(true);
            }
            Some(Err(error)) => self.handle_error(error)?,
            None => {}
        }
        let rebalances = std::mem::take(&mut *self.consumer.context().rebalances.lock());
        for rebalance in rebalances {
            match rebalance {
                Rebalance::Granted(ids) => self.take_on(&ids)?,
                Rebalance::Revoked(ids) => {
                    self.partitions.retain(|id, _| !ids.contains(id));
                    self.held.retain(|id, _| !ids.contains(id));
                    self.buffer.records.retain(|id, _| !ids.contains(id));
                }
            }
        }
        Ok(false)
    }

    fn handle_error(&mut self, error: KafkaError) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let detail = self.consumer.context().last_failure.lock().take().unwrap_or_default();
        match error.rdkafka_error_code() {
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => self.start_over(),
            // librdkafka reconnects and rejoins by itself.
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::PollExceeded
                | Code::NotLeaderForPartition
                | Code::LeaderNotAvailable
                | Code::BrokerNotAvailable
                | Code::NetworkException
                | Code::RequestTimedOut
                | Code::NotCoordinator
                | Code::CoordinatorNotAvailable
                | Code::CoordinatorLoadInProgress
                | Code::WaitingForCoordinator,
            ) => {
                tracing::warn!(%error, detail, "the connection to Kafka was interrupted");
                Ok(())
            }
            _ => Err(IngestError::Kafka(format!("Kafka failed: {error} {detail}"))),
        }
    }

    /// Starts to read partitions where the lake says.
    fn take_on(&mut self, ids: &[PartitionId]) -> Result<()> {
        self.await_commit(COMMIT_PATIENCE)?;
        self.check_topics()?;
        let starts = self.locate(ids)?;
        assign(&self.consumer, &starts).map_err(failed)?;
        // A partition stays paused through a rebalance, and a new one starts out running.
        self.apply_pauses()?;
        self.has_assignment = true;
        tracing::info!(partitions = self.partitions.len(), "consuming {}", self.topics.names().join(", "));
        Ok(())
    }

    /// Forgets what was read but not stored, and goes back to the lake's offsets.
    fn start_over(&mut self) -> Result<()> {
        self.in_flight.take().inspect(JoinHandle::abort);
        self.buffer = Buffer::default();
        self.check_topics()?;
        let starts = self.locate(&self.partitions.keys().cloned().collect::<Vec<_>>())?;
        if starts.count() > 0 {
            let sought = self.consumer.seek_partitions(starts, REQUEST_TIMEOUT).map_err(failed)?;
            sought.elements().iter().try_for_each(|partition| partition.error()).map_err(failed)?;
        }
        Ok(())
    }

    fn locate(&mut self, ids: &[PartitionId]) -> Result<TopicPartitionList> {
        // The lake is asked first: another consumer may take it past an end that was read earlier.
        let mut stored = Vec::new();
        for id in ids {
            let source = self.topics.source_of(id);
            stored.push((self.runtime.block_on(stored_offset(&self.reader.lake, &source))?, source));
        }
        let led = || ids.iter().filter(|id| self.topics.has_leader(id));
        let firsts = self.cluster.offsets(led(), Offset::Beginning)?;
        let ends = self.cluster.offsets(led(), Offset::End)?;
        let mut starts = TopicPartitionList::new();
        for (id, (stored, source)) in ids.iter().zip(stored) {
            let (topic, partition) = id;
            // One without a leader is taken to be where the lake left it. If it is not, the first fetch says so.
            let assumed = stored.unwrap_or(0);
            let available = firsts.get(id).copied().unwrap_or(assumed)..ends.get(id).copied().unwrap_or(assumed);
            let start = match resumption(stored, available.clone()) {
                Resumption::At(offset) => offset,
                Resumption::AfterLosing(lost) => {
                    tracing::error!(
                        topic,
                        partition,
                        "Kafka deleted offsets {} to {} before they were stored",
                        lost.start,
                        lost.end - 1
                    );
                    self.buffer
                        .push(id.clone(), Record { offset: lost.end - 1, sent_at: None, content: Content::Lost(lost) });
                    available.start
                }
                Resumption::PastTheEnd => {
                    return Err(IngestError::Inconsistent(format!(
                        "the lake has partition {partition} of `{topic}` up to offset {}, but Kafka ends it at {}: the topic was truncated or restored from a backup; send new records to a new topic",
                        stored.unwrap_or(0),
                        available.end
                    )));
                }
            };
            starts.add_partition_offset(topic, *partition, Offset::Offset(start)).map_err(failed)?;
            let mut partition = Partition::new(source, stored, start, available.end);
            partition.progress = self.partitions.get(id).and_then(|earlier| earlier.progress);
            self.partitions.insert(id.clone(), partition);
        }
        Ok(starts)
    }

    fn check_topics(&mut self) -> Result<()> {
        self.topics.look_again(&self.cluster)?.map_or(Ok(()), |reason| Err(IngestError::Kafka(reason)))
    }

    fn advance(&mut self, has_read_all: bool) -> Result<()> {
        let is_full = self.buffer.bytes >= BATCH_BYTES;
        let is_due =
            is_full || has_read_all || self.buffer.started.is_some_and(|started| started.elapsed() >= BATCH_AGE);
        let must_wait = (is_full && !self.is_paused) || has_read_all;
        if must_wait || self.in_flight.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_commit(COMMIT_PATIENCE)?;
        }
        if is_due && self.in_flight.is_none() {
            self.start_commit();
        }
        if self.is_paused != (self.buffer.bytes >= BATCH_BYTES) {
            self.is_paused = !self.is_paused;
            self.apply_pauses()?;
        }
        Ok(())
    }

    fn apply_pauses(&self) -> Result<()> {
        let (mut paused, mut running) = (TopicPartitionList::new(), TopicPartitionList::new());
        for id in self.partitions.keys() {
            let list = if self.is_paused || self.held.contains_key(id) { &mut paused } else { &mut running };
            list.add_partition(&id.0, id.1);
        }
        self.consumer.pause(&paused).and_then(|()| self.consumer.resume(&running)).map_err(failed)
    }

    /// Reads on in the partitions whose schemas have come.
    fn release_held(&mut self) -> Result<()> {
        if self.held.values().any(Held::is_over) && self.await_commit(COMMIT_PATIENCE)? {
            self.held.retain(|_, held| !held.is_over());
            self.apply_pauses()?;
            self.start_over()?;
        }
        Ok(())
    }

    fn start_commit(&mut self) {
        let slice = |(id, records): (PartitionId, Vec<Record>)| {
            let partition = self.partitions.get_mut(&id)?;
            let stored = partition.stored.replace(partition.read_until);
            Some(Slice {
                id,
                records,
                progress: partition.progress,
                range: SourceRange { source: partition.source.clone(), stored, next: partition.read_until },
            })
        };
        let slices: Vec<_> = std::mem::take(&mut self.buffer).records.into_iter().filter_map(slice).collect();
        if !slices.is_empty() {
            self.in_flight = Some(self.runtime.spawn(batch::store(self.reader.clone(), slices, self.extent)));
        }
    }

    /// False if the commit is still in flight.
    fn await_commit(&mut self, patience: Duration) -> Result<bool> {
        let Some(in_flight) = &mut self.in_flight else { return Ok(true) };
        let Ok(finished) = self.runtime.block_on(async { tokio::time::timeout(patience, in_flight).await }) else {
            return Ok(false);
        };
        (self.in_flight, self.last_advance) = (None, Instant::now());
        let Outcome { commit, summary, reached, mut is_whole, held } = finished??;
        for (id, held) in held.into_iter().filter(|(id, _)| self.partitions.contains_key(id)) {
            self.held.insert(id, held);
            is_whole = false;
        }
        if !is_whole {
            self.apply_pauses()?;
        }
        if commit == Commit::Lost {
            tracing::info!("another consumer stored these records first; going on from the lake's offsets");
            return self.start_over().map(|()| true);
        }
        tracing::debug!(spans = summary.spans, scores = summary.scores, "stored a batch");
        if let Some(example) = summary.examples.first().filter(|_| self.extent == Extent::Endless) {
            tracing::warn!(count = summary.rejects, reason = %example.reason, "records were rejected");
        }
        self.summary.add(summary);
        let mut offsets = TopicPartitionList::new();
        for (id, next, time) in reached {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.note_stored(next, time, self.reader.lake.now());
                offsets.add_partition_offset(&id.0, id.1, Offset::Offset(next)).map_err(failed)?;
            }
        }
        let _ = self.consumer.commit(&offsets, CommitMode::Async);
        if !is_whole {
            self.start_over()?;
        }
        Ok(true)
    }

    /// Also moves each partition past offsets that are no records.
    fn has_read_to_the_end(&mut self) -> Result<bool> {
        let positions = self.consumer.position().map_err(failed)?;
        let mut has_read_all = true;
        for (id, partition) in &mut self.partitions {
            // A partition that is held has passed records that were not kept.
            let found = positions.find_partition(&id.0, id.1).filter(|_| !self.held.contains_key(id));
            let position = found.and_then(|found| found.offset().to_raw()).unwrap_or(0);
            partition.skip_to(position);
            has_read_all &= position.max(partition.read_until) >= partition.end;
        }
        Ok(has_read_all)
    }

    fn check(&mut self, count: u64) -> Result<()> {
        self.release_held()?;
        if self.extent == Extent::ToPresentEnd {
            if self.last_advance.elapsed() > LONGEST_STALL {
                return Err(IngestError::Kafka("nothing has been stored for a minute; check the brokers and the lake, then run this again to go on".into()));
            }
            return self.report(None);
        }
        self.has_read_to_the_end()?;
        let mut outage = self.note_ends().err();
        if count % 5 == 4 || outage.is_some() {
            match self.topics.look_again(&self.cluster) {
                Ok(Some(reason)) => return Err(IngestError::Kafka(reason)),
                Ok(None) => {}
                // librdkafka reconnects by itself, and what other brokers lead can still be read.
                Err(error) => outage = Some(error),
            }
        }
        let fault = outage.map(|error| error.to_string()).or_else(|| self.topics.fault());
        let fault = fault.or_else(|| self.held.values().next().map(|held| held.reason.clone()));
        if !self.reader.lake.is_quiet() || self.last_report.elapsed() >= QUIET_REPORT_INTERVAL {
            self.report(None)?;
            self.last_report = Instant::now();
        }
        let lag = self.partitions.values().map(|partition| (partition.end - partition.durable_until).max(0)).sum();
        let mut health = self.reader.health.lock();
        if let Some(fault) = fault.as_ref().filter(|_| fault != health.kafka_fault) {
            tracing::error!(fault, "cannot read all of the topics; going on with the rest");
        }
        let is_stuck = self.in_flight.is_some() && self.last_advance.elapsed() > COMMIT_PATIENCE;
        *health = ConsumerHealth {
            problem: health.problem.take().filter(|_| is_stuck),
            kafka_fault: fault,
            lag: self.has_assignment.then_some(lag),
        };
        Ok(())
    }

    fn note_ends(&mut self) -> Result<()> {
        let asked_at = self.reader.lake.now();
        let led = self.partitions.keys().filter(|id| self.topics.has_leader(id));
        for (id, end) in self.cluster.offsets(led, Offset::End)? {
            self.partitions.entry(id).and_modify(|partition| partition.note_end(end, asked_at));
        }
        Ok(())
    }

    /// `finished_at` is when a load that has read to the end began.
    fn report(&self, finished_at: Option<Time>) -> Result<()> {
        let progress =
            |id: PartitionId| (progress_name(&id.0, id.1), finished_at.or_else(|| self.partitions.get(&id)?.progress));
        let awaited = self.topics.awaited().map(|name| (name, None));
        let partitions = self.topics.partitions().into_iter().map(progress).chain(awaited).collect();
        // Nothing waits for a load once it has ended, whether it finished or was killed.
        let lapses_at = (self.extent == Extent::ToPresentEnd).then(|| self.reader.lake.now().plus(LONGEST_PAUSE));
        let report = ProgressReport { partitions, released_at: finished_at.or(lapses_at), ..ProgressReport::default() };
        Ok(self.runtime.block_on(progress::report(&self.reader.lake, &self.id, report))?)
    }
}
