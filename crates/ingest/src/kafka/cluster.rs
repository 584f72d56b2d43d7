//! Questions to the brokers, over a connection of their own so that they never wait behind a fetch.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::client::{Callbacks, KafkaSettings, PartitionId, bad_setting};
use super::sign_in::SignIn;
use super::topic_id::topic_id;
use crate::IngestError;
use crate::error::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Cluster {
    client: BaseConsumer<Callbacks>,
    brokers: String,
    sign_in: SignIn,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Topic {
    /// Names the cluster and this incarnation of the topic.
    pub(super) identity: String,
    pub(super) partitions: Vec<i32>,
    /// Those of them that no broker leads now. Asking for their offsets would hold up the answer for all.
    pub(super) leaderless: Vec<i32>,
}

impl Cluster {
    /// `None` if stopped while waiting for a broker.
    pub(super) fn connect(settings: &KafkaSettings, stop: &CancellationToken) -> Result<Option<Self>> {
        let mut config = settings.client_config(&[]);
        let client = config
            .remove("group.id")
            .set("allow.auto.create.topics", "false")
            .create_with_context(Callbacks::default());
        let cluster = Self {
            client: client.map_err(bad_setting)?,
            brokers: settings.brokers.clone(),
            sign_in: SignIn::of(settings)?,
        };
        cluster.sign_in.keep_up(cluster.client.client())?;
        let started = Instant::now();
        while !stop.is_cancelled() {
            match cluster.client.fetch_metadata(settings.topics.first().map(String::as_str), Duration::from_secs(2)) {
                Ok(_) => return Ok(Some(cluster)),
                Err(error) if started.elapsed() >= CONNECT_TIMEOUT => return Err(cluster.unreachable(&error)),
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
        Ok(None)
    }

    pub(super) fn describe(&self, name: &str) -> Result<Topic> {
        self.sign_in.keep_up(self.client.client())?;
        let metadata =
            self.client.fetch_metadata(Some(name), REQUEST_TIMEOUT).map_err(|error| self.unreachable(&error))?;
        let topic = metadata.topics().first().ok_or_else(|| self.missing(name))?;
        match topic.error().map(RDKafkaErrorCode::from) {
            None if !topic.partitions().is_empty() => {}
            None | Some(RDKafkaErrorCode::UnknownTopicOrPartition) => return Err(self.missing(name)),
            Some(code) => {
                return Err(IngestError::Kafka(format!(
                    "cannot read the topic `{name}` ({code}); check this client's ACLs"
                )));
            }
        }
        // Falling back to the name after a failure would start a second set of offsets, and store everything twice.
        let unknown = |problem: &str| {
            IngestError::Kafka(format!("cannot learn the identity of the topic `{name}` ({problem}); try again"))
        };
        let cluster = self
            .client
            .client()
            .fetch_cluster_id(REQUEST_TIMEOUT)
            .ok_or_else(|| unknown("the broker gave no cluster id"))?;
        let leader = topic.partitions().iter().map(|partition| partition.leader()).max().filter(|leader| *leader >= 0);
        let any_broker = metadata.brokers().first().map(|broker| broker.id());
        let leader = leader.or(any_broker).ok_or_else(|| unknown("no broker is up"))?;
        let leaderless = topic.partitions().iter().filter(|partition| partition.leader() < 0);
        let id = topic_id(self.client.client(), leader, name, REQUEST_TIMEOUT).map_err(|problem| unknown(&problem))?;
        Ok(Topic {
            identity: format!("kafka/{cluster}/{}", id.map_or_else(|| name.to_owned(), |id| format!("{id:032x}"))),
            partitions: topic.partitions().iter().map(|partition| partition.id()).collect(),
            leaderless: leaderless.map(|partition| partition.id()).collect(),
        })
    }

    /// The first or the next offset of each partition, for `Offset::Beginning` or `Offset::End`.
    pub(super) fn offsets<'a>(
        &self,
        partitions: impl Iterator<Item = &'a PartitionId>,
        which: Offset,
    ) -> Result<BTreeMap<PartitionId, i64>> {
        self.drain_events();
        self.sign_in.keep_up(self.client.client())?;
        let mut question = TopicPartitionList::new();
        for (topic, partition) in partitions {
            question.add_partition_offset(topic, *partition, which).map_err(|error| self.unreachable(&error))?;
        }
        if question.count() == 0 {
            return Ok(BTreeMap::new());
        }
        let answer =
            self.client.offsets_for_times(question, REQUEST_TIMEOUT).map_err(|error| self.unreachable(&error))?;
        let read = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| match (
            element.error(),
            element.offset(),
        ) {
            (Ok(()), Offset::Offset(offset)) => Ok(((element.topic().to_owned(), element.partition()), offset)),
            (problem, _) => Err(IngestError::Kafka(format!(
                "partition {} of `{}` gave no offset ({problem:?}); check that it has a leader",
                element.partition(),
                element.topic()
            ))),
        };
        answer.elements().iter().map(read).collect()
    }

    fn drain_events(&self) {
        // Each poll takes one event, and says nothing of whether more are waiting.
        for _ in 0..256 {
            let _ = self.client.poll(Duration::ZERO);
        }
    }

    fn unreachable(&self, error: &dyn std::fmt::Display) -> IngestError {
        self.drain_events();
        let detail = self.client.context().last_failure.lock().take().unwrap_or_else(|| error.to_string());
        IngestError::Kafka(format!(
            "cannot reach Kafka at {} ({detail}); check --brokers and that the broker is running, and if it needs TLS or SASL, set security.protocol with -X",
            self.brokers
        ))
    }

    fn missing(&self, name: &str) -> IngestError {
        let all = self.client.fetch_metadata(None, REQUEST_TIMEOUT);
        let names =
            all.iter().flat_map(|all| all.topics()).map(|topic| topic.name()).filter(|name| !name.starts_with("__"));
        let names = names.take(10).collect::<Vec<_>>().join(", ");
        let others = if names.is_empty() { String::new() } else { format!(" (it has {names})") };
        IngestError::NoSuchTopic(format!(
            "the topic `{name}` does not exist at {}{others}; create it, or correct --topic",
            self.brokers
        ))
    }
}
