//! The producing side, for generated traffic.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use tokio_util::sync::CancellationToken;

use super::client::{KafkaSettings, bad_setting};
use super::cluster::Cluster;
use crate::IngestError;
use crate::error::Result;

const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("compression.type", "zstd"),
    ("message.timeout.ms", "30000"),
    ("queue.buffering.max.kbytes", "65536"),
    // Spreads a trace over the partitions, as a Collector does.
    ("sticky.partitioning.linger.ms", "0"),
];

pub struct TopicWriter {
    producer: BaseProducer<FirstFailure>,
    topic: String,
}

#[derive(Default)]
struct FirstFailure(Mutex<Option<KafkaError>>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().get_or_insert_with(|| error.clone());
        }
    }
}

impl TopicWriter {
    /// Writes to the first of the settings' topics.
    pub fn connect(settings: &KafkaSettings) -> Result<Self> {
        settings.check()?;
        Cluster::connect(settings, &CancellationToken::new())?;
        let producer = settings.client_config(PRODUCER_DEFAULTS).create_with_context(FirstFailure::default());
        Ok(Self {
            producer: producer.map_err(bad_setting)?,
            topic: settings.topics.first().cloned().unwrap_or_default(),
        })
    }

    pub fn send(&self, record: &[u8]) -> Result<()> {
        loop {
            match self.producer.send(BaseRecord::<(), _>::to(&self.topic).payload(record)) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    self.producer.poll(Duration::from_millis(20))
                }
                sent => {
                    self.producer.poll(Duration::ZERO);
                    return self.check(sent.err().map(|(error, _)| error));
                }
            }
        }
    }

    /// Returns once the broker has every record.
    pub fn flush(&self) -> Result<()> {
        self.check(self.producer.flush(Duration::from_secs(60)).err())
    }

    fn check(&self, error: Option<KafkaError>) -> Result<()> {
        match error.or_else(|| self.producer.context().0.lock().take()) {
            Some(error) => Err(IngestError::Kafka(format!(
                "cannot write to the topic `{}` ({error}); check that it exists",
                self.topic
            ))),
            None => Ok(()),
        }
    }
}

/// librdkafka's broker, on loopback in this process. It keeps only the last 5 MiB of each partition.
pub struct BuiltInBroker(MockCluster<'static, DefaultProducerContext>);

impl BuiltInBroker {
    pub fn start(topics: &[&str], partitions: i32) -> Result<Self> {
        let failed = |error| IngestError::Kafka(format!("cannot start the built-in broker: {error}"));
        let cluster = MockCluster::new(1).map_err(failed)?;
        topics.iter().try_for_each(|topic| cluster.create_topic(topic, partitions, 1)).map_err(failed)?;
        Ok(Self(cluster))
    }

    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }
}
