//! Apache Kafka on loopback, from `scripts/kafka`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tracelake_traffic::TopicWriter;

use super::{free_address, output_of};

pub(crate) const PARTITIONS: i32 = 4;

/// Killed when dropped.
pub(crate) struct Broker {
    pub(crate) folder: tempfile::TempDir,
    port: u16,
}

pub(crate) fn client(brokers: &str) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", brokers).set("enable.metrics.push", "false").clone()
}

impl Broker {
    pub(crate) fn start(topics: &[&str]) -> Result<Self> {
        let broker = Self { folder: tempfile::tempdir()?, port: free_address()?.port() };
        broker.script("start")?;
        let admin: AdminClient<DefaultClientContext> = client(&broker.address()).create()?;
        let topics: Vec<_> =
            topics.iter().map(|name| NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(1))).collect();
        ensure!(
            futures::executor::block_on(admin.create_topics(&topics, &AdminOptions::new()))?.iter().all(Result::is_ok)
        );
        Ok(broker)
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub(crate) fn writer(&self, topic: &str) -> Result<TopicWriter> {
        Ok(TopicWriter::new(client(&self.address()), topic)?)
    }

    fn script(&self, action: &str) -> Result<Vec<u8>> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/kafka");
        output_of(Command::new(script).arg(action).arg(self.folder.path()).arg(self.port.to_string()))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.script("stop");
    }
}
