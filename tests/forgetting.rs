//! Forgetting several subjects, keeping their spend, and text that expires before its spans.

use serde_json::{Value, json};

use crate::support::{Sandbox, merged, now_seconds, otlp_attributes};

fn task(id: &str, user: &str, session: &str, customer: &str) -> Value {
    json!({ "trace_id": id, "kind": "llm", "user_id": user, "session_id": session, "customer": customer, "success": true,
        "cost_usd": 1, "input": format!("said in {id}"), "response_id": format!("reply-{id}"), "start_time": "2026-11-02T09:00:00Z" })
}

fn lake() -> Sandbox {
    let tasks = [
        ("t1", "ann-1", "s1", "acme"),
        ("t2", "bob-1", "s2", "acme"),
        ("t3", "cy-1", "s3", "globex"),
        ("t4", "di-1", "s4", "initech"),
        ("t5", "ed-1", "s5", "hooli"),
    ];
    let sandbox = Sandbox::with(&tasks.map(|(id, user, session, customer)| task(id, user, session, customer)));
    sandbox.load(&[
        json!({ "kind": "score", "response_id": "reply-t1", "name": "success", "value": 0, "comment": "about t1" }),
    ]);
    sandbox
}

#[test]
fn one_run_takes_users_sessions_and_any_dimensions_value() {
    let sandbox = lake();
    sandbox.sh("forget --where cost_usd=1").exits(2).says("choose from trace_id, user_id");

    sandbox.sh("forget --user ann-1 --user bob-1 --session s3 --where attributes.customer=initech").exits(0);

    assert_eq!(sandbox.table("SELECT trace_id FROM tasks"), json!([["t5"]]));
    for text in ["ann-1", "bob-1", "cy-1", "initech", "about t1"] {
        assert!(sandbox.files_with(text).is_empty(), "{text}");
    }
    let audit = sandbox.table("SELECT action, via, detail FROM audit WHERE actor IS NOT NULL");
    assert_eq!(audit, json!([["forget", "cli", "1 of attributes.customer, 1 of session_id, 2 of user_id"]]));
}

#[test]
fn the_spend_can_stay_without_the_text_and_the_identities() {
    let sandbox = lake();

    sandbox.sh("forget --where attributes.customer=acme --keep-spend").exits(0);

    for text in ["ann-1", "bob-1", "acme", "said in t1", "about t1"] {
        assert!(sandbox.files_with(text).is_empty(), "{text}");
    }
    sandbox.sh("verify").exits(0);
    sandbox.sh("rebuild").exits(0);
    let totals = "SELECT sum(cost_usd), count(user_id), count(*) FILTER (WHERE success) FROM tasks";
    assert_eq!(sandbox.table(totals), json!([[5.0, 3, 4]]));
}

#[test]
fn a_kept_trace_whose_id_holds_its_session_gets_another() {
    let record = |prompt: &str, attributes: Value| {
        let common =
            json!({ "session.id": "chat-204", "prompt_id": prompt, "event.timestamp": "2026-11-02T09:00:00Z" });
        json!({ "attributes": otlp_attributes(&merged(common, attributes)) })
    };
    let reply =
        json!({ "event.name": "gemini_cli.api_response", "model": "gemini-2.5-pro", "input_token_count": 10_000 });
    let records = [
        record("chat-204########1", json!({ "event.name": "gemini_cli.user_prompt" })),
        record("chat-204########1", reply),
    ];
    let sandbox = lake();
    sandbox.load(&[
        json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": records }] }] }),
        json!({ "kind": "score", "trace_id": "chat-204########1", "name": "success", "value": 0 }),
    ]);
    let kept = "SELECT t.success, t.input_tokens, count(*) FROM tasks t JOIN calls USING (trace_id) WHERE t.agent = 'gemini-cli' GROUP BY ALL";

    sandbox.sh("forget --session chat-204 --session s1 --keep-spend").exits(0);

    assert_eq!(sandbox.files_with("chat-204"), [""; 0].map(std::path::PathBuf::from));
    assert_eq!(sandbox.count("tasks WHERE trace_id = 't1'"), 1);
    for command in ["verify", "rebuild"] {
        sandbox.sh(command).exits(0);
        assert_eq!(sandbox.table(kept), json!([[false, 10_000, 1]]));
    }
}

#[test]
fn a_score_that_names_only_a_response_is_found_after_its_span_has_expired() {
    let sandbox = lake();
    sandbox.configure("[retention]\nspans = '1d'");
    sandbox.sh("maintain").exits(0);
    assert_eq!([sandbox.count("spans"), sandbox.count("scores")], [0, 1]);

    sandbox.sh("forget --user ann-1").exits(0);

    assert!(sandbox.files_with("about t1").is_empty());
}

#[test]
fn a_server_forgets_on_request_and_its_verdicts_and_audit_do_too() {
    let sandbox = lake();
    sandbox.sh("canary --column user_id --baseline ann-1 --candidate bob-1");
    let server = sandbox.serve("");
    server.send(
        "POST /api/v1/sql",
        &[],
        json!({ "sql": "SELECT 1 FROM tasks WHERE user_id = 'ann-1'" }).to_string().as_bytes(),
    );
    server.wait_until("the audit", || sandbox.count("audit") == 1);
    let forget = |request: Value| server.send("POST /api/v1/forget", &[], request.to_string().as_bytes());
    assert_eq!([forget(json!({})).status, forget(json!({ "users": [""] })).status], [400, 400]);

    let rows = forget(json!({ "users": ["ann-1"] })).json();

    assert_eq!(rows, json!({ "audit": 1, "calls": 1, "scores": 1, "spans": 1, "tasks": 1, "verdicts": 1 }));
    assert_eq!(server.terminate(), Some(0));
    assert_eq!(sandbox.files_with("ann-1"), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn text_expires_before_its_spans_also_in_what_comes_late() {
    let sandbox = lake();
    sandbox.load(&[json!({ "trace_id": "new", "success": true, "input": "said today", "start_time": now_seconds() })]);
    sandbox.configure("[retention]\ntext = '7d'");
    sandbox.sh("maintain").exits(0).says("5 rows of text");
    sandbox.load(&[task("late", "fay-1", "s6", "acme")]);

    sandbox.sh("maintain").exits(0).says("1 row of text");

    assert_eq!(sandbox.table("SELECT count(*), max(input), count(input) FROM spans"), json!([[7, "said today", 1]]));
    sandbox.sh("verify").exits(0);
}

#[test]
fn attributes_that_are_not_labels_expire_with_the_text() {
    let attributes =
        |said: &str| json!({ "db.statement": said, "customer": "acme", "ticket": "a b c d e", "retries": 2 });
    let old = |id: &str, said: &str| {
        merged(
            attributes(said),
            json!({ "trace_id": id, "span_id": "root", "success": true, "start_time": "2026-11-02T09:00:00Z" }),
        )
    };
    let linking = json!({ "resourceSpans": [{
        "resource": { "attributes": otlp_attributes(&json!({ "process.command_line": "private-2", "service.name": "shop" })) },
        "scopeSpans": [{ "spans": [{
            "traceId": "0a".repeat(16), "spanId": "0b".repeat(8), "startTimeUnixNano": "1793610000000000000",
            "attributes": otlp_attributes(&json!({ "gen_ai.operation.name": "invoke_agent" })),
            "links": [{ "traceId": "0c".repeat(16), "spanId": "0d".repeat(8), "attributes": otlp_attributes(&attributes("private-3")) }],
        }] }],
    }] });
    let sandbox = Sandbox::with(&[
        old("old", "private-1"),
        json!({ "trace_id": "rootless", "span_id": "call", "parent_span_id": "root", "kind": "tool", "start_time": "2026-11-02T09:00:01Z" }),
        merged(old("new", "said today"), json!({ "start_time": now_seconds() })),
    ]);
    sandbox.load(&[linking]);
    sandbox.configure("[ingest]\nkeep_attributes = ['ticket']\n[retention]\ntext = '7d'");
    sandbox.sh("maintain").exits(0);
    sandbox.load(&[old("rootless", "private-4")]);

    sandbox.sh("maintain").exits(0);

    for table in ["spans WHERE span_id = 'root'", "tasks WHERE trace_id IN ('new', 'old', 'rootless')"] {
        let members = "attributes ->> 'db.statement', attributes ->> 'customer', attributes ->> 'ticket'";
        assert_eq!(
            sandbox.table(&format!("SELECT {members} FROM {table} ORDER BY trace_id")),
            json!([["said today", "acme", "a b c d e"], [null, "acme", "a b c d e"], [null, "acme", "a b c d e"]])
        );
    }
    let json = "SELECT concat(attributes, resource, links) AS json FROM spans UNION ALL SELECT attributes FROM tasks";
    assert_eq!(sandbox.table(&format!("SELECT count(*) FROM ({json}) WHERE json LIKE '%private%'")), json!([[0]]));
    assert_eq!(sandbox.table("SELECT count(*) FROM spans WHERE links LIKE '%acme%'"), json!([[1]]));
    sandbox.configure("[ingest]\nkeep_attributes = []");
    sandbox.sh("maintain").exits(0);
    assert_eq!(sandbox.table(&format!("SELECT count(*) FROM ({json}) WHERE json LIKE '%ticket%'")), json!([[2]]));
    sandbox.sh("verify").exits(0);
}
