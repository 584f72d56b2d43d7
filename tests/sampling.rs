//! A lake of sampled traffic gives the figures of one that holds all of it.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, otlp_attributes, otlp_request, otlp_span};

const ONE_IN_EIGHT: &str = "ot=th:e";

/// `kind` decides all that a task does, apart from its outcome.
fn task(id: u32, kind: u64, release: &str, success: bool, trace_state: &str) -> Vec<Value> {
    let start = kind * 60_000;
    let root = json!({
        "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "main", "tracelake.success": success, "tracelake.release": release,
        "tracelake.task_key": format!("key {}", kind % 3), "tracelake.environment": "production", "user.id": format!("user {}", kind % 2),
    });
    let chat = json!({
        "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 10_000 + 3000 * kind,
        "gen_ai.usage.output_tokens": 900, "gen_ai.usage.reasoning_tokens": 10 * kind,
    });
    let mut tool = json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": "{}" });
    if kind.is_multiple_of(4) {
        tool["error.type"] = json!("Timeout");
    }
    let helper = json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper" });
    let score = |judge: &str, value: bool| {
        let parts = json!({ "gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": u8::from(value), "tracelake.judge": judge });
        json!({ "name": "gen_ai.evaluation.result", "attributes": otlp_attributes(&parts) })
    };
    let events = json!({ "events": [score("human", success), score("model", kind.is_multiple_of(2))] });
    let spans = [
        merged(otlp_span(id, 1, 0, start..start + 900 + 10 * kind, root), events),
        otlp_span(id, 2, 1, start..start + 100, chat),
        otlp_span(id, 3, 1, start + 100..start + 800, helper),
        otlp_span(id, 4, 3, start + 200..start + 300 + kind, tool.clone()),
        otlp_span(id, 5, 3, start + 400..start + 500, tool),
    ];
    spans.map(|span| merged(span, json!({ "traceState": trace_state }))).into()
}

/// In each release, 80% of the tasks succeed. All failures are kept.
fn lake(is_sampled: bool) -> Sandbox {
    let mut ids = 1..;
    let mut spans = Vec::new();
    for release in ["v1", "v2"] {
        for kind in 0..20 {
            spans.extend(task(ids.next().unwrap(), kind, release, false, "ot=th:0"));
        }
        for kind in 20..30 {
            for _ in 0..if is_sampled { 1 } else { 8 } {
                spans.extend(task(
                    ids.next().unwrap(),
                    kind,
                    release,
                    true,
                    if is_sampled { ONE_IN_EIGHT } else { "" },
                ));
            }
        }
    }
    Sandbox::with(&[otlp_request("app", &spans)])
}

/// Leaves out intervals, which must differ, and what names one task or one run.
fn estimates(mut value: Value) -> Value {
    let is_left_out = |name: &str| {
        name.ends_with("low")
            || name.ends_with("high")
            || ["worst_trace_id", "costliest_tasks", "conditions", "summary", "sql", "verdict", "losses", "labelled"]
                .contains(&name)
    };
    match &mut value {
        Value::Object(members) => {
            members.retain(|name, _| !is_left_out(name));
            members.values_mut().for_each(|member| *member = estimates(member.take()));
        }
        Value::Array(elements) => elements.iter_mut().for_each(|element| *element = estimates(element.take())),
        _ => {}
    }
    value
}

#[test]
fn jobs_and_reports_estimate_the_whole() {
    let lakes = [lake(true), lake(false)];
    for command in [
        "job success_rate --by release --param window=10m",
        "job cost_distribution",
        "job cost_histogram",
        "job reasoning_ratio",
        "job efficiency",
        "job agent_ledger",
        "job tool_reliability",
        "job loops",
        "job score_rates",
        "job judge_agreement",
        "job eval_gap",
        "job external_dependencies",
        "job acceptance --param checklist=tone",
        "job what_if --param model=gpt-5-mini",
        "job compare --param baseline=v1 --param candidate=v2",
        "report",
    ] {
        println!("{command}");
        let [sampled, whole] = lakes.each_ref().map(|lake| {
            estimates(serde_json::from_str(&lake.sh(&format!("{command} --format json")).exits(0).out).unwrap())
        });
        assert_ne!(whole, json!([]));
        assert_close(sampled, whole);
    }
}

#[test]
fn an_interval_is_as_wide_as_the_sample_warrants() {
    // The variance is (20 * 8^2 * 0.2^2 + 40 * 0.8^2) / 200^2 = 0.00192, which 83.3 unsampled tasks would also give.
    let [row] = &lake(true).rows("job success_rate")[..] else { panic!() };
    assert_close(row.clone(), json!({ "tasks": 200, "successes": 160, "success_rate": 0.8 }));
    let bounds = ["low", "high"].map(|bound| format!("{:.3}", row[bound].as_f64().unwrap()));
    assert_eq!(bounds, ["0.702", "0.872"]);
}

#[test]
fn verdicts_drift_and_budgets_are_weighted() {
    let lakes = [lake(true), lake(false)];
    let [sampled, whole] = lakes.each_ref().map(|lake| {
        lake.configure("[[budget]]\nname = 'all'\nper = 'agent'\nusd = 100\nwindow = '36500d'");
        let verdict: Value =
            serde_json::from_str(&lake.sh("canary --baseline v1 --candidate v2 --format json").out).unwrap();
        let success =
            verdict["metrics"].as_array().unwrap().iter().find(|metric| metric["metric"] == "success_rate").unwrap();
        assert_close(success.clone(), json!({ "baseline": 0.8, "candidate": 0.8 }));
        let server = lake.serve("");
        let get = |path: &str| estimates(serde_json::from_str(&server.get(path).1).unwrap());
        let period = "since=2026-11-02T00:00:00Z&until=2026-11-03T00:00:00Z";
        let series = get(&format!("/api/v1/drift/series?agent=main&metric=success_rate&{period}"));
        assert!(series.to_string().contains("\"tasks\""), "{series}");
        json!([lake.rows("budgets")[0]["spent"].as_f64().unwrap(), series])
    });
    assert_close(sampled, whole);
}

#[test]
fn failures_alone_condemn_no_release_whose_successes_are_seldom_kept() {
    // The baseline succeeds four times in five, and one success in 256 is kept.
    let mut ids = 1..;
    let mut spans = Vec::new();
    for (release, success, count) in [("v1", false, 128), ("v1", true, 2), ("v2", false, 50)] {
        for number in 0..count {
            let state = if success { "ot=th:ff" } else { "ot=th:0" };
            spans.push(task(ids.next().unwrap(), number % 50, release, success, state).remove(0));
        }
    }
    let sandbox = Sandbox::with(&[otlp_request("app", &spans)]);
    sandbox.sh("canary --baseline v1 --candidate v2").exits(5);
}
