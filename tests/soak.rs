//! Three servers consume from Kafka into S3 under load, while they, the broker and the store are disturbed.
//!
//! `TRACELAKE_TEST_KILLS`, `TRACELAKE_TEST_REBALANCES` and `TRACELAKE_TEST_SEED` give a longer or another run.
//! `TRACELAKE_TEST_RATE` gives one with that many spans a second, which needs an optimised program.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};
use tracelake_traffic::{Encoding, Scenario, Timeline, encode};

use crate::kafka::{produce, producer};
use crate::messages::{HOUR, START};
use crate::real_kafka::Topic;
use crate::real_servers::{Broker, S3};
use crate::real_store::{wait_for_outage, wait_until_ready};
use crate::support::{Sandbox, Server, TASK_TRUTH, assert_truth, eventually};

const PATIENCE: Duration = Duration::from_secs(120);
const STORED: &str = "stored a batch";
const ASSIGNED: &str = "consuming";
/// It joins and leaves. The others are static members, so that a killed one's successor need not wait for its eviction.
const VISITOR: usize = 2;

#[derive(Debug, Clone, Copy)]
enum Disturbance {
    Kill,
    KillLeaseHolder,
    JoinOrLeave,
    PauseUntilEvicted,
    RestartBroker,
    RestartStore,
    AddPartitions,
    RenameGroup,
    AbortTransaction,
}

struct Cluster<'a> {
    sandbox: &'a Sandbox,
    topic: &'a Topic,
    broker: &'a Broker,
    s3: S3,
    partitions: &'a AtomicI32,
    group: u32,
    servers: Vec<Server>,
    rng: ChaCha8Rng,
}

impl Cluster<'_> {
    fn start(&self, member: usize) -> Server {
        let identity = if member == VISITOR { String::new() } else { format!("-X group.instance.id=member-{member}") };
        let timing =
            "-X session.timeout.ms=6000 -X heartbeat.interval.ms=300 -X topic.metadata.refresh.interval.ms=1000";
        let flags = format!("{} --group group-{} {timing} {identity}", self.topic.flags(), self.group);
        self.sandbox.serve_with(&[("TRACELAKE_LOG", "off,tracelake=debug")], &flags)
    }

    /// At any moment of the half second in which a batch fills and commits, or a refresh comes round.
    fn kill(&mut self, member: usize) {
        std::thread::sleep(Duration::from_millis(self.rng.random_range(0..700)));
        self.servers[member].signal(Signal::SIGKILL);
        self.servers[member] = self.start(member);
    }

    fn disturb(&mut self, disturbance: Disturbance) {
        let member = self.rng.random_range(0..VISITOR);
        match disturbance {
            Disturbance::Kill => {
                self.servers[member].wait_for_log(STORED);
                self.kill(member);
            }
            Disturbance::KillLeaseHolder => {
                let holder = || self.servers.iter().position(|server| server.metric("leader") == Some(1.0));
                let mut found = None;
                assert!(eventually(|| holder().inspect(|holder| found = Some(*holder)).is_some()));
                self.servers[found.unwrap()].wait_for_log("refreshed");
                self.kill(found.unwrap());
            }
            Disturbance::JoinOrLeave => {
                self.servers[0].wait_for_log(STORED);
                let before = self.servers[0].log().matches(ASSIGNED).count();
                match self.servers.len() > VISITOR {
                    true => assert_eq!(self.servers.remove(VISITOR).terminate(), Some(0)),
                    false => self.servers.push(self.start(VISITOR)),
                }
                self.servers[0].wait_until("a rebalance", || self.servers[0].log().matches(ASSIGNED).count() > before);
                self.servers.last().unwrap().wait_for_log(STORED);
            }
            Disturbance::PauseUntilEvicted => {
                self.servers.iter().for_each(|server| server.wait_for_next(STORED));
                let (paused, other) = (&self.servers[member], &self.servers[1 - member]);
                paused.signal(Signal::SIGSTOP);
                other.wait_for_next(ASSIGNED);
                // Long enough for the log to be trimmed under it.
                (0..40).for_each(|_| other.wait_for_next(STORED));
                paused.signal(Signal::SIGCONT);
                paused.wait_for_next(ASSIGNED);
            }
            Disturbance::RestartBroker => {
                self.broker.script("stop");
                self.servers[member]
                    .wait_until("the outage to show", || self.servers[member].get("/readyz").1.contains(", but "));
                self.broker.script("start");
                self.servers[member].wait_for_next(STORED);
            }
            Disturbance::RestartStore => {
                self.s3.kill();
                self.servers.iter().for_each(wait_for_outage);
                self.s3.start();
                self.servers.iter().for_each(wait_until_ready);
            }
            Disturbance::AddPartitions => {
                let more = NewPartitions::new(&self.topic.name, 7);
                let added =
                    futures::executor::block_on(self.topic.admin.create_partitions([&more], &AdminOptions::new()));
                added.unwrap().remove(0).unwrap();
                self.partitions.store(7, Ordering::SeqCst);
            }
            // For a while two groups read every partition.
            Disturbance::RenameGroup => {
                self.group += 1;
                for member in 0..self.servers.len() {
                    self.servers[member] = self.start(member);
                    self.servers[member].wait_for_log(ASSIGNED);
                    std::thread::sleep(Duration::from_secs(2));
                }
            }
            Disturbance::AbortTransaction => {
                let producer = producer(&self.topic.brokers, &[("transactional.id", "aborter")]);
                producer.init_transactions(PATIENCE).unwrap();
                producer.begin_transaction().unwrap();
                produce(&producer, &self.topic.name, ["{\"success\":false}"; 20]);
                producer.abort_transaction(PATIENCE).unwrap();
            }
        }
    }
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(format!("TRACELAKE_TEST_{name}")).ok().map(|text| text.parse().unwrap())
}

/// Sends until it is stopped. Gives the number of spans and scores, of records that are neither, and the true tasks.
fn send(topic: &Topic, partitions: &AtomicI32, stop: &AtomicBool) -> (u64, u64, Vec<Value>) {
    let settings = [("enable.idempotence", "true"), ("topic.metadata.refresh.interval.ms", "500")];
    let (producer, mut rng) = (producer(&topic.brokers, &settings), ChaCha8Rng::seed_from_u64(0));
    let (mut facts, mut rejects, mut truth) = (0, 0, Vec::new());
    let (rate, started) = (setting("RATE"), Instant::now());
    let (tasks, in_a_message, pause) = if rate.is_some() { (200, 100, 0) } else { (10, 4, 8) };
    for seed in (0..).take_while(|_| !stop.load(Ordering::SeqCst)) {
        let is_due_after = Duration::from_secs_f64(rate.map_or(0.0, |rate| facts as f64 / rate as f64));
        std::thread::sleep(is_due_after.saturating_sub(started.elapsed()));
        let timeline = Timeline::new(&Scenario::steady(seed, START, HOUR, tasks), |task| truth.push(json!(task)));
        let records: Vec<_> = timeline.map(|delivery| delivery.record).collect();
        (facts, rejects) = (facts + records.len() as u64, rejects + 1);
        let encodings = [Encoding::Flat, Encoding::OtlpJson, Encoding::OtlpProto].into_iter().cycle();
        let messages =
            records.chunks(in_a_message).zip(encodings).flat_map(|(chunk, encoding)| encode(chunk, encoding));
        for message in messages.chain([b"nonsense".to_vec()]) {
            let partition = rng.random_range(0..partitions.load(Ordering::SeqCst));
            let record = || BaseRecord::<(), _>::to(&topic.name).partition(partition).payload(&message);
            // A partition that was just added is refused until the producer has heard of it.
            assert!(eventually(|| producer.send(record()).is_ok()));
            producer.poll(Duration::from_millis(pause));
        }
    }
    println!("sent {:.0} spans and scores a second", facts as f64 / started.elapsed().as_secs_f64());
    producer.flush(PATIENCE).unwrap();
    (facts, rejects, truth)
}

#[test]
#[ignore = "needs Apache Kafka and MinIO"]
fn a_disturbed_run_ends_as_an_undisturbed_one() {
    use Disturbance::*;
    let number = |name: &str, usual| setting(name).unwrap_or(usual);
    let (kills, rebalances, mut rng) =
        (number("KILLS", 10), number("REBALANCES", 4), ChaCha8Rng::seed_from_u64(number("SEED", 1) as u64));
    let mut plan = vec![PauseUntilEvicted, RestartBroker, RestartStore, AddPartitions, RenameGroup, AbortTransaction];
    plan.extend(
        (0..kills).map(|kill| if kill % 10 == 0 { KillLeaseHolder } else { Kill }).chain(vec![JoinOrLeave; rebalances]),
    );
    plan.shuffle(&mut rng);

    let (broker, s3, partitions, stop) = (Broker::new(), S3::new(), AtomicI32::new(4), AtomicBool::new(false));
    let (topic, sandbox) = (Topic::at(broker.address(), 4), s3.sandbox());
    sandbox.configure("[upkeep]\ngrace = '10s'");
    let mut cluster = Cluster {
        sandbox: &sandbox,
        topic: &topic,
        broker: &broker,
        s3,
        partitions: &partitions,
        group: 0,
        servers: Vec::new(),
        rng,
    };
    cluster.servers = (0..=VISITOR).map(|member| cluster.start(member)).collect();
    let (facts, rejects, truth) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| send(&topic, &partitions, &stop));
        let disturbed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for disturbance in &plan {
                println!("{disturbance:?}");
                cluster.disturb(*disturbance);
            }
        }));
        stop.store(true, Ordering::SeqCst);
        disturbed.map(|()| sender.join().unwrap()).unwrap()
    });
    let stored = || (sandbox.count("spans") + sandbox.count("scores"), sandbox.count("rejects"));
    cluster.servers[0].wait_until("every record", || stored().0 >= facts && stored().1 >= rejects);
    cluster.servers.drain(..).for_each(|server| assert_eq!(server.terminate(), Some(0)));
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0).says("nothing new");
    println!("{kills} kills and {rebalances} joins or leaves, over {facts} spans and scores and {rejects} rejects");

    assert_eq!(stored(), (facts, rejects));
    assert_truth(&sandbox.sql(TASK_TRUTH), truth, "");
    println!("{}", sandbox.sh("verify").exits(0).out);
    let undisturbed = Sandbox::new();
    undisturbed.sh(&format!("ingest {}", topic.flags())).exits(3);
    for rows in [
        "* EXCEPT (received_at, sent_at) FROM spans",
        "* EXCEPT (received_at) FROM scores",
        "* EXCEPT (received_at) FROM rejects",
        "* FROM calls",
        "* FROM tasks",
    ] {
        let [found, expected] = [&sandbox, &undisturbed].map(|sandbox| {
            let csv = sandbox.run(&["sql", &format!("SELECT {rows}"), "--format", "csv"]).exits(0).out;
            let mut lines: Vec<_> = csv.lines().map(String::from).collect();
            lines.sort();
            lines
        });
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{rows}"));
        assert_eq!(found.len(), expected.len(), "{rows}");
    }
}
