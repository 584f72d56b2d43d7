//! Budgets, from the spans to the route and the alerts.

use serde_json::{Value, json};
use tracelake_analyses::budget::{Budget, BudgetQuestion, Ledger};
use tracelake_assemble::Rules;
use tracelake_derive::{RefreshSettings, Refresher};
use tracelake_model::Time;
use tracelake_query::Engine;
use tracelake_store::Shards;
use tracelake_store::{Lake, Load};

use crate::inbox::Inbox;
use crate::support::{Sandbox, Server, assert_close, merged, now_seconds};

const BUDGETS: &str = "
    [[budget]]\nname = 'task'\nper = 'task'\nusd = 1.0
    [[budget]]\nname = 'helpers'\nper = 'subagent'\ntokens = 1000
    [[budget]]\nname = 'daily'\nper = 'user'\nusd = 10\nwindow = '24h'\nwarn = 0.5\nagent = 'main'\n";

/// A call of a task whose root has not been sent.
fn step(id: u32, extra: Value) -> Value {
    merged(
        json!({ "trace_id": "t", "span_id": id, "parent_span_id": "root", "kind": "llm", "agent": "main", "start_time": now_seconds() - 60 + u64::from(id) }),
        extra,
    )
}

fn advice(server: &Server, question: &str, expected: &str) -> Value {
    let ask = || serde_json::from_str::<Value>(&server.get(&format!("/api/v1/budget?{question}")).1).unwrap();
    server.wait_until(expected, || ask()["advice"] == expected);
    ask()
}

#[test]
fn a_running_task_is_advised_at_each_level_and_each_crossing_is_one_alert() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::new());
    sandbox.configure(&format!("[alerts]\nevery = '200ms'\n{}{BUDGETS}", inbox.receiver("webhook")));
    let server = sandbox.serve("");
    assert_close(
        advice(&server, "trace_id=t", "ok"),
        json!({ "task_is_known": false, "is_stale": false, "budgets": [{ "spent": 0, "remaining": 1 }] }),
    );
    let spend = [
        json!({ "cost_usd": 0.8 }),
        json!({ "cost_usd": 0.1, "agent": "helper", "input_tokens": 400 }),
        json!({ "cost_usd": 0.1 }),
    ];
    for ((id, call), level) in (1..).zip(spend).zip(["warn", "degrade", "stop"]) {
        sandbox.load(&[step(id, call)]);
        advice(&server, "trace_id=t", level);
        server.wait_until("the alert", || inbox.messages().len() == id as usize);
    }
    assert_eq!(sandbox.table("SELECT state FROM tasks"), json!([["running"]]));
    assert_close(
        advice(&server, "trace_id=t&subagent=helper", "stop")["budgets"].clone(),
        json!([
            { "budget": "task", "spent": 1, "remaining": 0, "spent_on": [{ "agent": "main", "spent": 0.9 }, { "agent": "helper", "spent": 0.1 }] },
            { "budget": "helpers", "level": "ok", "unit": "tokens", "spent": 400, "remaining": 600 },
        ]),
    );
    let alerts: Vec<_> =
        inbox.messages().iter().map(|alert| json!([alert["labels"]["level"], alert["state"]])).collect();
    assert_eq!(json!(alerts), json!([["warn", "firing"], ["degrade", "firing"], ["stop", "firing"]]));
    assert_eq!(server.get("/api/v1/budget?trace=t").0, 400);
}

#[test]
fn a_users_window_counts_the_asking_task_before_its_root_names_the_user() {
    let sandbox = Sandbox::new();
    sandbox.configure(BUDGETS);
    let done = |user: &str, agent: &str, hours_ago: u64| json!({ "user_id": user, "agent": agent, "cost_usd": 4.5, "start_time": now_seconds() - 3600 * hours_ago });
    sandbox.load(&[done("ann", "main", 23), done("ann", "main", 25), done("ann", "other", 1), done("bob", "main", 1)]);
    sandbox.load(&[
        step(1, json!({ "cost_usd": 0.5 })),
        step(2, json!({ "model": "acme-1", "input_tokens": 2000, "agent": "helper" })),
    ]);
    let server = sandbox.serve("");
    assert_close(advice(&server, "user_id=ann&agent=main", "ok")["budgets"].clone(), json!([{ "spent": 4.5 }]));
    let answer = advice(&server, "trace_id=t&user_id=ann", "warn");
    assert_close(
        answer["budgets"][0].clone(),
        json!({ "budget": "daily", "subject": "ann", "spent": 5, "uncounted": 1 }),
    );
    assert!(answer["reasons"][0].as_str().unwrap().contains("not counting unknown amounts (1)"), "{answer}");
    assert_eq!(advice(&server, "trace_id=t&subagent=helper", "stop")["budgets"][0]["budget"], "helpers");
    let listed: Vec<_> = sandbox.rows("budgets").iter().map(|row| json!([row["subject"], row["level"]])).collect();
    assert_eq!(json!(listed), json!([["t", "ok"], ["t/helper", "stop"], ["ann", "ok"], ["bob", "ok"]]));
}

/// The ledger keeps sums between refreshes; SQL starts afresh each time.
#[tokio::test(flavor = "multi_thread")]
async fn the_kept_sums_equal_a_query_as_time_passes_and_late_spans_arrive() {
    let sandbox = Sandbox::new();
    sandbox.sh("generate --tasks 600 --start 2026-10-30 --duration 3d --output all.jsonl").exits(0);
    sandbox.sh("ingest all.jsonl").exits(0);
    let now = std::sync::Arc::new(std::sync::Mutex::new(Time(1_793_570_400_000_000)));
    let clock = now.clone();
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), std::sync::Arc::new(move || *clock.lock().unwrap()))
        .await
        .unwrap();
    let engine = Engine::new(&lake, Rules::default()).unwrap();
    let budgets = json!([
        { "name": "day", "per": "agent", "usd": 1000, "window": "24h" },
        { "name": "month", "per": "agent", "usd": 1000, "window": "month", "timezone": "Asia/Kolkata" },
    ]);
    let mut ledger = Ledger::new(serde_json::from_value::<Vec<Budget>>(budgets).unwrap(), tracelake_render::sentence);
    let mut refresher = Refresher::new(
        &lake,
        Rules::default(),
        RefreshSettings { most_rows_rewritten_at_once: 10, ..RefreshSettings::default() },
    );
    let latest = sandbox
        .sql("SELECT * FROM calls WHERE agent = 'coder' AND kind = 'llm' ORDER BY task_start_time DESC LIMIT 1")
        .remove(0);
    for round in 0..4 {
        ledger = ledger.refreshed(&lake, engine.rules()).await.unwrap();
        let question = BudgetQuestion { agent: Some("coder".into()), ..BudgetQuestion::default() };
        for standing in ledger.advise(&question, lake.now()).budgets {
            let since = standing.since.unwrap();
            assert!(standing.budget == "day" || since.to_string() == "2026-10-31T18:30:00Z");
            let expected = sandbox
                .table(&format!("SELECT sum(cost_usd) FROM tasks WHERE agent = 'coder' AND start_time >= '{since}'"));
            assert_close(json!([[standing.spent]]), expected);
        }
        let late = tracelake_model::Span {
            trace_id: latest["trace_id"].as_str().unwrap().into(),
            span_id: format!("late-{round}").into(),
            parent_span_id: Some("elsewhere".into()),
            kind: tracelake_model::SpanKind::Llm,
            reported_cost_usd: Some(7.0),
            ..Default::default()
        };
        let mut load = Load::new(&lake);
        load.add(tracelake_model::Row::to_batch(&[late]), Vec::new(), Vec::new()).await.unwrap();
        load.commit().await.unwrap();
        refresher.refresh(round == 1).await.unwrap();
        assert_eq!(lake.tasks.snapshot().await.unwrap().has_pending(Shards::ALL), round != 1);
        now.lock().unwrap().0 += 5 * 3_600_000_000;
    }
}

#[test]
fn a_budget_that_makes_no_sense_is_refused() {
    let sandbox = Sandbox::new();
    for (budget, advice) in [
        ("per = 'user'\nusd = 1", "needs a `window`"),
        ("per = 'task'\nusd = 1\ntokens = 5", "either `usd` or `tokens`"),
        ("per = 'task'\nusd = 1\nwarn = 80", "rising shares"),
        ("per = 'agent'\nusd = 1\nwindow = 'monthly'", "is no window"),
    ] {
        sandbox.configure(&format!("[[budget]]\nname = 'b'\n{budget}"));
        sandbox.sh("budgets").exits(2).says(advice);
    }
}

#[test]
fn a_budget_can_be_for_an_attribute_a_session_or_the_whole_lake() {
    let task = |team: &str, region: &str, session: &str, usd: u32| json!({ "attributes": { "team": team, "region": region }, "session_id": session, "cost_usd": usd, "start_time": now_seconds() - 60 });
    let sandbox = Sandbox::with(&[
        task("red", "eu", "s1", 1),
        task("red", "eu", "s2", 8),
        task("red", "us", "s1", 2),
        task("blue", "eu", "s3", 4),
    ]);
    let budget = |name: &str, rest: &str| format!("[[budget]]\nname = '{name}'\n{rest}\n");
    let teams = "per = 'attributes.team'\nusd = 9\nwindow = '24h'\nwhere = ['attributes.region=eu']";
    sandbox.configure(
        &[
            budget("teams", teams),
            budget("chats", "per = 'session'\nusd = 50"),
            budget("all", "per = 'lake'\nusd = 50\nwindow = '7d'"),
        ]
        .concat(),
    );

    let spent: Value =
        sandbox.rows("budgets").iter().map(|row| json!([row["per"], row["subject"], row["spent"]])).collect();
    let of_teams = [json!(["attributes.team", "red", 9]), json!(["attributes.team", "blue", 4])];
    assert_close(
        spent,
        json!([
            of_teams[0],
            of_teams[1],
            ["session", "s2", 8],
            ["session", "s3", 4],
            ["session", "s1", 3],
            ["lake", "lake", 15]
        ]),
    );
    let server = sandbox.serve("");
    let stopped = advice(&server, "attributes.team=red&attributes.region=eu", "stop");
    assert!(stopped["reasons"][0].as_str().unwrap().starts_with("Team red has used $9.00 of $9.00"), "{stopped}");
    assert_close(
        advice(&server, "attributes.team=red&attributes.region=us&session_id=s1", "ok")["budgets"].clone(),
        json!([{ "spent": 15 }, { "spent": 3 }]),
    );

    sandbox.configure(&budget("teams", &teams.replace("team", "teem")));
    sandbox.sh("budgets").exits(2).says("team");
}
