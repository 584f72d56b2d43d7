//! OTLP protobuf from Apache Kafka: the cost of a backlog, and the delay under steady traffic.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;
use tracelake_ingest::{KafkaSettings, reach_brokers};
use tracelake_traffic::Encoding;
use tracelake_traffic::TopicWriter;

use crate::files::Traffic;
use crate::support::broker::{Broker, PARTITIONS, client};
use crate::support::{Server, command, measured, quantile, tracelake};
use crate::{TASKS_A_DAY, own_row, row};

const DISCARD: &str = "discard";
/// Tasks take a while, so spans reach their full rate only after this.
const WARM_UP: Duration = Duration::from_secs(40);
const STEADY: Duration = Duration::from_secs(60);
/// At about nine spans each, a little over 20,000 spans a second.
const TASKS_A_SECOND: u64 = 2300;
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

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
    let broker = Broker::start(&["backlog", "live"])?;
    let (brokers, lake) = (&broker.address(), broker.folder.path().join("lake"));

    let backlog = ["--brokers", brokers, "--topic", "backlog"];
    let settings =
        KafkaSettings { brokers: brokers.clone(), topics: vec!["backlog".into()], ..KafkaSettings::default() };
    let writer = TopicWriter::new(reach_brokers(&settings)?, "backlog")?;
    traffic.send(Encoding::OtlpProto, |message| Ok(writer.send(message)?))?;
    writer.flush()?;
    let ours = measured(command(&lake).arg("ingest").args(backlog))?;
    let tasks = tracelake(&lake, &["sql", "SELECT count(*) FROM tasks", "--format", "csv"])?;
    ensure!(String::from_utf8(tasks)?.lines().last() == Some(&TASKS_A_DAY.to_string()), "tasks are missing");
    let ceiling = measured(Command::new(std::env::current_exe()?).args([DISCARD, brokers]))?;
    row("Protobuf from Kafka, CPU-s; the peers' OTLP JSON", ours.cpu_seconds, peers_cpu_seconds);
    own_row("Its rate, as a share of a consumer's that discards", ceiling.cpu_seconds / ours.cpu_seconds);
    own_row("Protobuf from Kafka, peak MiB", ours.peak_mib);
    freshness(brokers, &broker.folder.path().join("live"))
}

fn freshness(brokers: &str, lake: &Path) -> Result<()> {
    let flags = ["--brokers", brokers, "--topic", "live"];
    let (server, seconds) = (Server::start(lake, &flags.map(AsRef::as_ref))?, (WARM_UP + STEADY).as_secs() + 10);
    let size = format!("generate --live --duration {seconds}s --tasks {}", seconds * TASKS_A_SECOND);
    let mut generator = command(lake).args(size.split(' ')).args(flags).stderr(Stdio::null()).spawn()?;
    std::thread::sleep(WARM_UP);
    let stored = || server.send("POST /api/v1/sql", &json!({ "sql": "SELECT count(*) AS n FROM spans" }).to_string());
    let (before, delays, after) = (stored(), probe(brokers, &server), stored());
    generator.kill().and_then(|()| generator.wait())?;
    let spans = after?[0]["n"].as_f64().zip(before?[0]["n"].as_f64()).map(|(after, before)| after - before);
    let (delays, elapsed) = delays?;
    own_row("Steady traffic, spans a second", spans.context("no count")? / elapsed);
    own_row("From produce to `tasks`, median, s", quantile(delays.clone(), 0.5));
    own_row("From produce to `tasks`, p99, s", quantile(delays, 0.99));
    own_row("The server's peak MiB", server.mebibytes("VmHWM")?);
    Ok(())
}

/// Sends marked tasks and watches for them, while asking what the open overview asks. Also gives the time taken.
fn probe(brokers: &str, server: &Server) -> Result<(Vec<f64>, f64)> {
    let (producer, started): (BaseProducer, _) = (client(brokers).create()?, Instant::now());
    let (sent, mut delays) = (Mutex::new(HashMap::new()), Vec::new());
    let count = (STEADY.as_millis() / PROBE_INTERVAL.as_millis()) as usize;
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for number in 0..count {
                let record =
                    json!({ "trace_id": format!("probe-{number}"), "agent": "probe", "success": true }).to_string();
                if let Ok(mut sent) = sent.lock() {
                    sent.insert(format!("probe-{number}"), Instant::now());
                }
                let _ = producer.send(BaseRecord::<(), _>::to("live").payload(&record));
                std::thread::sleep(PROBE_INTERVAL);
            }
        });
        let dashboard = threads.spawn(|| {
            while started.elapsed() < STEADY {
                server.send("GET /api/v1/overview?since=24h", "").and(server.send("GET /api/v1/status", ""))?;
                std::thread::sleep(Duration::from_secs(3));
            }
            anyhow::Ok(())
        });
        let query = json!({ "sql": "SELECT trace_id FROM tasks WHERE agent = 'probe'", "since": "60s" }).to_string();
        while delays.len() < count {
            ensure!(started.elapsed() < 3 * STEADY, "only {} of {count} probes arrived in time", delays.len());
            for task in server.send("POST /api/v1/sql", &query)?.as_array().context("no rows")? {
                let sent_at = sent.lock().ok().and_then(|mut sent| sent.remove(task["trace_id"].as_str()?));
                delays.extend(sent_at.map(|time| time.elapsed().as_secs_f64()));
            }
            std::thread::sleep(PROBE_INTERVAL);
        }
        dashboard.join().unwrap_or(Ok(()))
    })?;
    Ok((delays, started.elapsed().as_secs_f64()))
}
