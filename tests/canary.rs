//! Verdicts from stored tasks. Their error rates are simulated in the `stats` crate.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_close, merged, now_seconds};

const ARMS: &str = "--baseline v1 --candidate v2";
const START: u64 = 1_793_610_000;

/// Tasks spread evenly over an hour from `start`, with their successes spread evenly among them.
fn arm(release: &str, start: u64, tasks: u64, successes: u64, extra: impl Fn(u64) -> Value) -> Vec<Value> {
    let task = |index: u64| {
        let success = (index + 1) * successes / tasks > index * successes / tasks;
        merged(
            json!({ "release": release, "start_time": start as f64 + (3600 * index) as f64 / tasks as f64, "success": success }),
            extra(index),
        )
    };
    (0..tasks).map(task).collect()
}

fn plain(_: u64) -> Value {
    json!({})
}

#[track_caller]
fn verdict(sandbox: &Sandbox, flags: &str, code: i32) -> Value {
    let report: Value =
        serde_json::from_str(&sandbox.sh(&format!("canary {flags} --format json")).exits(code).out).unwrap();
    assert_eq!(
        report["verdict"],
        [(0, "promote"), (4, "rollback"), (5, "wait")].into_iter().find(|pair| pair.0 == code).unwrap().1
    );
    report
}

fn metric<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["metrics"].as_array().unwrap().iter().find(|metric| metric["metric"] == name).unwrap()
}

#[track_caller]
fn assert_reason(report: &Value, text: &str) {
    assert!(report["reasons"].to_string().contains(text), "{}", report["reasons"]);
}

/// The rate that is `harm` below `rate` on the arcsine scale.
fn lowered(rate: f64, harm: f64) -> f64 {
    (rate.sqrt().asin() - harm / 2.0).sin().powi(2)
}

#[test]
fn the_sql_sums_give_the_worked_examples_and_each_verdict_is_recorded() {
    let sandbox = Sandbox::with(&[arm("v1", START, 9000, 7200, plain), arm("v2", START, 400, 276, plain)].concat());
    let report = verdict(&sandbox, ARMS, 4);
    let success = metric(&report, "success_rate");
    assert_close(
        success.clone(),
        json!({ "baseline": 0.8, "candidate": 0.69, "margin": lowered(0.8, 0.12), "state": "fail" }),
    );
    assert!((success["low"].as_f64().unwrap() - lowered(0.8, 0.39685)).abs() < 1e-5);
    assert_eq!(metric(&report, "cost_per_task")["state"], "skipped");
    assert_eq!(
        sandbox.table("SELECT verdict, asked_by, tasks_version, settings ->> 'candidate', json_get_int(result, 'candidate_tasks') FROM verdicts"),
        json!([["rollback", "cli", sandbox.files("lake/tasks/_delta_log").len() - 1, "v2", 400]])
    );

    let of_type = |name: &'static str| move |_| json!({ "task_type": name });
    let (easy, hard) = (of_type("easy"), of_type("hard"));
    let arms = [
        arm("v1", START, 8000, 7200, easy),
        arm("v2", START, 600, 540, easy),
        arm("v1", START, 2000, 1000, hard),
        arm("v2", START, 1400, 700, hard),
    ];
    let report = verdict(&Sandbox::with(&arms.concat()), ARMS, 0);
    assert!((metric(&report, "success_rate")["low"].as_f64().unwrap() - lowered(0.82, 0.09756)).abs() < 1e-5);
}

#[test]
fn a_ramp_is_found_from_the_traffic_and_given_steps_are_checked() {
    let later = START + 3600;
    let arms = [
        arm("v1", START, 5000, 4750, plain),
        arm("v2", START, 100, 95, plain),
        arm("v1", later, 3000, 2100, plain),
        arm("v2", later, 3000, 2100, plain),
    ];
    let sandbox = Sandbox::with(&arms.concat());
    assert_eq!(verdict(&sandbox, ARMS, 0)["steps"].as_array().unwrap().len(), 2);
    verdict(&sandbox, &format!("{ARMS} --step 2026-11-02T09:00:00Z=2% --step 2026-11-02T10:00:00Z=0.5"), 0);
    let report =
        verdict(&sandbox, &format!("{ARMS} --step 2026-11-02T09:00:00Z=5% --step 2026-11-02T10:00:00Z=0.5"), 5);
    assert_reason(&report, "In step 1 the candidate had 2.0% of the units instead of 5.0%");
}

#[test]
fn a_session_counts_as_one_unit() {
    // Eight sessions of fifty tasks, three of which fail throughout.
    let in_sessions = |index: u64| json!({ "session_id": format!("s{}", index % 8), "success": index % 8 >= 3 });
    let sandbox = Sandbox::with(&[arm("v1", START, 2000, 1600, plain), arm("v2", START, 400, 0, in_sessions)].concat());
    assert_reason(&verdict(&sandbox, ARMS, 5), "Too few mature units");
    verdict(&sandbox, &format!("{ARMS} --unit trace_id"), 4);
}

#[test]
fn crashed_tasks_count_although_they_lost_their_type() {
    let typed = |index: u64| json!({ "task_type": if index.is_multiple_of(2) { "a" } else { "b" } });
    let crashed = |index: u64| json!({ "trace_id": index, "parent_span_id": "root", "kind": "llm", "success": null });
    let sandbox = Sandbox::with(
        &[arm("v1", START, 2000, 2000, typed), arm("v2", START, 900, 900, typed), arm("v2", START, 100, 0, crashed)]
            .concat(),
    );
    let report = verdict(&sandbox, ARMS, 4);
    assert_close(metric(&report, "success_rate").clone(), json!({ "candidate": 0.9, "state": "fail" }));
    assert_close(report["error_types"].clone(), json!([{ "error_type": "(abandoned)", "extra_failures": 0.1 }]));
}

#[test]
fn amounts_scores_margins_and_other_columns_can_be_judged() {
    let spending = |model: &'static str, factor: f64| {
        move |index: u64| {
            let size = 1.0 + (index % 7) as f64;
            let usage = json!({ "output_tokens": 100 * (1 + index % 7), "reasoning_tokens": 40 * (1 + index % 7) });
            merged(
                usage,
                json!({ "trace_id": format!("{model}{index}"), "model": model, "agent": "a", "cost_usd": factor * size, "duration_s": size }),
            )
        }
    };
    let score = |model: &str, index: u64, every: u64| json!({ "kind": "score", "trace_id": format!("{model}{index}"), "name": "toxic", "value": index.is_multiple_of(every) });
    let scores = (0..1400).flat_map(|index| [score("old", index, 100), score("new", index, 10)]).collect();
    let sandbox = Sandbox::with(
        &[arm("v", START, 1400, 1400, spending("old", 1.0)), arm("v", START, 1400, 1400, spending("new", 1.1)), scores]
            .concat(),
    );
    let arms = "--column model --baseline old --candidate new";
    let report = verdict(&sandbox, &format!("{arms} --margin cost_per_task=5% --margin cost_per_success=5%"), 4);
    assert_close(
        metric(&report, "cost_per_task").clone(),
        json!({ "baseline": 4.0, "candidate": 4.4, "margin": 4.2, "state": "fail" }),
    );
    assert_close(metric(&report, "latency").clone(), json!({ "baseline": 4000, "candidate": 4000, "state": "pass" }));
    assert_close(
        metric(&report, "reasoning_ratio").clone(),
        json!({ "baseline": 0.4, "candidate": 0.4, "state": "pass" }),
    );
    assert_close(
        report["spend_curve"][1].clone(),
        json!({ "budget_usd": 4, "baseline_succeeded_within": 4.0 / 7.0, "candidate_succeeded_within": 3.0 / 7.0 }),
    );
    verdict(&sandbox, &format!("{arms} --agent a --metric success_rate --metric latency --metric score:toxic"), 0);
    let report = verdict(&sandbox, &format!("{arms} --metric success_rate --metric penalty:toxic"), 4);
    assert_close(
        metric(&report, "penalty:toxic").clone(),
        json!({ "baseline": 0.01, "candidate": 0.1, "state": "fail" }),
    );
    assert_reason(&verdict(&sandbox, &format!("{arms} --agent b"), 5), "No task has the model new");
    sandbox.sh(&format!("canary {arms} --metric latancy")).exits(2).says("did you mean `latency`");
    sandbox.sh(&format!("canary {arms} --margin latency=30")).exits(2).says("with %");
}

#[test]
fn tasks_are_judged_at_the_horizon_and_by_their_start() {
    let lasting = |every: u64| move |index: u64| json!({ "duration_s": if index % every == 1 { 500 } else { 5 } });
    let sandbox =
        Sandbox::with(&[arm("v1", START, 2000, 2000, lasting(1)), arm("v2", START, 1800, 1800, lasting(5))].concat());
    let report = verdict(&sandbox, &format!("{ARMS} --until 2026-11-02T09:31:00Z"), 4);
    assert_close(report.clone(), json!({ "horizon_seconds": 60, "candidate_tasks": 900, "limits_from": "baseline" }));
    assert_close(metric(&report, "success_rate").clone(), json!({ "candidate": 0.8 }));
    verdict(&sandbox, &format!("{ARMS} --horizon 10m --metric success_rate"), 0);
}

#[test]
fn the_breaker_acts_before_any_task_is_mature() {
    let young = |release, tasks, successes| {
        arm(release, 0, tasks, successes, |index| json!({ "start_time": now_seconds() - 60 + index * 40 / tasks }))
    };
    let sandbox = Sandbox::with(&[young("v1", 200, 180), young("v2", 24, 4), young("v3", 24, 20)].concat());
    assert_reason(&verdict(&sandbox, &format!("{ARMS} --horizon 1h"), 4), "Most of the candidate's tasks fail");
    let report = verdict(&sandbox, "--baseline v1 --candidate v3 --horizon 1h --wait 1s", 5);
    assert_reason(&report, "inconclusive");
    assert_reason(&report, "None of the candidate's 24 tasks is yet 1h old");
}

#[test]
fn wait_blocks_until_there_is_a_verdict() {
    let sandbox = Sandbox::with(&arm("v1", START, 2000, 1600, plain));
    let mut waiting = sandbox.command(&["canary", "--baseline", "v1", "--candidate", "v2", "--wait", "5m"]);
    let mut child = waiting.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let first_words =
        std::io::BufRead::lines(std::io::BufReader::new(child.stderr.as_mut().unwrap())).next().unwrap().unwrap();
    assert!(first_words.starts_with("Waiting. No task has the release v2 yet; tasks have v1"), "{first_words}");
    sandbox.load(&arm("v2", START, 500, 300, plain));
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

#[test]
fn a_regression_is_traced_to_its_task_type_and_error() {
    let sandbox = Sandbox::new();
    sandbox.sh("generate --tasks 3000 --start 2026-11-02 --canary 30% --change-after 12h --regression errors=0.4 --only refund -o a.pb").exits(0);
    sandbox.sh("ingest a.pb").exits(0);
    let report = verdict(&sandbox, "--baseline v42 --candidate v43", 4);
    assert_close(report["task_types"][0].clone(), json!({ "metric": "success_rate", "task_type": "refund" }));
    assert_eq!(
        (&report["error_types"][0]["error_type"], &report["limits_from"]),
        (&json!("InternalServerError"), &json!("history"))
    );
    let recovered = sandbox.count("tasks WHERE release = 'v43' AND tool_errors > 0 AND success");
    assert_close(report["recovery"][1].clone(), json!({ "arm": "v43", "recovered": recovered }));
    let refunds = sandbox.count("calls WHERE release = 'v43' AND tool = 'issue_refund'") as f64
        / sandbox.count("tasks WHERE release = 'v43'") as f64;
    let tool = report["tools"].as_array().unwrap().iter().find(|tool| tool["tool"] == "issue_refund").unwrap();
    assert_close(tool["candidate_calls_per_task"].clone(), json!(refunds));
    assert!(sandbox.sh("canary --baseline v42 --candidate v43").exits(4).out.starts_with("ROLLBACK: v43 against v42"));
}

#[test]
fn harm_to_one_task_type_rolls_back_a_release_that_is_level_overall() {
    // Each session opens with an order's status, which has improved, and every other one goes on to a refund.
    let of_type = |release: &'static str, name: &'static str, stride: u64| move |index: u64| json!({ "task_type": name, "session_id": format!("{release}-{}", stride * index), "attributes": { "flow": name } });
    let arms = [
        arm("v1", START, 4000, 3200, of_type("v1", "order_status", 1)),
        arm("v1", START + 1, 2000, 1760, of_type("v1", "refund", 2)),
        arm("v2", START, 2000, 1930, of_type("v2", "order_status", 1)),
        arm("v2", START + 1, 1000, 550, of_type("v2", "refund", 2)),
    ];
    let sandbox = Sandbox::with(&arms.concat());

    let report = verdict(&sandbox, ARMS, 4);

    assert_eq!(metric(&report, "success_rate")["state"], "pass");
    let refunds = json!({ "task_type": "refund", "baseline": 0.88, "candidate": 0.55 });
    assert_close(report["slices"].clone(), json!([merged(refunds.clone(), json!({ "state": "harmed" }))]));
    assert_close(report["task_types"].clone(), json!([refunds, { "task_type": "order_status", "contribution": 0.11 }]));
    assert_close(
        report["explanation"]["findings"][0].clone(),
        json!({ "slice": { "task_type": "refund" }, "after": 0.55 }),
    );
    assert_reason(&report, "In the task type refund, success_rate is worse beyond chance");
    assert_close(
        verdict(&sandbox, &format!("{ARMS} --where attributes.flow=order_status"), 0),
        json!({ "candidate_tasks": 2000 }),
    );
}

#[test]
fn a_small_agent_holds_a_release_while_it_looks_harmed_and_rolls_it_back_once_that_is_clear() {
    let of = |agent: &'static str| move |_| json!({ "agent": agent });
    let with_small = |tasks, successes| {
        let large = [arm("v1", START, 9000, 7200, of("large")), arm("v2", START, 6000, 4800, of("large"))];
        Sandbox::with(
            &[large.concat(), arm("v1", START, 100, 92, of("small")), arm("v2", START, tasks, successes, of("small"))]
                .concat(),
        )
    };

    assert_reason(&verdict(&with_small(10, 4), ARMS, 5), "In the agent small, success_rate looks worse");
    assert_reason(&verdict(&with_small(50, 19), ARMS, 4), "In the agent small, success_rate is worse beyond chance");
    verdict(&with_small(50, 46), ARMS, 0);
}

#[test]
fn an_earlier_rollout_of_the_same_name_is_left_out() {
    let hours = [0, 1, 2].map(|hour| arm("v1", START + 3600 * hour, 3000, 2400, plain)).concat();
    let sandbox = Sandbox::with(
        &[hours, arm("v2", START, 1000, 300, plain), arm("v2", START + 7200, 3000, 2400, plain)].concat(),
    );

    assert_close(verdict(&sandbox, ARMS, 0), json!({ "candidate_tasks": 3000, "baseline_tasks": 3000 }));
    verdict(&sandbox, &format!("{ARMS} --since 2026-11-02"), 4);
}

#[test]
fn a_controller_waits_for_a_new_rollout_when_the_last_is_over() {
    let hours = [0, 1].map(|hour| arm("v1", START + 3600 * hour, 3000, 2400, plain)).concat();
    let sandbox = Sandbox::with(&[hours, arm("v2", START, 1000, 300, plain)].concat());
    let server = sandbox.serve("");
    let asked =
        |more: &str| server.send(&format!("GET /api/v1/canary?baseline=v1&candidate=v2{more}"), &[], b"").json();

    assert_eq!(asked("")["verdict"], "wait");
    assert_eq!(server.flagger("rollback", &json!({ "baseline": "v1", "candidate": "v2" })), 409);
    verdict(&sandbox, &format!("{ARMS} --wait 0s"), 5);
    assert_eq!(asked("&since=2026-11-02")["verdict"], "rollback");
    let looked_back = verdict(&sandbox, ARMS, 4);
    assert!(looked_back["reasons"].to_string().contains("no task since 2026-11-02T09:59:56Z"), "{looked_back}");
}

fn three_arms() -> Sandbox {
    Sandbox::with(
        &[
            arm("v1", START, 3000, 2400, plain),
            arm("good", START, 3000, 2400, plain),
            arm("bad", START, 500, 300, plain),
        ]
        .concat(),
    )
}

pub(crate) fn hooks(server: &Server, metadata: &Value) -> [u16; 4] {
    ["rollout", "confirm-traffic-increase", "confirm-promotion", "rollback"].map(|hook| server.flagger(hook, metadata))
}

#[test]
fn argo_and_flagger_get_each_verdict_in_their_own_terms() {
    let sandbox = three_arms();
    sandbox.configure("[canary.next]\nbaseline = 'v1'\ncandidate = 'good'");
    let server = sandbox.serve("");
    for (candidate, verdict, statuses) in [
        ("good", "promote", [200, 200, 200, 409]),
        ("bad", "rollback", [409, 409, 409, 200]),
        ("absent", "wait", [200, 200, 409, 409]),
    ] {
        let (status, body) = server.get(&format!("/api/v1/canary?baseline=v1&candidate={candidate}"));
        assert_eq!((status, &serde_json::from_str::<Value>(&body).unwrap()["verdict"]), (200, &json!(verdict)));
        assert_eq!(hooks(&server, &json!({ "baseline": "v1", "candidate": candidate })), statuses);
    }
    assert!(server.get("/api/v1/canary?name=next&explain=true").1.contains("\"recovery\""));
    assert_eq!(
        [server.get("/api/v1/canary?baseline=v1").0, server.get("/api/v1/canary?name=next&horizn=1m").0],
        [400, 400]
    );
    assert_eq!(sandbox.count("verdicts WHERE asked_by = 'flagger'"), 12);

    let guarded = sandbox.serve_with(&[("TRACELAKE_TOKEN", "secret")], "");
    assert_eq!([guarded.get("/api/v1/canary?name=next").0, guarded.get("/healthz").0], [401, 200]);
    assert_eq!(
        ["guess", "secret"]
            .map(|token| guarded.flagger("confirm-promotion", &json!({ "name": "next", "token": token }))),
        [401, 200]
    );
}

#[test]
fn stale_data_is_never_promoted_but_can_still_roll_back() {
    let sandbox = three_arms();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let micros_ago = |seconds| (now_seconds() - seconds) * 1_000_000;
    let progress = json!({ "partitions": { "traces/0": micros_ago(600) }, "written_at": micros_ago(600) });
    sandbox.write("lake/_tracelake/progress/killed.json", progress.to_string());
    let server = sandbox.serve(&format!("--brokers {closed} --topic traces"));
    assert_reason(&verdict(&sandbox, "--baseline v1 --candidate good", 5), "Ingest lags by 10m");
    verdict(&sandbox, "--baseline v1 --candidate good --max-lag 1h", 0);
    verdict(&sandbox, "--baseline v1 --candidate bad", 4);
    let (status, readiness) = server.get("/readyz");
    assert!(status == 200 && readiness.contains("Kafka"), "{status} {readiness}");
    assert_eq!(server.metric("ready"), Some(0.0));
    assert_eq!(server.terminate(), Some(0));
}
