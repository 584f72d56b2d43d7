//! How librdkafka clients are set up, and what they tell us through callbacks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use super::sign_in::{SignIn, for_librdkafka};
use crate::error::Result;
use crate::{IngestError, Registry};

/// The user may change these.
const CONSUMER_DEFAULTS: &[(&str, &str)] = &[
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "2000"),
    ("fetch.wait.max.ms", "100"),
    // A busy topic would otherwise be fetched from for each record, hundreds of times a second. It is well below
    // the megabyte that a partition gives at most, so a backlog never waits.
    ("fetch.min.bytes", "262144"),
    // The default of a second stalls a consumer each time that it has filled its queue.
    ("fetch.queue.backoff.ms", "10"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];

/// Exactly-once depends on these.
const CONSUMER_MUSTS: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "false"),
    // The default skips ahead in silence.
    ("auto.offset.reset", "error"),
];

#[derive(Clone, Default)]
pub struct KafkaSettings {
    pub brokers: String,
    pub topics: Vec<String>,
    pub group: Option<String>,
    /// Under librdkafka's names. They may hold secrets.
    pub properties: BTreeMap<String, String>,
    pub registry: Option<Registry>,
}

impl KafkaSettings {
    pub(super) fn check(&self) -> Result<()> {
        let is_legal = |topic: &&String| {
            !topic.is_empty() && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        if let Some(topic) = self.topics.iter().find(|topic| !is_legal(topic)) {
            return Err(IngestError::Settings(format!(
                "`{topic}` is not a topic's name; use letters, digits, `.`, `_` and `-`"
            )));
        }
        for (name, _) in CONSUMER_MUSTS.iter().filter(|(name, _)| self.properties.contains_key(*name)) {
            tracing::warn!("the Kafka setting {name} is ignored: offsets are kept in the lake");
        }
        SignIn::of(self)?;
        self.consumer_config().create_native_config().map(drop).map_err(bad_setting)
    }

    pub(super) fn client_config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let ours = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("client.id", "tracelake"),
            ("enable.metrics.push", "false"),
        ];
        let properties = for_librdkafka(&self.properties);
        let theirs = properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in ours.into_iter().chain(defaults.iter().copied()).chain(theirs) {
            config.set(name, value);
        }
        // The OpenSSL that is built in knows none of the places where a system keeps its authorities.
        let names_an_authority = self.properties.keys().any(|name| name.starts_with("ssl.ca."))
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if !names_an_authority {
            config.set("ssl.ca.location", "probe");
        }
        config
    }

    pub(super) fn consumer_config(&self) -> ClientConfig {
        let mut config = self.client_config(CONSUMER_DEFAULTS);
        if let Some(group) = self.group.as_ref().filter(|_| !self.properties.contains_key("group.id")) {
            config.set("group.id", group);
        }
        if config.get("group.protocol") == Some("consumer") {
            // Under this protocol the broker sets them, and librdkafka refuses to.
            config.remove("session.timeout.ms").remove("heartbeat.interval.ms");
        }
        for (name, value) in CONSUMER_MUSTS {
            config.set(*name, *value);
        }
        config
    }
}

/// Leaves out the setting's value, which may be a secret.
pub(super) fn bad_setting(error: KafkaError) -> IngestError {
    let problem = match error {
        KafkaError::ClientConfig(_, problem, name, _) => format!("the Kafka setting `{name}` is wrong ({problem})"),
        other => format!("the Kafka settings are wrong ({other})"),
    };
    IngestError::Settings(format!("{problem}; the names and values are librdkafka's"))
}

pub(super) type PartitionId = (String, i32);

pub(super) enum Rebalance {
    /// The consumer must answer with [`assign`].
    Granted(Vec<PartitionId>),
    Revoked(Vec<PartitionId>),
}

#[derive(Default)]
pub(super) struct Callbacks {
    pub(super) rebalances: Mutex<Vec<Rebalance>>,
    /// librdkafka's own words for the last failure, which say more than its error codes.
    pub(super) last_failure: Mutex<Option<String>>,
    pub(super) is_closing: AtomicBool,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
        if facility == "FAIL" {
            *self.last_failure.lock() = Some(message.split_once("]: ").map_or(message, |(_, detail)| detail).into());
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(rdkafka::types::RDKafkaErrorCode::AllBrokersDown) {
            *self.last_failure.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for Callbacks {
    /// Offsets must be part of the assignment, and they come from the lake, so granted partitions wait for the loop.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let ids =
            partitions.elements().iter().map(|element| (element.topic().to_owned(), element.partition())).collect();
        let answered = if event != RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            self.rebalances.lock().push(Rebalance::Revoked(ids));
            if is_cooperative(consumer) { consumer.incremental_unassign(partitions) } else { consumer.unassign() }
        } else if self.is_closing.load(Ordering::Relaxed) {
            assign(consumer, &TopicPartitionList::new())
        } else {
            self.rebalances.lock().push(Rebalance::Granted(ids));
            Ok(())
        };
        if let Err(error) = answered {
            tracing::warn!(%error, "cannot answer a rebalance");
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            tracing::debug!(%error, "the group's offsets were not updated");
        }
    }
}

fn is_cooperative(consumer: &BaseConsumer<Callbacks>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

pub(super) fn assign(consumer: &BaseConsumer<Callbacks>, partitions: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(consumer) { consumer.incremental_assign(partitions) } else { consumer.assign(partitions) }
}
