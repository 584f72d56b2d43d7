//! Servers that each have one role, on one lake.

use serde_json::json;

use crate::alerts::{LOSING_RULE, outcome};
use crate::inbox::Inbox;
use crate::support::{Sandbox, Server, assert_close, http, otlp_request, otlp_span};

const REFRESHES: &str = "leader";
const RUNS_SCHEDULES: &str = "schedules_leader";

fn push(server: &Server, trace: u32) -> (u16, String) {
    let root = otlp_span(trace, 1, 0, 0..5, json!({ "gen_ai.operation.name": "invoke_agent" }));
    http(&server.address, "POST", "/v1/traces", &otlp_request("test", &[root]).to_string())
}

fn tasks_seen_by(server: &Server) -> Option<u64> {
    let (_, body) =
        http(&server.address, "POST", "/api/v1/sql", &json!({ "sql": "SELECT count(*) AS n FROM tasks" }).to_string());
    serde_json::from_str::<serde_json::Value>(&body).ok()?[0]["n"].as_u64()
}

fn holds(server: &Server, lease: &str) -> bool {
    server.metric(lease) == Some(1.0)
}

#[test]
fn each_role_does_its_part_and_no_other() {
    let sandbox = Sandbox::new();
    let [ingest, query, other_query, schedules] =
        ["ingest", "query", "query", "schedules"].map(|role| sandbox.serve(&format!("--role {role}")));

    assert_eq!(push(&ingest, 1).0, 200);
    schedules.wait_until("its lease", || holds(&schedules, RUNS_SCHEDULES));
    assert_eq!((sandbox.count("spans"), tasks_seen_by(&query)), (1, Some(0)));

    let refresh = sandbox.serve("--role refresh");
    [&query, &other_query]
        .into_iter()
        .for_each(|server| server.wait_until("the task", || tasks_seen_by(server) == Some(1)));

    let servers = [&ingest, &refresh, &query, &schedules];
    assert_eq!(servers.map(|server| holds(server, REFRESHES)), [false, true, false, false]);
    assert_eq!(servers.map(|server| holds(server, RUNS_SCHEDULES)), [false, false, false, true]);
    assert_eq!(servers.map(|server| server.get("/readyz").0), [200; 4]);
    assert_eq!(servers.map(|server| server.get("/").0), [404, 404, 200, 404]);
    assert_eq!(servers.map(|server| push(server, 1).0), [200, 404, 404, 404]);
    assert!(push(&query, 2).1.contains("lacks the role `ingest`"));
    assert!(ingest.get("/api/v1/jobs").1.contains("lacks the role `query`"));
    assert_eq!([ingest, refresh, query, schedules].map(Server::terminate), [Some(0); 4]);
}

#[test]
fn two_servers_divide_the_refresh_and_one_takes_over_from_the_other_when_that_is_killed() {
    let sandbox = Sandbox::new();
    let (ingest, first) = (sandbox.serve("--role ingest,query"), sandbox.serve("--role refresh"));
    push(&ingest, 1);
    first.wait_until("the first task", || tasks_seen_by(&ingest) == Some(1));
    let standby = sandbox.serve("--role refresh");
    assert!(holds(&first, REFRESHES) && !holds(&standby, REFRESHES));
    standby.wait_until("half of the shards", || {
        // Shards are handed out only while there is traffic.
        push(&ingest, 1);
        [&first, &standby].map(|server| server.metric("shards")) == [Some(4.0); 2]
    });
    (2..20).for_each(|trace| assert_eq!(push(&ingest, trace).0, 200));
    standby.wait_until("both halves", || tasks_seen_by(&ingest) == Some(19));

    drop(first);
    (20..40).for_each(|trace| assert_eq!(push(&ingest, trace).0, 200));

    standby.wait_until("the later tasks", || tasks_seen_by(&ingest) == Some(39));
    assert!(holds(&standby, REFRESHES));
    sandbox.sh("verify").exits(0);
}

#[test]
fn a_standby_takes_over_the_alerts_and_repeats_none() {
    let (sandbox, webhook) = (Sandbox::new(), Inbox::new());
    sandbox.configure(&format!("{LOSING_RULE}{}", webhook.receiver("webhook")));
    let first = sandbox.serve("--role schedules");
    first.wait_until("its lease", || holds(&first, RUNS_SCHEDULES));
    let standby = sandbox.serve("--role schedules");
    outcome(&sandbox, "a", false);
    first.wait_until("the first alert", || webhook.messages().len() == 1);
    // The second is sent only after the first has been noted as sent.
    outcome(&sandbox, "b", false);
    first.wait_until("the second alert", || webhook.messages().len() == 2);
    assert!(!holds(&standby, RUNS_SCHEDULES));

    drop(first);
    outcome(&sandbox, "c", false);

    let about = |agent: &str| {
        webhook.messages().into_iter().filter(|message| message["labels"]["agent"] == agent).collect::<Vec<_>>()
    };
    standby.wait_until("the third alert", || !about("c").is_empty());
    assert_close(about("a"), json!([{ "state": "firing" }]));
    assert_eq!(sandbox.count("alerts"), 3);
}

#[test]
fn an_address_for_a_missing_role_is_refused() {
    let sandbox = Sandbox::new();

    sandbox
        .sh("serve --listen 127.0.0.1:0 --role query --grpc 127.0.0.1:0")
        .exits(2)
        .says("--grpc needs the role ingest");
    sandbox.sh("serve --listen 127.0.0.1:0 --role ingest --postgres 127.0.0.1:0").exits(2).says("needs the role query");
    sandbox.sh("serve --listen 127.0.0.1:0 --role querry").exits(2).says("query");
}
