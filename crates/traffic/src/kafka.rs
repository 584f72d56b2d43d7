//! Sends generated traffic to a topic, and offers a broker to send it to.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext};

type Result<T> = std::result::Result<T, ProducerError>;

#[derive(Debug, thiserror::Error)]
pub enum ProducerError {
    #[error("the Kafka settings are wrong ({0}); the names and values are librdkafka's")]
    Settings(String),
    #[error("cannot write to the topic `{topic}` ({cause}); check that it exists")]
    Write { topic: String, cause: KafkaError },
    #[error("cannot start the built-in broker: {0}")]
    Broker(KafkaError),
}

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
    /// What `config` sets goes over the producer's defaults.
    pub fn new(mut config: ClientConfig, topic: &str) -> Result<Self> {
        for (name, value) in PRODUCER_DEFAULTS {
            if config.get(name).is_none() {
                config.set(*name, *value);
            }
        }
        let producer = config.create_with_context(FirstFailure::default()).map_err(|error| match error {
            // The whole error would quote the setting's value, which may be a secret.
            KafkaError::ClientConfig(_, problem, name, _) => ProducerError::Settings(format!("{name}: {problem}")),
            other => ProducerError::Settings(other.to_string()),
        })?;
        Ok(Self { producer, topic: topic.into() })
    }

    pub fn client(&self) -> &Client<impl ClientContext> {
        self.producer.client()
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
            Some(cause) => Err(ProducerError::Write { topic: self.topic.clone(), cause }),
            None => Ok(()),
        }
    }
}

/// librdkafka's broker, on loopback in this process. It keeps only the last 5 MiB of each partition.
pub struct BuiltInBroker(MockCluster<'static, DefaultProducerContext>);

impl BuiltInBroker {
    pub fn start(topics: &[&str], partitions: i32) -> Result<Self> {
        let cluster = MockCluster::new(1).map_err(ProducerError::Broker)?;
        for topic in topics {
            cluster.create_topic(topic, partitions, 1).map_err(ProducerError::Broker)?;
        }
        Ok(Self(cluster))
    }

    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }
}
