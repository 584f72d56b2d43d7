//! Steady traffic from Apache Kafka: its cost beside a backlog's, its delay, and how two refreshers divide it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::json;
use tracelake_store::system_clock;
use tracelake_traffic::{Encoding, Scenario, Timeline};

use crate::own_row;
use crate::support::broker::{Broker, client};
use crate::support::{Server, command, count, measured, quantile, serve};
use crate::traffic::in_messages;

/// Tasks take a while, so spans near their full rate only after this.
const WARM_UP: Duration = Duration::from_secs(25);
const STEADY: Duration = Duration::from_secs(25);
/// At about nine spans each, a little over 60,000 spans a second.
const TASKS_A_SECOND: u64 = 8500;
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
const PROBED: &str = "probed";

struct Live {
    broker: Broker,
    /// With when each is due. They are made beforehand, since making them takes as long as storing them.
    messages: Vec<(Duration, Vec<u8>)>,
}

impl Live {
    fn lake(&self, name: &str) -> PathBuf {
        self.broker.folder.path().join(name)
    }

    /// The topic and the lake have the same name.
    fn consume(&self, topic: &str, flags: &str) -> Result<Server> {
        serve(&self.lake(topic), &format!("--brokers {} --topic {topic} {flags}", self.broker.address()))
    }

    /// Sends the traffic in its own time. `watch` begins when the rate is steady.
    fn play<T>(&self, topic: &str, watch: impl FnOnce() -> Result<T>) -> Result<T> {
        let (writer, started) = (self.broker.writer(topic)?, Instant::now());
        std::thread::scope(|threads| {
            let sender = threads.spawn(|| {
                for (due, message) in &self.messages {
                    std::thread::sleep(due.saturating_sub(started.elapsed()));
                    writer.send(message)?;
                }
                writer.flush()
            });
            std::thread::sleep(WARM_UP);
            let watched = watch();
            sender.join().map_err(|_| anyhow!("the sender failed"))??;
            watched
        })
    }
}

pub(crate) fn measure() -> Result<()> {
    let length = WARM_UP + STEADY;
    let start = system_clock()();
    let scenario = Scenario::steady(1, start, length, length.as_secs() * TASKS_A_SECOND);
    let deliveries = Timeline::new(&scenario, |_| {}).take_while(|delivery| delivery.at < start.plus(length));
    let mut messages = Vec::new();
    in_messages(deliveries.map(|delivery| delivery.record), Encoding::OtlpProto, |message, time| {
        messages.push((Duration::from_secs_f64(time.unwrap_or(start).millis_since(start) / 1000.0), message));
        Ok(())
    })?;
    let live = Live { broker: Broker::start(&["alone", "divided", PROBED])?, messages };
    cost(&live).and_then(|()| division(&live)).and_then(|()| freshness(&live))
}

fn cost(live: &Live) -> Result<()> {
    let server = live.consume("alone", "--role ingest --role refresh")?;
    live.play("alone", || Ok(()))?;
    server.wait_until_quiet()?;
    let live_seconds = server.cpu_seconds()?;
    drop(server);
    let (backlog, brokers) = (live.lake("backlog"), live.broker.address());
    let loaded = measured(command(&backlog).args(["ingest", "--brokers", &brokers, "--topic", "alone"]))?;
    let closed = "tasks WHERE state = 'finished'";
    ensure!(count(&live.lake("alone"), closed)? == count(&backlog, closed)?, "the two lakes differ");
    own_row("CPU-seconds for a million spans", live_seconds * 1e6 / count(&backlog, "spans")?);
    own_row("That, over the same spans' as a backlog", live_seconds / loaded.cpu_seconds);
    Ok(())
}

fn division(live: &Live) -> Result<()> {
    let _ingester = live.consume("divided", "--role ingest")?;
    let refreshers = [serve(&live.lake("divided"), "--role refresh")?, serve(&live.lake("divided"), "--role refresh")?];
    live.play("divided", || Ok(()))?;
    let [one, other] = [refreshers[0].cpu_seconds()?, refreshers[1].cpu_seconds()?];
    own_row("The busier of two refreshers' share of their CPU", one.max(other) / (one + other));
    Ok(())
}

fn freshness(live: &Live) -> Result<()> {
    let server = live.consume(PROBED, "")?;
    let (rate, delays) = live.play(PROBED, || {
        let (before, started) = (server.metric("spans_total")?, Instant::now());
        let delays = probe(&live.broker.address(), &server)?;
        Ok(((server.metric("spans_total")? - before) / started.elapsed().as_secs_f64(), delays))
    })?;
    own_row("Spans a second", rate);
    own_row("From produce to `tasks`, median, s", quantile(delays.clone(), 0.5));
    own_row("From produce to `tasks`, p99, s", quantile(delays, 0.99));
    own_row("The server's peak MiB", server.mebibytes("VmHWM")?);
    Ok(())
}

/// Sends marked tasks and watches for them, while asking what the open overview asks.
fn probe(brokers: &str, server: &Server) -> Result<Vec<f64>> {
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
                let _ = producer.send(BaseRecord::<(), _>::to(PROBED).payload(&record));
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
    Ok(delays)
}
