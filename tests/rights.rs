//! Named tokens, what each right reaches, sessions and the audit.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Answer, Helper, Run, Sandbox, Server, eventually, free_ports, from_environment, http, merged, now_seconds, python,
    repository, succeeds, trace,
};

const TEXT: &str = "PRIVATE";
/// The hash is that of `sums`, by `sha256sum`.
const TOKENS: &str = "
[[token]]
name = 'grafana'
rights = ['figures']
sha256 = '2220e3c51f099b5308c70ed91977af4887c71fe1f8f6c3fedafe7c9f623f301f'
[[token]]
name = 'ann'
rights = ['text', 'label']
secret = '${ANN}'
[[token]]
name = 'ops'
rights = ['admin']
secret = 'keys'
";

fn ask(server: &Server, token: &str, route: &str, body: &Value) -> Answer {
    server.send(
        route,
        &[&format!("Authorization: Bearer {token}"), "Content-Type: application/json"],
        body.to_string().as_bytes(),
    )
}

fn sql(server: &Server, token: &str, query: &str) -> Answer {
    ask(server, token, "POST /api/v1/sql", &json!({ "sql": query }))
}

/// Text is in every place that can hold some.
fn lake_with_text() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.environment.push(("ANN", "words".into()));
    let rule = format!(
        "[[alerts.rule]]\nname = 'said'\ncondition = 'n > 0'\nsummary = '{{input}}'\nsql = \"SELECT input, count(*) AS n FROM all_spans WHERE input = '{TEXT}' GROUP BY 1\""
    );
    let schedule = "[[schedule]]\nname = 'cases'\njob = 'failures'\ncron = '* * * * * *'\nsince = '1d'";
    sandbox.configure(&format!("{TOKENS}{rule}\n{schedule}"));
    let at = json!({ "start_time": now_seconds() - 60, "end_time": now_seconds() - 50, "input": TEXT, "output": TEXT, "remark": TEXT });
    let mut records = Vec::new();
    for (id, release) in [("t1", "a"), ("t2", "b")] {
        let root = merged(
            at.clone(),
            json!({ "release": release, "customer": "acme", "success": false, "session_id": "chat" }),
        );
        let call =
            merged(at.clone(), json!({ "kind": "llm", "cost_usd": 2, "status": "error", "status_message": TEXT }));
        records.extend(trace(id, root, &[call]));
        records.push(
            json!({ "kind": "score", "trace_id": id, "name": "success", "value": 0, "comment": TEXT, "remark": TEXT }),
        );
    }
    records.push(json!({ "input_tokens": TEXT }));
    sandbox.pipe(&["ingest", "-"], crate::support::lines(&records).as_bytes());
    sandbox
}

#[test]
fn a_token_for_figures_gets_figures_and_no_text_by_any_route() {
    let sandbox = lake_with_text();
    let server = sandbox.serve("");
    server.wait_until("an alert and a result", || {
        sandbox.count("alerts WHERE name = 'said'") * sandbox.count("results") > 0
    });
    // The schedule would go on taking a core.
    assert_eq!(server.terminate(), Some(0));
    let server = sandbox.serve("--role query");
    let due_at = sandbox.table("SELECT min(due_at) FROM results")[0][0].as_str().unwrap().replace('+', "%2B");
    let mut requests: Vec<(String, Value)> = Vec::new();
    for column in sandbox.sql("SELECT table_name, column_name FROM columns WHERE data_type IN ('text', 'binary')") {
        let [table, column] = ["table_name", "column_name"].map(|name| column[name].as_str().unwrap().to_owned());
        let query = format!("SELECT CAST(\"{column}\" AS VARCHAR) FROM {table}");
        requests.push(("POST /api/v1/sql".into(), json!({ "sql": query })));
    }
    for query in [
        "SELECT * FROM transcripts",
        "SELECT * FROM all_spans",
        "SELECT * FROM task_spans",
        "SELECT CAST(input AS INT) FROM spans",
    ] {
        requests.push(("POST /api/v1/sql".into(), json!({ "sql": query })));
    }
    for (tool, arguments) in [
        ("sql", json!({ "sql": "SELECT * FROM spans" })),
        ("task", json!({ "trace_id": "t1" })),
        ("span", json!({ "trace_id": "t1", "span_id": "root" })),
        ("job", json!({ "name": "failures" })),
        ("explain", json!({ "baseline": "a", "candidate": "b" })),
        ("verdict", json!({ "baseline": "a", "candidate": "b" })),
    ] {
        let call = json!({ "id": 1, "method": "tools/call", "params": { "name": tool, "arguments": arguments } });
        requests.push(("POST /mcp".into(), call));
    }
    let jobs = ask(&server, "sums", "GET /api/v1/jobs", &Value::Null).json();
    let jobs = jobs.as_array().unwrap().iter().map(|job| format!("jobs/{}", job["name"].as_str().unwrap()));
    let routes = [
        "tasks",
        "traces/t1",
        "transcripts/chat",
        "doctor",
        "alerts",
        "facets",
        "overview?by=attributes.remark",
        "results",
        "explain?since=1h",
        "report?since=1d&by=attributes.remark",
        "jobs/success_rate?by=attributes.remark",
        &format!("results/cases/{due_at}"),
    ];
    requests.extend(jobs.chain(routes.map(Into::into)).map(|route| (format!("GET /api/v1/{route}"), Value::Null)));

    let showing_text = |token: &str| -> Vec<String> {
        let shown = requests.iter().filter(|(route, body)| ask(&server, token, route, body).text().contains(TEXT));
        shown.map(|(route, body)| format!("{route} {body}")).collect()
    };

    assert_eq!(showing_text("sums"), [""; 0]);
    assert!(showing_text("words").len() >= 25, "{:#?}", showing_text("words"));
    // Whether a task matches would give its text away too.
    assert_eq!(ask(&server, "sums", "GET /api/v1/tasks?text=PRIV", &Value::Null).status, 400);
    assert_eq!(ask(&server, "sums", "GET /api/v1/tasks?q=PRIV", &Value::Null).json()["rows"], json!([]));
    assert!(
        sql(&server, "sums", "SELECT count(*) FROM spans WHERE input LIKE 'P%'")
            .text()
            .contains("needs the right `text`")
    );
    let by_customer = "SELECT attributes ->> 'customer' AS customer, sum(cost_usd) AS usd FROM calls GROUP BY 1";
    assert_eq!(sql(&server, "sums", by_customer).json(), json!([{ "customer": "acme", "usd": 4.0 }]));
    for route in [
        "overview",
        "tasks",
        "facets",
        "report?since=1d",
        "explain?since=1h",
        "jobs/doctor",
        "jobs/cost_distribution",
        "canary/preview?baseline=a&candidate=b&explain=true",
    ] {
        let answer = ask(&server, "sums", &format!("GET /api/v1/{route}"), &Value::Null);
        assert_eq!(answer.status, 200, "{route}: {}", answer.text());
    }
    assert_eq!(ask(&server, "sums", "GET /metrics", &Value::Null).status, 200);
    assert_eq!(server.flagger("rollout", &json!({ "baseline": "a", "candidate": "b", "token": "sums" })), 200);
}

#[test]
#[ignore = "needs psql"]
fn postgres_goes_by_the_same_rights_and_is_audited() {
    let sandbox = lake_with_text();
    let port = free_ports();
    let server = sandbox.serve(&format!("--postgres 127.0.0.1:{port}"));
    let psql = |token: &str, query: &str| {
        let address = format!("postgresql://any:{token}@127.0.0.1:{port}/lake");
        Run::from(Command::new("psql").args([&address, "-XAtc", query]).output().unwrap())
    };

    assert_eq!(psql("words", "SELECT max(input) FROM spans").exits(0).out.trim(), TEXT);
    psql("sums", "SELECT max(input) FROM spans").exits(1).says("needs the right `text`");
    assert_eq!(psql("sums", "SELECT sum(cost_usd) = 4 FROM tasks").exits(0).out.trim(), "t");

    assert_eq!(server.terminate(), Some(0));
    let audit = sandbox.table("SELECT actor, via FROM audit ORDER BY time");
    assert_eq!(audit, json!([["ann", "postgres"], ["grafana", "postgres"], ["grafana", "postgres"]]));
}

#[test]
fn the_audit_says_who_did_what_and_a_label_names_its_reviewer() {
    let sandbox = lake_with_text();
    let server = sandbox.serve("");
    let label = json!({ "kind": "score", "trace_id": "t1", "name": "success", "value": 1, "judge": "human", "reviewer": "another" });
    assert_eq!(ask(&server, "sums", "POST /api/v1/records", &label).status, 403);
    assert_eq!(ask(&server, "words", "POST /api/v1/records", &json!({ "success": true })).status, 403);
    assert_eq!(ask(&server, "words", "POST /api/v1/forget", &json!({ "users": ["x"] })).status, 403);

    sql(&server, "sums", "SELECT 4111111111111111");
    ask(&server, "words", "GET /api/v1/traces/t1", &Value::Null);
    ask(&server, "words", "POST /api/v1/records", &label);
    assert!(sql(&server, "words", "SELECT count(*) FROM audit").text().contains("needs the right `admin`"));
    assert_eq!(sql(&server, "keys", "SELECT * FROM audit").status, 200);
    assert_eq!(server.terminate(), Some(0));
    sandbox.command(&["alerts", "silence", "said"]).env("SUDO_USER", "bob").output().unwrap();

    let audit = sandbox.table("SELECT actor, action, left(detail, 19) FROM audit ORDER BY time");
    let expected = json!([
        ["grafana", "query", "SELECT [masked-card"],
        ["ann", "read_text", "t1"],
        ["ann", "label", "t1"],
        ["ann", "query", "SELECT count(*) FRO"],
        ["ops", "query", "SELECT * FROM audit"],
    ]);
    assert_eq!(audit.as_array().unwrap()[..5], expected.as_array().unwrap()[..]);
    assert_eq!([&audit[5][0], &audit[5][1]], ["bob", "decision"]);
    assert_eq!(sandbox.table("SELECT reviewer FROM scores WHERE judge = 'human'"), json!([["ann"]]));
}

fn sign_in(server: &Server, token: &str) -> String {
    let form = "Content-Type: application/x-www-form-urlencoded";
    let head = server.send("POST /", &[form], format!("token={token}").as_bytes()).head;
    format!("Cookie: {}", head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap())
}

#[test]
fn a_session_ends_on_every_replica_by_signing_out_by_an_admin_with_its_token_or_in_time() {
    let mut sandbox = Sandbox::new();
    sandbox.environment.push(("ANN", "words".into()));
    sandbox.configure(TOKENS);
    let (one, other) = (sandbox.serve(""), sandbox.serve("--role query"));
    let is_in = |server: &Server, cookie: &str| server.send("GET /api/v1/status", &[cookie], b"").status == 200;
    let [first, second, third] = ["words", "words", "sums"].map(|token| sign_in(&one, token));
    assert_eq!(other.send("GET /api/v1/status", &[&first], b"").json()["holder"], "ann");
    assert!(!is_in(&one, &format!("{}.{}", first.split('.').next().unwrap(), third.split('.').nth(1).unwrap())));

    assert_eq!(one.send("POST /auth/sign-out", &[&first], b"").status, 303);
    assert!(!is_in(&one, &first) && eventually(|| !is_in(&other, &first)) && is_in(&other, &second));
    assert_eq!(ask(&one, "keys", "DELETE /api/v1/sessions/ann", &Value::Null).status, 204);
    assert!(!is_in(&one, &second) && is_in(&one, &third));

    let later = sign_in(&one, "words");
    assert!(is_in(&one, &later) && !is_in(&sandbox.serve_with(&[("ANN", "changed")], "--role query"), &later));
    sandbox.configure(&format!("{TOKENS}[serve]\nsession_lifetime = '1s'"));
    let brief = sandbox.serve("--role query");
    assert!(eventually(|| !is_in(&brief, &later)));
}

#[test]
fn each_role_needs_only_its_own_secrets() {
    let sandbox = Sandbox::new();
    let receiver = "[[alerts.receiver]]\nkind = 'slack'\nurl = '${SLACK}'";
    let kafka = "[kafka]\nbrokers = '127.0.0.1:1'\ntopics = ['t']\nproperties = { 'sasl.password' = '${KAFKA}' }";
    sandbox.configure(&format!("{TOKENS}{receiver}\n{kafka}"));
    for (role, secret) in [("schedules", "SLACK"), ("query", "ANN"), ("ingest", "KAFKA")] {
        sandbox.sh(&format!("serve --listen 127.0.0.1:0 --role {role}")).exits(2).says(secret);
    }

    let refresh = sandbox.serve("--role refresh");
    sandbox.serve_with(&[("ANN", "words")], "--role query");
    sandbox.serve_with(&[("SLACK", "http://127.0.0.1:1")], "--role schedules");

    assert_eq!([refresh.get("/metrics").0, ask(&refresh, "sums", "GET /metrics", &Value::Null).status], [401, 200]);
}

#[test]
#[ignore = "needs oidc-provider and Chromium"]
fn people_sign_in_through_a_real_provider_and_get_their_groups_rights() {
    let (sandbox, port) = (Sandbox::with(&[json!({ "trace_id": "t1", "success": true, "input": TEXT })]), free_ports());
    let [address, provider] = [port, port + 1].map(|port| format!("127.0.0.1:{port}"));
    let mut node = Command::new("node");
    node.arg(repository().join("tests/clients/openid_provider.cjs")).args([&provider, &address]);
    let _provider = Helper(
        node.env("NODE_PATH", from_environment("TRACELAKE_TEST_NODE_MODULES")).stdout(Stdio::null()).spawn().unwrap(),
    );
    assert!(eventually(|| http(&provider, "GET", "/.well-known/openid-configuration", "").0 == 200));
    sandbox.configure(&format!(
        "[serve.oidc]\nissuer = 'http://{provider}'\nclient_id = 'lake'\nclient_secret = 'a+secret/'\nscopes = ['groups']
        groups = {{ support = ['text', 'label'], finance = ['figures'] }}"
    ));
    let server = sandbox.start(&[], &format!("serve --listen {address}"), "listening on http://");
    assert_eq!(server.get("/api/v1/status").0, 401);
    assert_eq!(server.get("/auth/callback?state=a&code=b").0, 403);

    succeeds(&mut python("sign_in.py", &[&address]));

    assert_eq!(server.terminate(), Some(0));
    let audit = sandbox.table("SELECT actor, action FROM audit WHERE action LIKE 'sign%' ORDER BY time");
    let [support, finance] = ["support@example.com", "finance@example.com"];
    assert_eq!(
        audit,
        json!([[support, "sign_in"], [support, "sign_out"], [finance, "sign_in"], [finance, "sign_out"]])
    );
}
