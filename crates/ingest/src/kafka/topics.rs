//! What a consumer knows of its topics. One that cannot be read must not stop the others.

use std::collections::BTreeMap;

use super::client::PartitionId;
use super::cluster::{Cluster, Topic};
use super::partition::progress_name;
use crate::IngestError;
use crate::error::Result;

pub(super) struct Topics {
    readable: BTreeMap<String, Topic>,
    /// Each with why it cannot be read.
    unreadable: BTreeMap<String, IngestError>,
}

impl Topics {
    /// Fails if none can be read, or if one cannot and `needs_all` is set.
    pub(super) fn find(cluster: &Cluster, names: &[String], needs_all: bool) -> Result<Self> {
        let mut topics = Self { readable: BTreeMap::new(), unreadable: BTreeMap::new() };
        for name in names {
            match cluster.describe(name) {
                Ok(topic) => drop(topics.readable.insert(name.clone(), topic)),
                Err(error) => drop(topics.unreadable.insert(name.clone(), error)),
            }
        }
        if (needs_all || topics.readable.is_empty())
            && let Some((_, error)) = topics.unreadable.pop_first()
        {
            return Err(error);
        }
        match topics.fault() {
            Some(fault) if needs_all => Err(IngestError::Kafka(fault)),
            _ => Ok(topics),
        }
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.readable.keys().map(String::as_str).collect()
    }

    pub(super) fn partitions(&self) -> Vec<PartitionId> {
        let ids = |(name, topic): (&String, &Topic)| -> Vec<_> {
            topic.partitions.iter().map(|partition| (name.clone(), *partition)).collect()
        };
        self.readable.iter().flat_map(ids).collect()
    }

    /// The partition's name in the lake.
    pub(super) fn source_of(&self, (topic, partition): &PartitionId) -> String {
        format!("{}/{partition}", self.readable.get(topic).map_or("", |topic| &topic.identity))
    }

    pub(super) fn has_leader(&self, (topic, partition): &PartitionId) -> bool {
        self.readable.get(topic).is_some_and(|topic| !topic.leaderless.contains(partition))
    }

    /// The names under which progress waits for the topics that may hold records and cannot be read.
    pub(super) fn awaited(&self) -> impl Iterator<Item = String> {
        let exists = |(_, error): &(&String, &IngestError)| !matches!(error, IngestError::NoSuchTopic(_));
        self.unreadable.iter().filter(exists).map(|(name, _)| progress_name(name, 0))
    }

    /// Why some of it cannot be read, if that is so.
    pub(super) fn fault(&self) -> Option<String> {
        if let Some(error) = self.unreadable.values().next() {
            return Some(error.to_string());
        }
        let (topic, partition) = self.partitions().into_iter().find(|id| !self.has_leader(id))?;
        Some(format!("partition {partition} of `{topic}` has no leader; start a broker that holds it"))
    }

    /// Learns of added partitions and of leaders. Gives why the session must start afresh, if it must.
    pub(super) fn look_again(&mut self, cluster: &Cluster) -> Result<Option<String>> {
        for (name, known) in &mut self.readable {
            let topic = match cluster.describe(name) {
                Err(IngestError::NoSuchTopic(problem)) => return Ok(Some(problem)),
                described => described?,
            };
            if topic.identity != known.identity {
                // Every offset in hand is the old topic's.
                return Ok(Some(format!("the topic `{name}` was recreated; it will be read from its start")));
            }
            *known = topic;
        }
        let mended = self.unreadable.keys().find(|name| cluster.describe(name).is_ok());
        Ok(mended.map(|name| format!("the topic `{name}` can now be read, and will be")))
    }
}
