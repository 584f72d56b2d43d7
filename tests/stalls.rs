//! One part's fault stops no other, and is not kept quiet.

use serde_json::{Value, json};
use tracelake_model::{Alert, Reject};
use tracelake_notify::Decision;
use tracelake_store::{Lake, progress, system_clock};
use tracelake_traffic::BuiltInBroker;

use crate::alerts::{LOSING_RULE, outcome};
use crate::kafka::{produce, producer};
use crate::support::{Sandbox, assert_close, now_seconds};

const TASK: &str = r#"{"success":true}"#;

async fn open(sandbox: &Sandbox) -> Lake {
    Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap()
}

#[tokio::test]
async fn a_finished_load_from_kafka_does_not_hold_the_watermark() {
    let broker = BuiltInBroker::start(&["t"], 1).unwrap();
    let sandbox = Sandbox::new();
    produce(&producer(&broker.address(), &[]), "t", [TASK]);
    sandbox.sh(&format!("ingest --brokers {} --topic t", broker.address())).exits(0);
    let lake = open(&sandbox).await;
    let ended = lake.now();
    assert!(progress::watermark(&lake).await.unwrap() >= ended);
}

#[test]
fn a_leaderless_partition_stops_neither_the_others_nor_pushes() {
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    cluster.create_topic("t", 2, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let producer = producer(&brokers, &[]);
    produce(&producer, "t", [TASK]);
    cluster.partition_leader("t", 1, None).unwrap();
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&format!("--brokers {brokers} --topic t"));
    server.wait_until("the led partition", || sandbox.count("spans") == 1);
    server.wait_until("the fault to show", || server.get("/readyz").1.contains("partition 1 of `t` has no leader"));
    assert_eq!(server.get("/readyz").0, 200);

    cluster.partition_leader("t", 1, Some(1)).unwrap();
    server.wait_until("the fault to pass", || server.get("/readyz").1 == "ready\n");
    assert!(!server.log().contains("cannot consume"), "{}", server.log());
}

#[test]
fn a_brokers_restart_does_not_end_the_session() {
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    produce(&producer(&brokers, &[]), "t", [TASK]);
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&format!("--brokers {brokers} --topic t"));
    server.wait_until("the first record", || sandbox.count("spans") == 1);
    cluster.broker_down(1).unwrap();
    server.wait_until("the outage to show", || server.get("/readyz").1.contains("cannot reach Kafka"));
    cluster.broker_up(1).unwrap();
    produce(&producer(&brokers, &[]), "t", [TASK]);
    server.wait_until("the second record", || sandbox.count("spans") == 2);
    assert!(!server.log().contains("cannot consume"), "{}", server.log());
}

#[test]
fn a_slow_rule_delays_no_other_and_raises_an_alert() {
    let sandbox = Sandbox::new();
    let slow = "[[alerts.rule]]\nname = 'endless'\ncondition = 'n > 0'\nsql = 'SELECT count(*) AS n FROM range(3000) a, range(3000) b, range(3000) c WHERE a.value + b.value < c.value * a.value % 7'";
    sandbox.configure(&format!(
        "{}{slow}",
        LOSING_RULE.replace("[alerts]", "[alerts]\ntimeout = '8s'\ndisable = ['drift']")
    ));
    outcome(&sandbox, "a", false);
    let server = sandbox.serve("");
    let failing = "alerts WHERE name = 'check_failing' AND labels ->> 'check' = 'endless'";
    server.wait_until("both alerts", || {
        sandbox.count(failing) == 1 && sandbox.count("alerts WHERE name = 'losing'") == 1
    });
    outcome(&sandbox, "b", false);
    server.wait_until("the other rule to go on", || sandbox.count("alerts WHERE name = 'losing'") == 2);
    assert_eq!(server.terminate(), Some(0));
}

#[tokio::test]
async fn records_that_kafka_deleted_raise_an_alert() {
    let sandbox = Sandbox::with(&[]);
    let lake = open(&sandbox).await;
    let lost =
        Reject { cause: "expired".into(), topic: Some("t".into()), received_at: lake.now(), ..Reject::default() };
    lake.rejects.append(&[lost]).await.unwrap();
    let server = sandbox.serve("");
    server.wait_until("the alert", || sandbox.count("alerts WHERE name = 'records_lost'") == 1);
}

#[tokio::test]
async fn silencing_one_alert_leaves_those_with_further_labels() {
    let sandbox = Sandbox::with(&[]);
    let lake = open(&sandbox).await;
    let alert =
        |id, labels: Value| Alert { id, name: "drift".into(), labels: labels.to_string().into(), ..Alert::default() };
    let alerts = [alert(1, json!({ "metric": "cost" })), alert(2, json!({ "agent": "a", "metric": "cost" }))];
    let ledger = tracelake_notify::AlertLedger::firing(&lake).await.unwrap();
    assert!(ledger.write(alerts.to_vec()).await.unwrap().has_landed());
    sandbox.sh("alerts silence 1 --for 1h").exits(0);
    let (_, silence) = Decision::all(&lake).await.unwrap().remove(0);
    assert_eq!(alerts.map(|alert| silence.silences(&alert, lake.now())), [true, false]);
}

#[test]
fn every_pool_that_is_over_its_budget_is_listed_and_unknown_spend_warns() {
    let spend = |user: u64, usd: f64| json!({ "user_id": format!("u{user}"), "cost_usd": usd, "time": now_seconds() });
    let mut tasks: Vec<Value> = (0..150).map(|user| spend(user, 100.0 + user as f64)).collect();
    for (user, tokens) in [("heavy", 55_000_000), ("light", 5000)] {
        tasks.push(json!({ "user_id": user, "model": "acme-1", "input_tokens": tokens, "time": now_seconds() }));
    }
    let sandbox = Sandbox::with(&tasks);
    sandbox.configure("[[budget]]\nname = 'daily'\nper = 'user'\nusd = 50\nwindow = '24h'");
    let mut standings = sandbox.rows("budgets");
    assert_close(standings.split_off(150), json!([{ "subject": "heavy", "level": "warn", "spent": 0 }]));
    assert!(standings.iter().all(|standing| standing["level"] == "stop"));
}
