//! Alerts, from the check to the receiver.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_analyses::rule::Rule;
use tracelake_model::Time;
use tracelake_query::Engine;
use tracelake_store::{Lake, system_clock};

use crate::inbox::Inbox;
use crate::support::{Helper, Sandbox, assert_close, eventually, http, merged, now_seconds};

/// Fires for each agent with more failures than successes.
pub(crate) const LOSING_RULE: &str = "[alerts]\nevery = '300ms'\n[[alerts.rule]]\nname = 'losing'\nsummary = '{agent} is {lead} ahead'\ncondition = 'lead < 0'
    sql = 'SELECT agent, sum(CASE WHEN success THEN 1 ELSE -1 END) AS lead FROM tasks GROUP BY agent'\n";

pub(crate) fn outcome(sandbox: &Sandbox, agent: &str, success: bool) {
    sandbox.load(&[json!({ "agent": agent, "success": success, "trace_id": rand::random::<u64>() })]);
}

#[test]
fn an_alert_fires_once_survives_a_restart_and_an_outage_and_resolves_once() {
    let (sandbox, webhook, slack) = (Sandbox::new(), Inbox::new(), Inbox::new());
    sandbox.configure(&format!("{LOSING_RULE}{}{}", webhook.receiver("webhook"), slack.receiver("slack")));
    webhook.state.lock().unwrap().is_down = true;
    let server = sandbox.serve("");
    outcome(&sandbox, "<!channel>", false);
    server.wait_until("Slack's message and a refusal", || {
        slack.messages().len() == 1 && webhook.state.lock().unwrap().refused > 0
    });
    // Loading goes on while a receiver is down.
    outcome(&sandbox, "other", true);
    assert!(!server.log().contains("hook-secret"));
    assert_eq!(server.terminate(), Some(0));

    webhook.state.lock().unwrap().is_down = false;
    let (server, standby) = (sandbox.serve(""), sandbox.serve(""));
    server.wait_until("the retry", || webhook.messages().len() == 1);
    outcome(&sandbox, "<!channel>", true);
    standby.wait_until("the resolution", || webhook.messages().len() == 2 && slack.messages().len() == 2);
    let message = |state| json!({ "id": 1, "name": "losing", "state": state, "labels": { "agent": "<!channel>" }, "details": { "lead": -1 } });
    assert_close(webhook.messages(), json!([message("firing"), message("resolved")]));
    for (message, state) in slack.messages().iter().zip(["FIRING", "RESOLVED"]) {
        let (text, link) = message["text"].as_str().unwrap().rsplit_once('\n').unwrap();
        assert_eq!(text, format!("[{state}] losing (alert 1) agent=&lt;!channel&gt;\n&lt;!channel&gt; is -1 ahead"));
        assert!(link.starts_with("http://127.0.0.1:") && link.ends_with("/#/alerts?id=1"), "{link}");
    }
    assert_eq!(sandbox.table("SELECT id, state, resolved_at > fired_at FROM alerts"), json!([[1, "resolved", true]]));
}

#[test]
fn a_silenced_alert_is_recorded_and_sent_only_once_the_silence_ends() {
    let (sandbox, webhook) = (Sandbox::new(), Inbox::new());
    sandbox.configure(&format!("{LOSING_RULE}{}", webhook.receiver("webhook")));
    let server = sandbox.serve("");
    sandbox.sh("alerts silence losing --label agent=a --for 1h").exits(0).says("decision 1");
    outcome(&sandbox, "a", false);
    outcome(&sandbox, "b", false);
    server.wait_until("the other agent's alert", || !webhook.messages().is_empty());
    assert_close(webhook.messages(), json!([{ "labels": { "agent": "b" } }]));
    assert_close(
        sandbox.rows("alerts"),
        json!([{ "labels": { "agent": "a" }, "silenced": true }, { "silenced": false }]),
    );
    sandbox.sh("alerts undo 1").exits(0);
    server.wait_until("the silenced alert", || webhook.messages().len() == 2);
}

#[test]
fn drift_alerts_until_the_new_normal_is_accepted_and_a_pin_brings_the_old_one_back() {
    let task = |(window, index): (u64, u64)| json!({ "agent": "a", "start_time": 1_793_577_600 + window * 900 + index, "success": index < if window < 120 { 9 } else { 3 } });
    let sandbox = Sandbox::with(
        &(0..240).flat_map(|window| (0..10).map(move |index| (window, index))).map(task).collect::<Vec<_>>(),
    );
    sandbox.configure("[alerts]\nevery = '300ms'\ndisable = ['no_data']");
    let server = sandbox.serve("");
    server.wait_for_log("a success_rate is down 60.0 points since 2026-11-03T06:00:00Z");
    sandbox.sh("alerts accept 1").exits(0);
    server.wait_for_log("an alert is resolved");
    assert_close(
        sandbox.rows("drift")[0].clone(),
        json!({ "metric": "success_rate", "state": "ok", "reference": 0.3 }),
    );
    sandbox.sh("alerts pin --since 2026-11-02 --until 2026-11-03 --metric success_rate").exits(0);
    server.wait_until("the pinned alert", || sandbox.count("alerts WHERE id = 2 AND state = 'firing'") == 1);
    assert_close(sandbox.rows("alerts decisions"), json!([{ "kind": "new normal" }, { "kind": "pin" }]));
}

#[test]
fn a_rule_that_cannot_run_stops_the_start() {
    let sandbox = Sandbox::new();
    sandbox.configure(&LOSING_RULE.replace("lead < 0", "leed < 0"));
    sandbox.sh("serve --listen 127.0.0.1:0").exits(2).says("in the alert rule losing");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_built_in_rule_sees_its_own_fault_and_nothing_else() {
    // The larger lake's file is added up by itself.
    for tasks_a_minute in [1, 5] {
        check_built_in_rules(tasks_a_minute).await;
    }
}

async fn check_built_in_rules(tasks_a_minute: u64) {
    let now = now_seconds();
    let task = |agent: &str, number: u64| {
        let minutes_ago = number / tasks_a_minute;
        let is_recent = |faulty: &str| agent == faulty && minutes_ago < 30;
        let (success, cost) =
            (!is_recent("failing") && !minutes_ago.is_multiple_of(10), if is_recent("dear") { 1.0 } else { 0.1 });
        json!({ "trace_id": format!("{agent}{number}"), "agent": agent, "start_time": now - 60 * minutes_ago - 30, "success": success, "cost_usd": cost })
    };
    let sandbox = Sandbox::with(
        &["failing", "dear", "steady"]
            .iter()
            .flat_map(|agent| (0..300 * tasks_a_minute).map(|number| task(agent, number)))
            .collect::<Vec<_>>(),
    );
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap();
    let engine = Engine::new(&lake, Default::default()).unwrap();
    let firing = async |minutes_later: u64, lag: u64| {
        let mut found = Vec::new();
        for rule in Rule::built_in() {
            let breaches = rule
                .breaches(&engine, Time((now + 60 * minutes_later) as i64 * 1_000_000), Duration::from_secs(lag))
                .await
                .unwrap();
            found.extend(breaches.into_iter().map(|breach| json!([rule.name, breach.labels.get("agent")])));
        }
        found
    };
    assert_eq!(firing(0, 5).await, [json!(["success_fall", "failing"]), json!(["cost_spike", "dear"])]);
    assert_eq!(firing(40, 500).await, [json!(["no_data", null]), json!(["ingest_lag", null])]);
    assert_eq!(firing(20 * 1440, 5).await, [json!(["no_data", null])]);
    assert!(firing(31 * 1440, 5).await.is_empty());
}

/// A number of tasks, the second from which they start one after another, and what each has beside that.
type Stretch<'a> = (u64, u64, &'a dyn Fn(u64) -> Value);

async fn rules_breached_by(stretches: &[Stretch<'_>], now: u64) -> Vec<String> {
    let mut tasks = Vec::new();
    for (count, first_second, rest) in stretches {
        for number in 0..*count {
            let start = first_second + number / 10;
            tasks.push(merged(json!({ "trace_id": tasks.len(), "agent": "a", "start_time": start }), rest(number)));
        }
    }
    let sandbox = Sandbox::with(&tasks);
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap();
    let engine = Engine::new(&lake, Default::default()).unwrap();
    let mut breached = Vec::new();
    for rule in Rule::built_in() {
        let breaches = rule.breaches(&engine, Time(now as i64 * 1_000_000), Duration::ZERO).await.unwrap();
        breached.extend(breaches.iter().map(|_| rule.name.clone()));
    }
    breached
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rules_allow_for_long_sessions_bursts_of_labels_and_weekly_batches() {
    let now = now_seconds() / 60 * 60;
    let [hours_ago, lately] = [now - 7200 + 20, now - 300];
    let a_third = |number: u64| json!({ "success": number.is_multiple_of(3) });
    let two_thirds = |number: u64| json!({ "success": number >= 100 });
    let in_three_sessions = |number: u64| merged(two_thirds(number), json!({ "session_id": number / 100 }));
    let unlabelled = |_| json!({ "kind": "agent" });
    let all = |_| json!({ "success": true });
    assert_eq!(
        rules_breached_by(&[(300, hours_ago, &two_thirds), (150, lately, &a_third)], now).await,
        ["success_fall"]
    );
    assert!(rules_breached_by(&[(300, hours_ago, &in_three_sessions), (150, lately, &a_third)], now).await.is_empty());
    let burst: [Stretch<'_>; 3] = [(100, now - 36_000, &unlabelled), (200, hours_ago, &all), (100, lately, &a_third)];
    assert_eq!(rules_breached_by(&burst, now).await, ["success_fall"]);
    assert!(rules_breached_by(&[(60, hours_ago - 7 * 86_400, &all), (60, hours_ago, &all)], now).await.is_empty());
}

struct Alertmanager {
    address: String,
    _process: Helper,
}

impl Alertmanager {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.write("alertmanager.yml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("prometheus-alertmanager");
        command.current_dir(sandbox.path("")).args([
            "--config.file=alertmanager.yml",
            "--storage.path=alertmanager",
            "--cluster.listen-address=",
        ]);
        let _process =
            Helper(command.arg(format!("--web.listen-address={address}")).stderr(Stdio::null()).spawn().unwrap());
        assert!(eventually(|| http(&address, "GET", "/-/ready", "").0 == 200));
        Self { address, _process }
    }

    fn receiver(&self) -> String {
        format!("[[alerts.receiver]]\nkind = 'alertmanager'\nurl = 'http://{}'\n", self.address)
    }

    fn active(&self) -> Vec<Value> {
        serde_json::from_str(&http(&self.address, "GET", "/api/v2/alerts", "").1).unwrap()
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_shows_each_episode_while_it_fires() {
    let sandbox = Sandbox::new();
    let alertmanager = Alertmanager::start(&sandbox);
    sandbox.configure(&format!("{LOSING_RULE}{}", alertmanager.receiver()));
    let server = sandbox.serve("");
    for episode in ["1", "2"] {
        outcome(&sandbox, "a \"b\" {{c}}", false);
        server.wait_until("the alert", || !alertmanager.active().is_empty());
        let labels = json!({ "alertname": "losing", "severity": "warning", "agent": "a \"b\" {{c}}" });
        assert_close(alertmanager.active(), json!([{ "labels": labels, "annotations": { "tracelake_id": episode } }]));
        outcome(&sandbox, "a \"b\" {{c}}", true);
        server.wait_until("the resolution", || alertmanager.active().is_empty());
    }
}

#[test]
#[ignore = "needs Apache Kafka and Alertmanager"]
fn a_bad_candidate_in_kafka_is_rolled_back_by_both_controllers_and_alerted() {
    let (topic, sandbox) = (crate::real_kafka::Topic::new(3), Sandbox::new());
    let alertmanager = Alertmanager::start(&sandbox);
    sandbox.configure(&format!(
        "[alerts]\nevery = '2s'\n[canary.rollout]\nbaseline = 'v42'\ncandidate = 'v43'\n{}",
        alertmanager.receiver()
    ));
    let (server, arms) = (sandbox.serve(&topic.flags()), json!({ "baseline": "v42", "candidate": "v43" }));
    let argo = || {
        serde_json::from_str::<Value>(&server.get("/api/v1/canary?baseline=v42&candidate=v43").1).unwrap()["verdict"]
            .clone()
    };
    assert_eq!(argo(), "wait");
    let traffic = "--tasks 2500 --start 2h --duration 110m --canary 10% --change-after 10m --regression success=0.3 --encoding mixed";
    sandbox.sh(&format!("generate {traffic} {}", topic.flags())).exits(0);
    server.wait_until("every task", || sandbox.count("tasks") == 2500 && argo() == "rollback");
    assert_eq!(crate::canary::hooks(&server, &arms), [409, 409, 409, 200]);
    let is_the_rollback =
        |alert: &Value| alert["labels"]["alertname"] == "canary_rollback" && alert["labels"]["candidate"] == "v43";
    server.wait_until("the alert", || alertmanager.active().iter().any(is_the_rollback));
    assert_eq!(sandbox.count("alerts WHERE name = 'canary_rollback'"), 1);
}
