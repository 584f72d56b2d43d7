//! The evaluation jobs, against answers worked out on paper or taken from textbooks.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, trace};

fn llm(usd: f64, extra: Value) -> Value {
    merged(json!({ "kind": "llm", "model": "m", "cost_usd": usd }), extra)
}

fn tool(name: &str, works: bool, extra: Value) -> Value {
    merged(json!({ "kind": "tool", "tool": name, "status": if works { "ok" } else { "error" } }), extra)
}

fn score(trace: impl ToString, name: &str, judge: &str, value: impl Into<Value>, extra: Value) -> Value {
    merged(
        json!({ "kind": "score", "trace_id": trace.to_string(), "name": name, "judge": judge, "value": value.into(), "time": "2026-11-03T09:00:00Z" }),
        extra,
    )
}

/// Whole tasks whose ids are their positions.
fn numbered(tasks: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let task = |(index, task): (usize, Value)| {
        merged(json!({ "trace_id": index.to_string(), "kind": "agent", "start_time": "2026-11-02T09:00:00Z" }), task)
    };
    tasks.into_iter().enumerate().map(task).collect()
}

fn four_places(row: &Value, columns: &[&str]) -> Vec<String> {
    columns.iter().map(|column| format!("{:.4}", row[column].as_f64().unwrap())).collect()
}

#[test]
fn tool_reliability_finds_recoveries_and_each_failed_tasks_first_failing_step() {
    let (plain, none) = (|name, works| tool(name, works, json!({})), || json!({}));
    let broken_call = json!({ "kind": "llm", "status": "error" });
    let sandbox = Sandbox::with(
        &[
            trace("a", json!({ "success": true }), &[llm(1.0, none()), plain("search", false), plain("search", true)]),
            trace(
                "b",
                json!({ "success": false }),
                &[llm(1.0, none()), plain("search", true), plain("search", false), plain("pay", false)],
            ),
            trace("c", json!({ "success": false }), &[broken_call, plain("pay", false)]),
            trace("d", json!({ "success": false }), &[llm(1.0, none()), plain("pay", true)]),
        ]
        .concat(),
    );
    assert_close(
        sandbox.rows("job tool_reliability"),
        json!([
            { "tool": "pay", "calls": 3, "errors": 2, "retried_ok": 0, "tasks_with_errors": 2, "recovery_rate": 0, "first_failures": 0, "p50_ms": 1000 },
            { "tool": "search", "calls": 4, "errors": 2, "error_rate": 0.5, "retried_ok": 1, "recovery_rate": 0.5, "first_failures": 1, "first_failing_step": 3 },
            { "tool": "(model call)", "calls": 4, "errors": 1, "first_failures": 1, "first_failing_step": 1 },
            { "tool": "(no call failed)", "calls": null, "error_rate": null, "first_failures": 1 },
        ]),
    );
}

#[test]
fn loops_counts_only_repeats_within_a_task_and_says_what_it_could_not_check() {
    let input = |text: &str| json!({ "input": text });
    let helper = |id: &str| {
        let run = json!({ "span_id": id, "kind": "agent", "agent": "helper", "input": "find it" });
        [run, llm(4.0, json!({ "parent_span_id": id, "input": id }))]
    };
    let spans = [
        vec![
            llm(1.0, input("1")),
            tool("get", false, input("x")),
            llm(2.0, input("2")),
            tool("get", true, input("x")),
            tool("get", true, input("y")),
        ],
        vec![
            llm(0.5, input("2")),
            tool("get", true, json!({ "input": "x", "cost_usd": 0.25 })),
            tool("get", true, json!({})),
        ],
        [helper("h1"), helper("h2")].concat(),
    ];
    let looping = trace("a", json!({}), &spans.concat());
    let sandbox =
        Sandbox::with(&[looping.clone(), looping, trace("b", json!({}), &[tool("get", true, input("x"))])].concat());
    assert_close(
        sandbox.rows("job loops"),
        json!([
            { "finding": "subagent", "name": "helper", "count": 1, "cost_usd": 4 },
            // Half of the second model call, half of the third, and a fee.
            { "finding": "tool", "name": "get", "tasks": 1, "count": 2, "after_error": 1, "most_in_a_task": 3, "cost_usd": 1.5, "worst_trace_id": "a" },
            { "finding": "llm", "name": "m", "count": 1, "cost_usd": 0.5 },
            { "finding": "not checked", "count": 1, "cost_usd": null },
        ]),
    );
}

#[test]
fn agent_ledger_divides_multi_agent_tasks_among_their_agents() {
    let run = |id: &str, status: &str| json!({ "span_id": id, "kind": "agent", "agent": "helper", "status": status });
    let under = |id: &str| json!({ "parent_span_id": id });
    let team = [
        llm(1.0, json!({})),
        run("h1", "error"),
        llm(2.0, under("h1")),
        tool("get", false, under("h1")),
        run("h2", "ok"),
        llm(1.0, under("h2")),
    ];
    let sandbox = Sandbox::with(
        &[trace("a", json!({ "success": true }), &team), trace("alone", json!({}), &[llm(9.0, json!({}))])].concat(),
    );
    assert_close(
        sandbox.rows("job agent_ledger"),
        json!([
            { "called_by": "helper", "role": "subagent", "tasks": 1, "runs": 2, "failed_runs": 1, "llm_calls": 2, "tool_calls": 1, "failed_calls": 1, "cost_usd": 3, "cost_share": 0.75 },
            { "called_by": "main", "role": "main", "llm_calls": 1, "failed_calls": 0, "cost_usd": 1, "cost_share": 0.25, "task_success_rate": 1 },
        ]),
    );
}

#[test]
fn efficiency_and_retries_charge_failures_to_the_successes() {
    let attempt = |key: &str, minute: u32, success: bool, usd: Value, calls: u32| json!({ "task_key": key, "start_time": format!("2026-11-02T09:0{minute}:00Z"), "success": success, "cost_usd": usd, "llm_calls": calls, "duration_ms": 1000 * calls });
    let sandbox = Sandbox::with(&[
        attempt("a", 2, true, json!(2), 4),
        attempt("a", 1, false, json!(1), 2),
        attempt("b", 1, true, json!(5), 6),
        attempt("c", 1, true, json!(null), 12),
    ]);
    assert_close(
        sandbox.rows("job efficiency"),
        json!([{ "tasks": 4, "success_rate": 0.75, "mean_steps": 6, "steps_per_success": 8, "p50_ms": 5000, "successes_per_usd": 0.25, "unpriced_tasks": 1 }]),
    );
    assert_close(
        sandbox.rows("job retries"),
        json!([
            { "task_key": "b", "attempts": 1, "total_usd": 5, "retry_usd": 0 },
            { "task_key": "a", "attempts": 2, "successes": 1, "first_success": 2, "total_usd": 3, "retry_usd": 2 },
            { "task_key": "c", "total_usd": null, "unpriced_tasks": 1 },
        ]),
    );
    assert_eq!(sandbox.rows("job retries --param min_attempts=2").len(), 1);
}

#[test]
fn pass_k_is_unbiased_and_leaves_out_keys_with_too_few_trials() {
    let trials = |(key, outcomes): (&str, &str)| -> Vec<Value> {
        outcomes
            .chars()
            .enumerate()
            .map(|(trial, outcome)| json!({ "task_key": key, "trial": trial, "success": outcome == '+' }))
            .collect()
    };
    let sandbox =
        Sandbox::with(&[("a", "++++"), ("b", "++--"), ("c", "+---"), ("d", "----"), ("e", "+")].map(trials).concat());
    // Of the six pairs of four trials, b passes five at least once and one twice, and c three and none.
    let expected = json!({
        "task_keys": 4, "pass_at_1": 7.0 / 16.0, "pass_at_k": 14.0 / 24.0, "pass_all_k": 7.0 / 24.0, "short_keys": 1,
        "trial_min": 0.25, "trial_max": 0.75, "trial_sd": (0.171_875_f64 / 4.0).sqrt(),
    });
    assert_close(sandbox.rows("job pass_k --param k=2"), json!([expected]));
    assert_close(sandbox.rows("job pass_k"), json!([{ "k": 1, "task_keys": 5, "pass_all_k": 0.55 }]));
    assert_close(
        sandbox.rows("job pass_k --param k=5"),
        json!([{ "task_keys": 0, "pass_at_k": null, "short_keys": 5 }]),
    );
    sandbox.sh("job pass_k --param k=0").exits(2).says("k must be at least 1");
}

#[test]
fn compare_gives_the_textbook_paired_tests() {
    let mut tasks = Vec::new();
    // A 2 by 2 table whose McNemar statistic, with the correction, is (|25 - 10| - 1)^2 / 35 = 5.6.
    for (before, after, keys) in [(true, true, 40), (false, true, 25), (true, false, 10), (false, false, 25)] {
        for _ in 0..keys {
            let key = tasks.len();
            tasks.extend(
                [("old", before), ("new", after)]
                    .map(|(model, success)| json!({ "task_key": key, "model": model, "success": success })),
            );
        }
    }
    // Student's sleep data, as costs.
    for (index, extra) in [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4].iter().enumerate() {
        (tasks[2 * index]["cost_usd"], tasks[2 * index + 1]["cost_usd"]) = (json!(index), json!(index as f64 + extra));
    }
    tasks.push(json!({ "task_key": "only-old", "model": "old", "success": false }));
    let sandbox = Sandbox::with(&tasks);
    let rows = sandbox.rows("job compare --param column=model --param baseline=old --param candidate=new");
    assert_close(
        rows.clone(),
        json!([
            { "metric": "success_rate", "task_keys": 100, "unpaired_keys": 1, "baseline": 0.5, "candidate": 0.65, "keys_up": 25, "keys_down": 10, "verdict": "candidate is better" },
            { "metric": "cost_usd", "task_keys": 10, "difference": 1.58, "verdict": "candidate is worse" },
        ]),
    );
    assert_eq!(four_places(&rows[0], &["p_value"]), ["0.0180"]);
    assert_eq!(four_places(&rows[1], &["p_value", "low", "high"]), ["0.0028", "0.7001", "2.4599"]);
    let misspelt = sandbox.rows("job compare --param column=model --param baseline=odl --param candidate=nwe");
    assert_close(
        misspelt[0].clone(),
        json!({ "task_keys": 0, "beyond_noise": null, "verdict": "no task_key was run by both" }),
    );
    sandbox.sh("job compare --param baseline=old").exits(2).says("needs --param candidate=");
    sandbox
        .sh("job compare --param column=modle --param baseline=a --param candidate=b")
        .exits(2)
        .says("did you mean `model`");
}

#[test]
fn a_few_keys_that_all_improve_are_still_within_noise() {
    let pair = |key| {
        [("a", false), ("b", true)]
            .map(|(release, success)| json!({ "task_key": key, "release": release, "success": success }))
    };
    let rows =
        Sandbox::with(&[1, 2, 3, 4].map(pair).concat()).rows("job compare --param baseline=a --param candidate=b");
    assert_close(
        rows[0].clone(),
        json!({ "difference": 1, "high": 1, "beyond_noise": false, "verdict": "too few pairs" }),
    );
}

#[test]
fn eval_gap_has_newcombes_interval() {
    let runs = |task_type: &str, environment: &str, passes: usize, tries: usize| -> Vec<Value> {
        (0..tries)
            .map(|index| json!({ "task_type": task_type, "environment": environment, "success": index < passes }))
            .collect()
    };
    let sandbox = Sandbox::with(
        &[
            runs("refund", "eval", 56, 70),
            runs("refund", "production", 48, 80),
            runs("new", "production", 5, 20),
            runs("refund", "staging", 0, 9),
        ]
        .concat(),
    );
    let rows = sandbox.rows("job eval_gap");
    assert_close(
        rows.clone(),
        json!([
            { "task_type": "refund", "offline_rate": 0.8, "production_rate": 0.6, "gap": -0.2, "offline_share": 1, "production_share": 0.8, "verdict": "worse in production" },
            { "task_type": "new", "offline_rate": null, "gap": null, "verdict": "not evaluated" },
        ]),
    );
    // Newcombe's own example, 56 of 70 against 48 of 80.
    assert_eq!(four_places(&rows[0], &["gap_low", "gap_high"]), ["-0.3339", "-0.0524"]);
}

#[test]
fn external_dependencies_keeps_association_apart_from_ablation() {
    let fetch = || {
        tool(
            "fetch",
            true,
            json!({ "input": json!({ "url": "https://user:secret@API.example.com:8443/a?b=c" }).to_string() }),
        )
    };
    let run =
        |id: &str, root: Value, usd: f64, tools: &[Value]| trace(id, root, &[&[llm(usd, json!({}))], tools].concat());
    let sandbox = Sandbox::with(
        &[
            run("a", json!({ "success": true }), 3.0, &[fetch(), fetch(), tool("think", true, json!({}))]),
            run(
                "b",
                json!({ "success": false }),
                5.0,
                &[tool("db", true, json!({ "server.address": "api.example.com" }))],
            ),
            run("c", json!({ "success": true }), 1.0, &[]),
            run("d", json!({ "success": false, "ablation": "none" }), 2.0, &[]),
            // It was given the tool and never called it, and counts as having had it.
            run("e", json!({ "success": true, "ablation": "one", "ablation_tool": "fetch" }), 7.0, &[]),
        ]
        .concat(),
    );
    assert_close(
        sandbox.rows("job external_dependencies --param local_tools=think,db"),
        json!([
            { "kind": "tool", "name": "fetch", "evidence": "ablation", "tasks_with": 1, "success_with": 1, "mean_usd_with": 7, "tasks_without": 1, "success_without": 0 },
            { "kind": "host", "name": "api.example.com", "evidence": "association", "tasks_with": 2, "success_with": 0.5, "mean_usd_with": 4, "tasks_without": 1, "mean_usd_without": 1 },
            { "kind": "tool", "name": "fetch", "evidence": "association", "tasks_with": 1, "tasks_without": 2, "success_without": 0.5 },
        ]),
    );
}

#[test]
fn score_rates_pools_neither_methods_nor_judges_and_counts_a_score_once() {
    let mut records = numbered(vec![json!({}); 4]);
    let by = |method: &str| json!({ "method": method });
    records.extend((0..4).map(|task| score(task, "hallucination", "model", u8::from(task == 0), by("v1"))));
    records.extend((0..2).map(|task| score(task, "hallucination", "model", 1, by("v2"))));
    records.push(score(0, "hallucination", "human", 0, by("v1")));
    records.push(score(1, "hallucination", "model", 0, json!({ "method": "v2", "time": "2026-11-04T09:00:00Z" })));
    records.extend(
        ["safe", "safe", "unsafe"]
            .iter()
            .enumerate()
            .map(|(task, label)| score(task, "safety", "rule", Value::Null, json!({ "label": label }))),
    );
    let sandbox = Sandbox::with(&records);
    sandbox.load(&records);
    assert_close(
        sandbox.rows("job score_rates"),
        json!([
            { "name": "hallucination", "method": "v1", "judge": "human", "scores": 1, "rate": 0 },
            { "name": "hallucination", "method": "v1", "judge": "model", "scores": 4, "rate": 0.25, "mean": 0.25 },
            { "name": "hallucination", "method": "v2", "judge": "model", "scores": 2, "rate": 0.5 },
            { "name": "safety", "label": "safe", "scores": 3, "hits": 2, "mean": null },
            { "name": "safety", "label": "unsafe", "scores": 3, "hits": 1 },
        ]),
    );
}

#[test]
fn judge_agreement_gives_the_textbook_kappa() {
    let mut records = numbered(vec![json!({}); 51]);
    let verdicts = [(1, 1, 20), (1, 0, 5), (0, 1, 10), (0, 0, 15)]
        .into_iter()
        .flat_map(|(model, human, times)| vec![(model, human); times]);
    for (task, (model, human)) in verdicts.enumerate() {
        records.extend([
            score(task, "success", "model", model, json!({})),
            score(task, "success", "human", human, json!({})),
        ]);
    }
    records.push(score(50, "success", "model", 1, json!({})));
    assert_close(
        Sandbox::with(&records).rows("job judge_agreement"),
        json!([{ "judge": "model", "pairs": 50, "agreement": 0.7, "by_chance": 0.5, "kappa": 0.4, "false_passes": 5, "false_fails": 10 }]),
    );
}

#[test]
fn acceptance_weighs_items_and_judges_no_task_that_lacks_one() {
    let mut records = numbered(vec![json!({}); 5]);
    for (task, marks) in [[1, 1, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]].iter().enumerate() {
        records.extend(
            ["correct", "cited", "unsafe"]
                .iter()
                .zip(marks)
                .map(|(name, mark)| score(task, name, "model", *mark, json!({}))),
        );
    }
    records.extend([
        score(4, "correct", "model", 0, json!({})),
        score(4, "correct", "human", 1, json!({ "time": "2026-11-02T10:00:00Z" })),
    ]);
    let sandbox = Sandbox::with(&records);
    let checklist = "job acceptance --param checklist=correct=3,cited,!unsafe";
    assert_close(
        sandbox.rows(checklist),
        json!([
            { "item": "(checklist)", "weight": 5, "tasks": 4, "accepted": 3, "mean_earned": 0.75, "unscored": 1 },
            { "item": "cited", "tasks": 4, "accepted": 3 },
            { "item": "correct", "tasks": 5, "accepted": 4 },
            { "item": "unsafe", "tasks": 4, "accepted": 3 },
        ]),
    );
    assert_eq!(sandbox.rows(&format!("{checklist} --param required=unsafe"))[0]["accepted"], 2);
    sandbox.sh(&format!("{checklist} --param required=safe")).exits(2).says("must be in the checklist");
    sandbox.sh("job acceptance --param checklist=correct=lots").exits(2).says("`correct` once, with a weight above 0");
}

#[test]
fn review_queue_gives_each_unlabelled_task_its_reason() {
    let mut records =
        numbered((0..1000).map(|task| json!({ "success": true, "cost_usd": if task < 2 { 50 } else { 1 } })));
    let none = || json!({});
    records.extend([
        score(1, "success", "human", 1, none()),
        score(2, "success", "model", 1, none()),
        score(2, "success", "rule", 0, none()),
    ]);
    let sandbox = Sandbox::with(&records);
    let mut unsampled = sandbox.rows("job review_queue --param share=0");
    unsampled.sort_by_key(|row| row["trace_id"].to_string());
    assert_close(
        unsampled,
        json!([{ "trace_id": "0", "reason": "unusually costly" }, { "trace_id": "2", "reason": "judges disagree" }]),
    );
    let is_sampled = |row: &&Value| row["reason"].as_str().unwrap().contains("sampled");
    let queue = sandbox.rows("job review_queue --param share=0.1 --param limit=1000");
    let mut sampled: Vec<u32> =
        queue.iter().filter(is_sampled).map(|row| row["trace_id"].as_str().unwrap().parse().unwrap()).collect();
    sampled.sort_unstable();
    let has_low_hash =
        |task: &u32| *task != 1 && xxhash_rust::xxh3::xxh3_64(task.to_string().as_bytes()) < u64::MAX / 10;
    assert_eq!(sampled, (0..1000).filter(has_low_hash).collect::<Vec<_>>());
    assert_eq!(sandbox.rows("job review_queue --param share=1").len(), 100);
}

#[test]
fn stale_evaluations_finds_expiry_and_a_changed_model() {
    let run = |release: &str, environment: &str, day: &str, model: &str, extra: Value| {
        merged(
            json!({ "release": release, "environment": environment, "start_time": format!("2026-{day}T09:00:00Z"), "model": model, "cost_usd": 1 }),
            extra,
        )
    };
    let none = || json!({});
    let sandbox = Sandbox::with(&[
        run("fine", "production", "10-01", "m-0", none()),
        run("fine", "eval", "10-20", "m-1", none()),
        run("fine", "production", "11-01", "m-1", none()),
        run("moved", "eval", "09-01", "m-2", none()),
        run("moved", "eval", "10-20", "m-1", none()),
        run("moved", "production", "11-01", "m-2", none()),
        run("old", "eval", "09-20", "m-1", none()),
        run("short", "eval", "10-30", "m-1", json!({ "expires": "2026-11-01" })),
        run("unseen", "production", "11-01", "m-1", none()),
    ]);
    assert_close(
        sandbox.rows("job stale_evaluations --until 2026-11-02"),
        json!([
            { "release": "moved", "state": "model changed", "evaluated_models": "m-1", "new_models": "m-2" },
            { "release": "old", "state": "expired", "expires_at": "2026-10-20T09:00:00Z" },
            { "release": "short", "state": "expired" },
            { "release": "unseen", "state": "never evaluated" },
            { "release": "fine", "state": "current", "is_stale": false },
        ]),
    );
}

#[test]
fn what_if_reprices_each_call_with_its_cache_use_and_tier() {
    let call = |model: &str, input: u32, cached: u32| json!({ "kind": "llm", "model": model, "input_tokens": input, "cache_read_tokens": cached, "output_tokens": 1000 });
    let spans = [
        call("gpt-5", 100_000, 40_000),
        call("gpt-5", 200_001, 0),
        call("o3", 1000, 0),
        tool("get", true, json!({ "cost_usd": 1 })),
    ];
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[[price]]\nmodel = 'mine'\ninput = 1\ncache_read = 0.5\noutput = 10\ntiers = [{ above = 200000, input = 2 }]",
    );
    sandbox.load(&trace("a", json!({}), &spans));
    let (actual, kept) = (0.09 + 0.260_001_25, 0.01 + 1.0);
    assert_close(
        sandbox.rows("job what_if --param model=mine --param instead_of=gpt-5"),
        json!([{ "actual_usd": actual + kept, "what_if_usd": 0.09 + 0.410_002 + kept, "moved_calls": 2, "unpriced_calls": 0 }]),
    );
    // The day before o3's price fell, it was $10 for input, $0.50 for cache reads and $40 for output.
    assert_close(
        sandbox.rows("job what_if --param model=o3 --param instead_of=o3 --param at=2025-06-09"),
        json!([{ "what_if_usd": actual + 0.05 + 1.0 }]),
    );
    sandbox.sh("job what_if --param model=acme-1").exits(2).says("no price is known for `acme-1`");
}

/// Grouping must give what each group gives in a lake of its own, also where the group's name is unknown.
#[test]
fn every_job_groups_as_if_each_group_were_alone() {
    let jobs = [
        "tool_reliability",
        "loops",
        "agent_ledger",
        "efficiency",
        "retries --param min_attempts=2",
        "pass_k --param k=1",
        "compare --param column=task_type --param baseline=refund --param candidate=bug_fix",
        "eval_gap",
        "external_dependencies",
        "score_rates",
        "judge_agreement",
        "acceptance --param checklist=success",
        "what_if --param model=gpt-5-mini",
    ];
    let (both, alone) = (Sandbox::new(), Sandbox::new());
    let generate = |seed: u32| {
        both.sh(&format!("generate --tasks 900 --seed {seed} --start 2026-11-02 --canary 100% --change-after 0s"))
            .exits(0)
            .out
    };
    let nameless = generate(1).replace(r#""release":"v43","#, "");
    both.pipe(&["ingest", "-"], format!("{nameless}{}", generate(2)).as_bytes()).exits(0);
    alone.pipe(&["ingest", "-"], nameless.as_bytes()).exits(0);
    for job in jobs {
        let (expected, grouped) = (alone.rows(&format!("job {job}")), both.rows(&format!("job {job} --by release")));
        assert!(!expected.is_empty() && grouped.iter().any(|row| row["release"] == "v43"), "{job}");
        assert_close(grouped.into_iter().filter(|row| row["release"].is_null()).collect::<Vec<_>>(), json!(expected));
    }
}
