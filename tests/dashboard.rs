//! The dashboard's routes, `/metrics`, and the pages in a browser.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Helper, Sandbox, Server, assert_close, eventually, http, lines, merged, now_seconds, python, succeeds,
};

const ODD_NAME: &str = "o'brien \"%_\\ $step\n";

fn get(server: &Server, path: &str, parameters: &[(&str, &str)]) -> Value {
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    server.send(&format!("GET /api/v1/{path}?{query}"), &[], b"").json()
}

fn recent_tasks() -> Sandbox {
    let task = |(id, agent, minutes_ago, success, usd): (&str, Option<&str>, u64, bool, f64)| json!({ "trace_id": id, "kind": "agent", "agent": agent, "start_time": now_seconds() - 60 * minutes_ago, "success": success, "cost_usd": usd, "input": format!("prompt {id}"), "tenant": id });
    let odd = Some(ODD_NAME.trim_end());
    Sandbox::with(
        &[
            ("a", odd, 30, true, 1.0),
            ("b", odd, 30, false, 2.0),
            ("c", Some("plain"), 5, true, 4.0),
            ("d", None, 5, true, 8.0),
            ("old", odd, 3000, true, 16.0),
        ]
        .map(task),
    )
}

#[test]
fn the_overview_has_the_right_figures_and_sql_that_gives_them_again() {
    let sandbox = recent_tasks();
    let server = sandbox.serve("");
    let overview = get(&server, "overview", &[("since", "24h"), ("agent", ODD_NAME.trim_end()), ("by", "agent")]);
    assert_close(
        overview["totals"]["rows"].clone(),
        json!([{ "tasks": 2, "success_rate": 0.5, "total_usd": 3, "cost_per_success_usd": 3, "reasoning_ratio": null }]),
    );
    assert_close(overview["series"]["rows"].clone(), json!([{ "tasks": 2, "success_rate": 0.5, "usd": 3 }]));
    for panel in ["totals", "groups", "series", "histogram"] {
        assert_eq!(json!(sandbox.sql(overview[panel]["sql"].as_str().unwrap())), overview[panel]["rows"], "{panel}");
    }
    assert!(get(&server, "overview", &[("agnet", "x")])["error"].as_str().unwrap().contains("did you mean `agent`"));
}

#[test]
fn tasks_are_filtered_searched_and_sorted() {
    let sandbox = recent_tasks();
    let server = sandbox.serve("");
    let ids = |parameters: &[(&str, &str)]| -> String {
        let page = get(&server, "tasks", &[parameters, &[("sort", "-cost_usd")]].concat());
        page["rows"]
            .as_array()
            .unwrap_or_else(|| panic!("{page}"))
            .iter()
            .map(|task| task["trace_id"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [ids(&[]), ids(&[("since", "1h"), ("offset", "1")]), ids(&[("agent", "")]), ids(&[("outcome", "failed")])],
        ["old d c b a", "c b a", "d", "b"]
    );
    assert_eq!(
        [ids(&[("q", "\"%_\\")]), ids(&[("q", "p_ain")]), ids(&[("q", "PLAIN")]), ids(&[("text", "prompt d")])],
        ["old b a", "", "c", "d"]
    );
    assert_eq!([ids(&[("min_cost", "2"), ("max_cost", "8")]), ids(&[("attributes.tenant", "c")])], ["c b", "c"]);
    assert_eq!(server.get("/api/v1/tasks?sort=1;DROP").0, 400);
}

fn metrics_of_many_agents() -> String {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let task =
        |agent: &str, success: bool| format!("{}\n", json!({ "agent": agent, "success": success, "cost_usd": 1 }));
    let odd = [true, true, true, false].map(|success| task(&format!("{ODD_NAME}x"), success)).concat();
    let body: String = (0..100).map(|agent| task(&agent.to_string(), true)).chain([odd, "nonsense".into()]).collect();
    assert_eq!(server.send("POST /api/v1/records", &[], body.as_bytes()).status, 200);
    server.wait_until("the tasks", || sandbox.count("tasks") == 104);
    server.get("/metrics").1
}

#[test]
fn metrics_count_what_was_stored_under_a_bounded_number_of_labels() {
    let metrics = metrics_of_many_agents();
    for line in [
        r#"tracelake_spans_total{source="push"} 104"#,
        r#"tracelake_rejects_total{source="push"} 1"#,
        r#"tracelake_commit_seconds_count{source="push"} 1"#,
        r#"tracelake_agent_success_rate{agent="o'brien \"%_\\ $step\nx",release=""} 0.75"#,
        "tracelake_lag_seconds ",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    assert_eq!(metrics.matches("tracelake_agent_tasks{").count(), 30);
}

#[test]
#[ignore = "needs Python with prometheus-client"]
fn prometheuss_own_parser_reads_the_metrics() {
    let mut parser: Command = python("read_metrics.py", &[]);
    let mut parser = parser.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    parser.stdin.take().unwrap().write_all(metrics_of_many_agents().as_bytes()).unwrap();
    let rates: Value = serde_json::from_slice(&parser.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(rates[format!("{ODD_NAME}x")], 0.75);
}

/// `TRACELAKE_TEST_SCREENSHOTS` names a folder for a picture of each page.
#[test]
#[ignore = "needs Chromium, and Python with playwright"]
fn every_page_works_in_a_browser_and_runs_nothing_from_a_trace() {
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[alerts]\nevery = '1s'\n[[budget]]\nname = 'daily'\nper = 'agent'\nusd = 90\nwindow = '24h'
        [[budget]]\nname = 'refunds'\nper = 'agent'\nusd = 50\nwindow = '24h'\ntask_type = 'refund'
        [[budget]]\nname = 'unused'\nper = 'user'\nusd = 5\nwindow = '24h'\nagent = 'nobody'
        [[schedule]]\nname = 'often'\ncron = '*/30 * * * * *'\nreport = 'day'",
    );
    let harm = "--canary 50% --regression success=0.65 --only refund --change-after 36h";
    sandbox.sh(&format!("generate --tasks 4500 --start 2645m --duration 44h {harm} --output all.pb")).exits(0);
    sandbox.sh("ingest all.pb").exits(0);
    let (server, empty) = (sandbox.serve_with(&[("TRACELAKE_TOKEN", "secret")], ""), Sandbox::new());
    succeeds(&mut python("use_dashboard.py", &[&server.address, &empty.serve("").address]));
    assert_eq!(
        sandbox.table("SELECT value, comment FROM scores WHERE method = 'review' ORDER BY time"),
        json!([[0.0, "<b>wrong</b>"], [1.0, null], [0.0, "no"], [0.0, null], [1.0, null]])
    );
}

#[test]
#[ignore = "waits minutes for live tasks to mature"]
fn the_demo_ends_at_a_dashboard_whose_canary_goes_wrong() {
    let sandbox = Sandbox::new();
    let mut demo = Helper(sandbox.command(&["demo"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("The dashboard is at http://")?.to_owned())).unwrap();
    let is_rolled_back = || {
        std::thread::sleep(std::time::Duration::from_secs(5));
        http(&address, "GET", "/api/v1/canary/preview?name=demo", "").1.starts_with(r#"{"verdict":"rollback""#)
    };
    assert!((0..5).any(|_| eventually(is_rolled_back)));
}

fn ids_of(page: &Value) -> Vec<&str> {
    let rows = page["rows"].as_array().unwrap_or_else(|| panic!("{page}"));
    rows.iter().map(|task| task["trace_id"].as_str().unwrap()).collect()
}

#[test]
fn a_search_finds_words_wherever_a_page_shows_them_and_an_id_at_any_age() {
    let task = |id: &str, hours_ago: u64, more| {
        merged(
            json!({ "trace_id": id, "kind": "agent", "start_time": now_seconds() - 3600 * hours_ago, "success": true }),
            more,
        )
    };
    let sandbox = Sandbox::with(&[
        task(
            "escaped",
            1,
            json!({ "input": r#"[{"role":"user","content":"R\u00fcckerstattung \"jetzt\""}]"#, "user_id": "u1" }),
        ),
        task("error", 2, json!({ "status_message": "no such order", "user_id": "u12" })),
        task("comment", 3, json!({ "region": "atlantis" })),
        task("old", 900, json!({ "input": "Rückerstattung" })),
        json!({ "kind": "score", "trace_id": "comment", "name": "tone", "value": 0, "judge": "human", "comment": "Too curt" }),
    ]);
    let server = sandbox.serve("");
    let found = |filter| get(&server, "tasks", &[("since", "24h"), filter]);

    for (words, ids) in [
        ("rückerstattung \"jetzt\"", &["escaped"][..]),
        ("RÜCKERSTATTUNG", &["escaped"]),
        ("such order", &["error"]),
        ("atlantis", &["comment"]),
        ("curt", &["comment"]),
        ("role", &[]),
        ("') OR true --", &[]),
    ] {
        assert_eq!(ids_of(&found(("text", words))), ids, "{words}");
    }
    assert_eq!(ids_of(&found(("labelled", "true"))), ["comment"]);
    assert_eq!(ids_of(&found(("id", "u1"))), ["escaped"]);
    assert_eq!(ids_of(&get(&server, "tasks", &[("id", "old")])), ["old"]);
    assert_eq!(get(&server, "tasks/count", &[("text", "rück")])["rows"], json!([{ "tasks": 2 }]));
    assert_eq!(get(&server, "overview", &[("text", "curt")])["totals"]["rows"][0]["tasks"], 1);

    sandbox.configure("[serve.sql]\ntimeout = '1ms'");
    let refusal = get(&sandbox.serve("--role query"), "tasks", &[("text", "curt")]);
    assert!(refusal["error"].as_str().unwrap().contains("time limit"), "{refusal}");
}

#[test]
fn a_session_is_its_tasks_questions_and_answers_in_order() {
    let turn = |(number, session): (u64, &str)| {
        json!({ "trace_id": format!("t{}", 100 - number), "kind": "agent", "session_id": session, "success": true,
            "start_time": 1_793_610_000 + number, "input": format!("Question {number}"), "output": format!("Answer {number}") })
    };
    let records: Vec<_> = (0..52).map(|number| (number, "chat/1")).chain([(60, "other")]).map(turn).collect();
    let sandbox = Sandbox::with(&records);
    let server = sandbox.serve("");

    let last = get(&server, "transcripts/chat%2F1", &[("offset", "50")]);

    let said = |number: u64| json!({ "question": format!("Question {number}"), "answer": format!("Answer {number}") });
    assert_close(last, json!({ "tasks": 52, "turns": [said(50), said(51)] }));
    assert_eq!(get(&server, "transcripts/none", &[]), json!({ "tasks": 0, "turns": [] }));
}

#[test]
fn the_doctor_says_what_can_be_trusted_and_counts_tasks_that_its_range_leaves_out() {
    let task = |id: u64, more| {
        merged(
            json!({ "trace_id": id.to_string(), "success": true, "cost_usd": 1, "release": "v1", "task_type": "t" }),
            more,
        )
    };
    let timed = (0..300).map(|id| task(id, json!({ "start_time": now_seconds() - 60 })));
    let sandbox = Sandbox::new();
    sandbox.pipe(&["ingest", "-"], (lines(&timed.collect::<Vec<_>>()) + "\nnonsense").as_bytes()).exits(3);
    let server = sandbox.serve("--role query");
    assert_eq!(
        get(&server, "doctor", &[("since", "1h")])["summary"],
        "Nothing was found that would bias success or cost."
    );

    sandbox.load(&(300..400).map(|id| task(id, json!({}))).collect::<Vec<_>>());

    let diagnosis = get(&server, "doctor", &[("since", "1h")]);
    let why = "cannot be trusted yet: 25.0% of the tasks have no time, and are in no period.";
    assert_eq!(diagnosis["summary"], format!("Success {why} Cost {why}"));
    assert_close(diagnosis["findings"][0].clone(), json!({ "finding": "tasks_without_time", "count": 100 }));
    assert_close(diagnosis["findings"][1].clone(), json!({ "finding": "rejects", "share": 1.0 / 301.0 }));
}

#[test]
fn only_someone_who_reads_text_and_labels_silences_an_alert_or_saves_a_query() {
    let sandbox = Sandbox::new();
    let token =
        |name: &str, rights: &str| format!("[[token]]\nname = '{name}'\nsecret = '{name}'\nrights = [{rights}]\n");
    let rule = "[alerts]\nevery = '1s'\n[[alerts.rule]]\nname = 'always'\nsql = 'SELECT 1 AS n'\ncondition = 'n > 0'\n";
    sandbox.configure(
        &[rule.into(), token("ann", "'text', 'label'"), token("reader", "'text'"), token("agent", "'send'")].concat(),
    );
    let server = sandbox.serve("");
    let ask = |token: &str, method: &str, path: &str| {
        let body = br#"{"sql": "SELECT 1", "is_pinned": true}"#;
        server.send(&format!("{method} /api/v1/{path}"), &[&format!("Authorization: Bearer {token}")], body)
    };
    let alert = || ask("reader", "GET", "alerts").json()[0].clone();
    server.wait_until("the alert", || alert()["id"] == 1);
    for token in ["reader", "agent"] {
        for (method, path) in [
            ("POST", "alerts/1/silence"),
            ("POST", "alerts/1/accept"),
            ("DELETE", "decisions/1"),
            ("PUT", "queries/a"),
            ("DELETE", "queries/a"),
        ] {
            assert_eq!(ask(token, method, path).status, 403, "{token} {path}");
        }
    }

    assert_eq!(ask("ann", "POST", "alerts/1/silence?for=4h").json(), json!([1]));
    assert_eq!((alert()["silenced_until"].is_string(), &sandbox.rows("alerts")[0]["silenced"]), (true, &json!(true)));
    assert_eq!(
        [ask("ann", "POST", "alerts/1/accept").status, ask("ann", "POST", "alerts/2/silence").status],
        [400, 404]
    );
    assert_eq!(ask("ann", "DELETE", "decisions/1").status, 204);
    assert_eq!(alert()["silenced_until"], Value::Null);

    assert_eq!(ask("ann", "PUT", "queries/..%2Fa%20b").status, 204);
    assert_close(
        ask("reader", "GET", "queries").json(),
        json!([{ "name": "../a b", "sql": "SELECT 1", "is_pinned": true }]),
    );
    ask("ann", "DELETE", "queries/..%2Fa%20b");
    assert_eq!(ask("reader", "GET", "queries").json(), json!([]));
}
