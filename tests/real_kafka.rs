//! Against Apache Kafka, as `scripts/kafka` starts it. `TRACELAKE_TEST_KAFKA` is the folder that it was given.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::Producer;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::json;

use crate::kafka::{produce, producer};
use crate::libraries::{assert_catalogue_matches_pydantic_ai, assert_expected};
use crate::support::{ModelAnswer, ModelServer, Sandbox, eventually, from_environment, now_seconds, repository};

const PATIENCE: Duration = Duration::from_secs(60);

/// A new topic, deleted when dropped.
pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) brokers: String,
    pub(crate) admin: AdminClient<DefaultClientContext>,
}

fn listener(protocol: &str) -> String {
    let settings =
        std::fs::read_to_string(format!("{}/server.properties", from_environment("TRACELAKE_TEST_KAFKA"))).unwrap();
    settings.split(&format!("{protocol}://")).nth(1).unwrap().split(',').next().unwrap().into()
}

impl Topic {
    pub(crate) fn new(partitions: i32) -> Self {
        Self::at(listener("PLAINTEXT"), partitions)
    }

    pub(crate) fn at(brokers: String, partitions: i32) -> Self {
        Self::named(brokers, &format!("test-{:x}", rand::random::<u64>()), partitions)
    }

    pub(crate) fn named(brokers: String, name: &str, partitions: i32) -> Self {
        let admin = ClientConfig::new()
            .set("bootstrap.servers", &brokers)
            .set("enable.metrics.push", "false")
            .create()
            .unwrap();
        let topic = Self { name: name.into(), brokers, admin };
        topic.create(partitions);
        topic
    }

    fn create(&self, partitions: i32) {
        let topic = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1));
        assert!(eventually(|| futures::executor::block_on(self.admin.create_topics([&topic], &AdminOptions::new()))
            .is_ok_and(|results| results[0].is_ok())));
        assert!(eventually(|| (0..partitions).all(|partition| self
            .admin
            .inner()
            .fetch_watermarks(&self.name, partition, Duration::from_secs(1))
            .is_ok())));
    }

    fn delete(&self) {
        let _ = futures::executor::block_on(self.admin.delete_topics(&[&self.name], &AdminOptions::new()));
    }

    pub(crate) fn flags(&self) -> String {
        format!("--brokers {} --topic {}", self.brokers, self.name)
    }

    pub(crate) fn send_tasks(&self, count: usize) {
        produce(&producer(&self.brokers, &[]), &self.name, vec!["{\"success\":true}"; count]);
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        self.delete();
    }
}

#[test]
#[ignore = "needs Apache Kafka"]
fn recorded_traces_give_their_tokens_under_every_codec() {
    let recordings = ["pydantic-ai", "openinference-openai-agents", "otel-genai-clients"]
        .map(|name| repository().join("fixtures/traces").join(name));
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    let mut spans = 0;
    for (index, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let producer = producer(&topic.brokers, &[("compression.type", codec)]);
        for folder in &recordings {
            match index % 2 {
                0 => produce(&producer, &topic.name, [std::fs::read(folder.join("traces.pb")).unwrap()]),
                _ => produce(
                    &producer,
                    &topic.name,
                    std::fs::read_to_string(folder.join("traces.jsonl")).unwrap().lines(),
                ),
            }
            spans += crate::support::read_json(folder.join("expected.json"))["spans"].as_u64().unwrap();
        }
    }
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    assert_eq!(sandbox.count("spans"), spans);
    assert_eq!(assert_expected(&sandbox, &recordings), 14);
    assert_catalogue_matches_pydantic_ai(&sandbox, 11);
}

/// Sends generated traffic, and gives the number of records.
fn generate(sandbox: &Sandbox, topic: &Topic, tasks: u32) -> u64 {
    let flags = format!("--tasks {tasks} --start 2026-11-02 --truth truth.jsonl");
    sandbox.sh(&format!("generate {flags} --encoding mixed {}", topic.flags())).exits(0);
    sandbox.sh(&format!("generate {flags}")).exits(0).out.lines().count() as u64
}

#[test]
#[ignore = "needs Apache Kafka"]
fn killing_the_consumer_mid_stream_loses_and_doubles_nothing() {
    let (topic, sandbox) = (Topic::new(3), Sandbox::new());
    let records = generate(&sandbox, &topic, 6000);
    // Small fetches stretch the stream, and a group for each life spares waiting for the last to be evicted.
    let slowly = "-X fetch.message.max.bytes=4000 -X queued.min.messages=1 -X fetch.queue.backoff.ms=100";
    let commits = || sandbox.path("lake/spans/_delta_log").read_dir().map_or(0, Iterator::count);
    for life in 0..5 {
        let (server, before) =
            (sandbox.serve(&format!("{} --group {}-{life} {slowly}", topic.flags(), topic.name)), commits());
        server.wait_until("a commit", || commits() > before);
        std::thread::sleep(Duration::from_millis(130 * life));
        drop(server);
        assert!(sandbox.count("spans") + sandbox.count("scores") < records, "the stream ended before kill {life}");
    }
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    assert_eq!(sandbox.count("spans") + sandbox.count("scores"), records);
    sandbox.assert_tasks_are_the_truth();
}

#[test]
#[ignore = "needs Apache Kafka"]
fn consumers_of_one_group_share_a_topic_and_take_over_from_each_other() {
    for strategy in ["range", "cooperative-sticky"] {
        let (topic, sandbox) = (Topic::new(4), Sandbox::new());
        let flags = format!("{} -X partition.assignment.strategy={strategy}", topic.flags());
        let (first, second) = (sandbox.serve(&flags), sandbox.serve(&flags));
        [&first, &second].into_iter().for_each(|server| server.wait_for_log("partitions=2"));
        let records = std::thread::scope(|scope| {
            let sender = scope.spawn(|| generate(&sandbox, &topic, 2000));
            first.wait_until("some spans", || sandbox.count("spans") > 0);
            assert_eq!(first.terminate(), Some(0));
            sender.join().unwrap()
        });
        second.wait_until("every record", || sandbox.count("spans") + sandbox.count("scores") >= records);
        second.wait_until("every task to close", || sandbox.count("tasks WHERE state <> 'running'") == 2000);
        assert_eq!(second.terminate(), Some(0));
        assert_eq!(sandbox.count("spans") + sandbox.count("scores"), records);
        sandbox.assert_tasks_are_the_truth();
    }
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_recreated_topic_is_read_from_its_start() {
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    topic.send_tasks(5);
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    topic.delete();
    topic.create(1);
    topic.send_tasks(7);
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    assert_eq!(sandbox.count("tasks"), 12);
}

#[test]
#[ignore = "needs Apache Kafka"]
fn records_that_kafka_deleted_first_are_reported() {
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    topic.send_tasks(2);
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    topic.send_tasks(8);
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&topic.name, 0, Offset::Offset(6)).unwrap();
    futures::executor::block_on(topic.admin.delete_records(&before, &AdminOptions::new())).unwrap();
    sandbox.sh(&format!("ingest {}", topic.flags())).exits(3).says("deleted offsets 2 to 5");
    assert_eq!((sandbox.count("tasks"), sandbox.table("SELECT cause FROM rejects")), (6, json!([["expired"]])));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn aborted_transactions_are_left_out_and_their_markers_stall_nothing() {
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    let producer = producer(&topic.brokers, &[("transactional.id", &topic.name)]);
    producer.init_transactions(PATIENCE).unwrap();
    for success in [true, false] {
        producer.begin_transaction().unwrap();
        produce(&producer, &topic.name, vec![json!({ "success": success }).to_string(); 3]);
        if success { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    }
    for _ in 0..2 {
        sandbox.sh(&format!("ingest {}", topic.flags())).exits(0);
    }
    assert_eq!(sandbox.table("SELECT success, count(*) FROM tasks GROUP BY success"), json!([[true, 3]]));
}

#[test]
#[ignore = "needs Apache Kafka"]
fn tls_and_scram_settings_reach_the_client() {
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    topic.send_tasks(3);
    let ingest = |password: &str| {
        sandbox.configure(&format!(
            "[kafka.properties]\n'security.protocol' = 'SASL_SSL'\n'sasl.mechanism' = 'SCRAM-SHA-256'\n'sasl.username' = 'tracelake'
             'sasl.password' = '{password}'\n'ssl.ca.location' = '{}/ca.pem'",
            from_environment("TRACELAKE_TEST_KAFKA")
        ));
        sandbox.sh(&format!("ingest --brokers {} --topic {}", listener("SASL_SSL"), topic.name))
    };
    ingest("wrong").exits(1).says("Authentication failed");
    ingest("tracelake").exits(0).says("Stored 3 spans");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_missing_topic_stops_no_other_and_is_read_once_it_exists() {
    let (present, sandbox) = (Topic::new(1), Sandbox::new());
    let missing = Topic::new(1);
    missing.delete();
    present.send_tasks(2);
    let server = sandbox.serve(&format!("{} --topic {}", present.flags(), missing.name));
    server.wait_until("the topic that exists", || sandbox.count("tasks") == 2);
    server.wait_until("the fault to show", || server.get("/readyz").1.contains("does not exist"));
    assert_eq!(server.get("/readyz").0, 200);
    server.wait_until("the watermark to move", || server.metric("lag_seconds").is_some_and(|lag| lag < 5.0));
    missing.create(1);
    missing.send_tasks(3);
    server.wait_until("the new topic", || sandbox.count("tasks") == 5);
}

fn over_tls(topic: &Topic) -> String {
    let authority = format!("{}/ca.pem", from_environment("TRACELAKE_TEST_KAFKA"));
    format!("--brokers {} --topic {} -X ssl.ca.location={authority}", listener("SASL_SSL"), topic.name)
}

#[test]
#[ignore = "needs Apache Kafka"]
fn tokens_from_an_issuer_are_renewed_while_a_server_consumes() {
    // By `printf lake:secret | base64`, in lower case.
    let issuer =
        ModelServer::start(|request, _| match request.head.contains("authorization: basic bgfrztpzzwnyzxq=") {
            true => ModelAnswer::Http(
                200,
                "",
                json!({ "access_token": format!("until-{}", 1000 * (now_seconds() + 7)), "expires_in": 6 }),
            ),
            false => ModelAnswer::error(401, "", "invalid_client"),
        });
    let (topic, sandbox) = (Topic::new(1), Sandbox::new());
    let flags = |secret: &str| {
        let settings = ["method=oidc", "client.id=lake", "scope=kafka", "extensions=pool=one"].map(String::from);
        let settings = settings
            .into_iter()
            .chain([format!("client.secret={secret}"), format!("token.endpoint.url={}", issuer.url)]);
        over_tls(&topic) + &settings.map(|setting| format!(" -X sasl.oauthbearer.{setting}")).collect::<String>()
    };
    sandbox.sh(&format!("ingest {}", flags("wrong"))).exits(1).says("client error (401");

    let server = sandbox.serve(&flags("secret"));
    server.wait_for_log("consuming");
    let started = now_seconds();
    server.wait_until("the first tokens to expire", || now_seconds() > started + 8);
    sandbox.sh(&format!("generate --tasks 5 {}", flags("secret"))).exits(0);

    server.wait_until("the tasks", || sandbox.count("tasks") == 5);
    assert!(!server.log().contains("cannot consume"), "{}", server.log());
    assert_eq!(issuer.requests()[1].body, "grant_type=client_credentials&scope=kafka");
}

#[test]
#[ignore = "needs Apache Kafka"]
fn a_token_for_msk_is_made_from_the_aws_credentials() {
    let (topic, mut sandbox) = (Topic::new(1), Sandbox::new());
    topic.send_tasks(3);
    let aws = [("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_REGION", "eu-west-1")];
    sandbox.environment.extend(aws.map(|(name, value)| (name, value.into())));

    sandbox.sh(&format!("ingest {} -X sasl.mechanism=AWS_MSK_IAM", over_tls(&topic))).exits(0).says("Stored 3 spans");
}
