//! What a backlog of OTLP protobuf in Apache Kafka costs.

use std::process::Command;

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use tracelake_traffic::Encoding;

use crate::support::broker::{Broker, PARTITIONS, client};
use crate::support::{command, count, measured};
use crate::traffic::Traffic;
use crate::{own_row, row};

const DISCARD: &str = "discard";

/// The ceiling: a consumer that only reads. True if this process was started for that.
pub(crate) fn is_discarding() -> Result<bool> {
    let args: Vec<_> = std::env::args().collect();
    let Some(brokers) = args.get(2).filter(|_| args[1] == DISCARD) else { return Ok(false) };
    let consumer: BaseConsumer =
        client(brokers).set("group.id", DISCARD).set("enable.partition.eof", "true").create()?;
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS)
        .try_for_each(|partition| partitions.add_partition_offset("backlog", partition, Offset::Beginning))?;
    consumer.assign(&partitions)?;
    let ends = consumer.iter().filter(|polled| matches!(polled, Err(KafkaError::PartitionEOF(_))));
    Ok(ends.take(PARTITIONS as usize).count() > 0)
}

pub(crate) fn compare(traffic: Traffic, peers_cpu_seconds: [f64; 2]) -> Result<()> {
    let broker = Broker::start(&["backlog"])?;
    let (brokers, lake) = (&broker.address(), broker.folder.path().join("lake"));
    let writer = broker.writer("backlog")?;
    let tasks = traffic.send(Encoding::OtlpProto, |message| Ok(writer.send(message)?))?;
    writer.flush()?;
    let ours = measured(command(&lake).args(["ingest", "--brokers", brokers, "--topic", "backlog"]))?;
    ensure!(count(&lake, "tasks")? == tasks as f64, "tasks are missing");
    let ceiling = measured(Command::new(std::env::current_exe()?).args([DISCARD, brokers]))?;
    row("Protobuf from Kafka, CPU-s; the peers' OTLP JSON", ours.cpu_seconds, peers_cpu_seconds);
    own_row("Its rate, as a share of a consumer's that discards", ceiling.cpu_seconds / ours.cpu_seconds);
    own_row("Protobuf from Kafka, peak MiB", ours.peak_mib);
    Ok(())
}
