//! Reads Kafka topics into the lake. The lake's offsets are the truth; the group's are kept only for lag dashboards.

mod batch;
mod client;
mod cluster;
mod held;
mod partition;
mod session;
mod sign_in;
mod topic_id;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracelake_decode::{Mapping, Settings};
use tracelake_store::Lake;
use tracelake_store::progress::{self, ProgressReport};

pub use self::client::KafkaSettings;
use self::cluster::Cluster;
use self::session::{Extent, Session};
pub use self::sign_in::SignIn;
use crate::error::Result;
use crate::remembered::Remembered;
use crate::source::Source;
use crate::{IngestError, Meters, Summary};

const RECONNECT_DELAY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ConsumerHealth {
    /// Why the lake is not taking the records that were read, if it is not.
    pub problem: Option<String>,
    /// Why some or all of the topics cannot be read, if that is so.
    pub kafka_fault: Option<String>,
    /// Records in this consumer's partitions that are not yet stored; `None` until it has been given partitions.
    pub lag: Option<i64>,
}

/// Checks the settings and that a broker answers. Gives what another kind of client needs to reach the same brokers.
pub fn reach_brokers(settings: &KafkaSettings) -> Result<rdkafka::ClientConfig> {
    settings.check()?;
    Cluster::connect(settings, &CancellationToken::new())?;
    Ok(settings.client_config(&[]))
}

#[derive(Clone)]
pub struct TopicReader {
    lake: Lake,
    settings: KafkaSettings,
    sources: Arc<BTreeMap<String, Source>>,
    habits: Arc<BTreeMap<String, Remembered>>,
    /// Names the report that announces it.
    id: String,
    health: Arc<Mutex<ConsumerHealth>>,
    meters: Meters,
}

impl TopicReader {
    pub async fn new(
        lake: &Lake,
        mut kafka: KafkaSettings,
        settings: &Settings,
        mapping_of: impl Fn(&str) -> Mapping,
    ) -> Result<Self> {
        if kafka.group.is_none() {
            // Two lakes in one group would each get only some of the partitions.
            kafka.group = Some(format!("tracelake-{}", lake.id().await?));
        }
        kafka.check()?;
        let sources = kafka.topics.iter().map(|topic| Ok((topic.clone(), Source::new(settings, &mapping_of(topic))?)));
        let health =
            ConsumerHealth { kafka_fault: Some("not yet connected to Kafka".into()), ..ConsumerHealth::default() };
        Ok(Self {
            lake: lake.clone(),
            sources: Arc::new(sources.collect::<Result<_>>()?),
            habits: Arc::new(
                kafka.topics.iter().map(|topic| (topic.clone(), Remembered::new(format!("topics/{topic}")))).collect(),
            ),
            settings: kafka,
            id: uuid::Uuid::new_v4().to_string(),
            health: Arc::new(Mutex::new(health)),
            meters: Meters::new("kafka"),
        })
    }

    pub(crate) fn meters(&self) -> &Meters {
        &self.meters
    }

    pub fn health(&self) -> ConsumerHealth {
        self.health.lock().clone()
    }

    /// Reads every partition up to its present end, without joining the group.
    pub async fn load(&self) -> Result<Summary> {
        self.run(Extent::ToPresentEnd, CancellationToken::new()).await
    }

    /// Tells the refresh that spans may be waiting in these topics. Call it before a refresh can start.
    pub async fn announce(&self) -> Result<()> {
        let partitions = self.settings.topics.iter().map(|topic| (partition::progress_name(topic, 0), None)).collect();
        Ok(progress::report(&self.lake, &self.id, ProgressReport { partitions, ..ProgressReport::default() }).await?)
    }

    /// A session's own report says which partitions there are, and a topic that does not exist holds no spans.
    async fn withdraw_announcement(&self) -> Result<()> {
        Ok(progress::withdraw(&self.lake, &self.id).await?)
    }

    /// Reads as a member of the group until it is stopped, outlasting outages of Kafka and of the store.
    pub async fn follow(&self, stop: CancellationToken) -> Result<()> {
        while !stop.is_cancelled() {
            match self.run(Extent::Endless, stop.clone()).await {
                Ok(_) => {}
                Err(error @ (IngestError::Kafka(_) | IngestError::NoSuchTopic(_) | IngestError::Lake(_))) => {
                    tracing::error!(%error, "cannot consume; trying again");
                    let mut health = ConsumerHealth::default();
                    let place = if matches!(error, IngestError::Lake(_)) {
                        &mut health.problem
                    } else {
                        &mut health.kafka_fault
                    };
                    *place = Some(error.to_string());
                    *self.health.lock() = health;
                    let is_missing = matches!(error, IngestError::NoSuchTopic(_));
                    let _ = if is_missing { self.withdraw_announcement().await } else { self.announce().await };
                    stop.run_until_cancelled(tokio::time::sleep(RECONNECT_DELAY)).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn run(&self, extent: Extent, stop: CancellationToken) -> Result<Summary> {
        let reader = self.clone();
        let runtime = tokio::runtime::Handle::current();
        tokio::task::spawn_blocking(move || match Session::connect(reader, runtime, extent, &stop)? {
            Some(session) => session.run(&stop),
            None => Ok(Summary::default()),
        })
        .await?
    }
}
