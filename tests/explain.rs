//! Explanations of planted changes, and the dimensions that they are in. Their error rates are simulated in `stats`.

use serde_json::{Value, json};

use crate::inbox::Inbox;
use crate::support::{Sandbox, assert_close, lines, merged, now_seconds, otlp_request, otlp_span, trace};

/// The Monday of 2026-W44.
const FIRST_MONDAY: u64 = 1_792_972_800;
const WEEK: u64 = 7 * 86_400;
const TASKS: u64 = 2400;

/// Two weeks with the same tasks: 8 customers, 3 regions and 2 types in equal parts. `rest` is told whether a task is in
/// the later week, and its number. Its remainder by 8 is its customer, and that by 3 its region.
fn two_weeks(rest: impl Fn(bool, u64) -> Value) -> Sandbox {
    let task = |number: u64| {
        let index = number % TASKS;
        let attributes = json!({ "customer": format!("c{}", index % 8), "region": format!("r{}", index % 3), "request": format!("id-{number}") });
        let plain = json!({
            "trace_id": format!("t{number}"), "agent": "support", "task_type": if (index / 24).is_multiple_of(2) { "faq" } else { "refund" },
            "start_time": FIRST_MONDAY + number * WEEK / TASKS, "attributes": attributes, "success": succeeds(index, 9), "cost_usd": 0.1,
        });
        merged(plain, rest(number >= TASKS, index))
    };
    Sandbox::with(&(0..2 * TASKS).map(task).collect::<Vec<_>>())
}

/// In each customer's, region's and type's tasks, that many of ten succeed.
fn succeeds(index: u64, tenths: u64) -> bool {
    index / 48 % 10 < tenths
}

fn explain(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.json(&format!("explain --week 2026-W45 {flags}"))
}

#[test]
fn a_customer_whose_tasks_cost_three_times_as_much_is_named_with_its_dollars_and_its_tasks() {
    let sandbox =
        two_weeks(|is_later, index| if is_later && index % 8 == 3 { json!({ "cost_usd": 0.3 }) } else { json!({}) });

    let explanation = explain(&sandbox, "--metric spend");

    let finding = json!({ "kind": "within", "slice": { "attributes.customer": "c3" }, "excess": 60, "before": 0.1, "after": 0.3, "share_of_change": 1 });
    assert_close(explanation.clone(), json!({ "before": 240, "after": 300, "findings": [finding] }));
    let finding = &explanation["findings"][0];
    assert!(
        finding["sentence"]
            .as_str()
            .unwrap()
            .starts_with("In customer c3, the cost per task went from $0.100 to $0.300"),
        "{finding}"
    );
    let listed = sandbox.sql(finding["sql"].as_str().unwrap());
    assert!(listed.len() == 300 && listed.iter().any(|task| task["trace_id"] == finding["examples"][0]));

    let report = sandbox.json("report --week 2026-W45 --by attributes.customer");
    assert!(report["summary"].to_string().contains("In customer c3"), "{}", report["summary"]);
    // November began on the last day of the week before, which had 43 of its tasks. 22 days are left.
    let forecast = 4.3 + 90.0 + 90.0 * 22.0 / 7.0;
    assert_close(
        report["by"][0]["rows"][0].clone(),
        json!({ "name": "c3", "usd": 90, "previous_usd": 30, "month_end_usd": forecast }),
    );
    assert!(sandbox.sh("report --week 2026-W45 --by attributes.customer").out.contains("| attributes.customer |"));
    assert!(explain(&sandbox, "")["summary"].as_str().unwrap().contains("within chance. No slice moved either"));
}

#[test]
fn a_rise_that_one_task_made_is_not_played_down() {
    let sandbox = two_weeks(|is_later, index| json!({ "cost_usd": if is_later && index == 5 { 240.1 } else { 0.1 } }));

    let summary = explain(&sandbox, "--metric spend")["summary"].to_string();

    assert!(summary.contains("$480") && summary.contains("too uneven to rule out chance"), "{summary}");
}

#[test]
fn a_cause_of_two_conditions_is_found_and_a_fall_everywhere_is_blamed_on_nothing() {
    let is_harmed = |index: u64| index % 3 == 1 && index / 24 % 2 == 1;
    let sandbox = two_weeks(
        |is_later, index| json!({ "success": succeeds(index, if is_later && is_harmed(index) { 4 } else { 9 }) }),
    );
    let finding =
        json!({ "slice": { "task_type": "refund", "attributes.region": "r1" }, "excess": 200, "tasks_after": 400 });
    assert_close(explain(&sandbox, "")["findings"].clone(), json!([finding]));
    assert_close(explain(&sandbox, "--where attributes.region=r0"), json!({ "tasks_after": 800, "findings": [] }));

    let sandbox = two_weeks(|is_later, index| json!({ "success": succeeds(index, if is_later { 7 } else { 9 }) }));
    let explanation = explain(&sandbox, "");
    assert_close(explanation.clone(), json!({ "before": 0.9, "after": 0.7, "excess": 480, "findings": [] }));
    assert!(explanation["summary"].as_str().unwrap().contains("No slice accounts for it"), "{explanation}");
}

#[test]
fn more_of_a_hard_kind_of_task_is_a_change_of_mix() {
    let sandbox = two_weeks(|is_later, index| {
        let is_hard = index % 8 < if is_later { 4 } else { 1 };
        json!({ "attributes": { "language": if is_hard { "fi" } else { "en" } }, "success": succeeds(index, if is_hard { 5 } else { 9 }) })
    });

    let finding = json!({ "kind": "mix", "slice": { "attributes.language": "fi" }, "share_before": 0.125, "share_after": 0.5, "excess": 360 });
    assert_close(explain(&sandbox, "")["findings"].clone(), json!([finding]));
}

#[test]
fn two_tools_that_take_turns_explain_a_releases_cost() {
    let mut records = Vec::new();
    for index in 0..600 {
        let is_candidate = index % 2 == 1;
        let turns = if is_candidate && index % 10 == 1 { 8 } else { 2 };
        let call = |turn: usize| json!({ "kind": "tool", "tool": if turn.is_multiple_of(2) { "search" } else { "fetch" }, "input": turn, "cost_usd": 0.5 });
        let root = json!({ "release": if is_candidate { "v2" } else { "v1" } });
        records.extend(trace(&format!("t{index}"), root, &(0..turns).map(call).collect::<Vec<_>>()));
    }
    let sandbox = Sandbox::with(&records);

    let explanation = sandbox.json("explain --metric cost_per_task --baseline v1 --candidate v2");

    assert_close(
        explanation["findings"].clone(),
        json!([{ "slice": { "looped_tools": "fetch + search" }, "excess": 180 }]),
    );
    let saving = json!({ "kind": "loops", "subject": "fetch + search", "tasks": 60, "usd": 180 });
    assert_close(sandbox.json("report --week 2026-W45")["savings"].clone(), json!([saving]));
}

#[test]
fn root_and_resource_attributes_are_dimensions_and_a_misspelt_one_is_an_error() {
    let sandbox = Sandbox::new();
    let root = otlp_span(1, 1, 0, 0..900, json!({ "gen_ai.operation.name": "invoke_agent", "customer": "acme" }));
    let call = otlp_span(
        1,
        2,
        1,
        0..800,
        json!({ "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 7 }),
    );
    let mut request = otlp_request("test", &[root, call]);
    let of_resource = request["resourceSpans"][0]["resource"]["attributes"].as_array_mut().unwrap();
    of_resource.push(json!({ "key": "cloud.region", "value": { "stringValue": "eu" } }));
    sandbox.pipe(&["ingest", "-"], lines(&[request]).as_bytes()).exits(0);

    let of_calls = "SELECT attributes ->> 'customer' AS a, attributes ->> 'cloud.region' AS b, input_tokens FROM calls";
    assert_eq!(sandbox.table(of_calls), json!([["acme", "eu", 7]]));
    assert!(!sandbox.table("EXPLAIN SELECT sum(cost_usd) FROM calls").to_string().contains("Join"));
    assert_close(
        sandbox.rows("job reasoning_ratio --by attributes.cloud.region"),
        json!([{ "attributes.cloud.region": "eu" }]),
    );
    for command in ["job success_rate --by", "report --by", "drift --by", "canary --baseline a --candidate b --column"]
    {
        sandbox.sh(&format!("{command} attributes.custmer")).exits(2).says("customer");
    }
    let server = sandbox.serve("");
    let overview: Value = serde_json::from_str(&server.get("/api/v1/overview?by=attributes.customer").1).unwrap();
    assert_close(overview["groups"]["rows"].clone(), json!([{ "name": "acme", "tasks": 1 }]));
    for route in ["tasks?attributes.custmer=acme", "overview?by=attributes.custmer", "explain?attributes.custmer=acme"]
    {
        let (status, body) = server.get(&format!("/api/v1/{route}"));
        assert!(status == 400 && body.contains("customer"), "{route}: {body}");
    }
}

#[test]
fn one_customers_drift_is_one_alert_that_names_it_and_links_to_its_page() {
    let first_window = now_seconds() / 900 - 150;
    let task = |number: u64| {
        let (window, index) = (number / 40, number % 40);
        let factor = if window >= 116 && index % 4 == 0 { 5.0 } else { 1.0 };
        let size = factor * (1.0 + (number % 7) as f64 / 10.0);
        let start = ((first_window + window) * 900 + index) as f64;
        json!({
            "agent": "support", "task_type": if index < 20 { "faq" } else { "refund" }, "attributes": { "customer": format!("c{}", index % 4) },
            "start_time": start, "end_time": start + size, "cost_usd": size / 100.0,
        })
    };
    let sandbox = Sandbox::with(&(0..148 * 40).map(task).collect::<Vec<_>>());
    let [inbox, other_team] = [Inbox::new(), Inbox::new()];
    sandbox.configure(&format!(
        "drift.by = ['attributes.customer']\nserve.url = 'https://lake.example/'\n[alerts]\nevery = '1s'\n{}names = ['drift']\nlabels.task_type = 'refund'\n{}labels.agent = 'coder'\n",
        inbox.receiver("webhook"),
        other_team.receiver("webhook")
    ));

    let firing = sandbox.rows("drift --firing");
    assert!(firing.len() >= 6 && firing.iter().all(|series| series["incident"] == 1), "{firing:?}");
    let slices: Vec<_> = firing.iter().filter_map(|series| series["slice"].as_str()).collect();
    assert!(!slices.is_empty() && slices.iter().all(|slice| *slice == "attributes.customer=c0"), "{slices:?}");

    let server = sandbox.serve("");
    server.wait_until("the alert", || !inbox.messages().is_empty());
    let alert = inbox.messages().remove(0);
    assert!(alert["summary"].as_str().unwrap().contains("What changed: in customer c0,"), "{alert}");
    assert_eq!(alert["url"], format!("https://lake.example/#/alerts?id={}", alert["id"]));
    assert_eq!(sandbox.count("alerts WHERE name = 'drift'"), 1);

    sandbox.sh(&format!("alerts accept {}", alert["id"])).exits(0);
    server.wait_until("its end", || inbox.messages().len() == 2);
    assert_eq!((sandbox.rows("drift --firing"), other_team.messages()), (vec![], vec![]));
}
