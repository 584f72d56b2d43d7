//! Kinds of input that trace tools are known to get wrong. Expected costs are worked out from list prices.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, otlp_request, otlp_span};

const NINE: &str = "2026-11-02T09:00:00Z";

fn span(trace: &str, id: &str, parent: Option<&str>, kind: &str, extra: Value) -> Value {
    let base = json!({ "trace_id": trace, "span_id": id, "parent_span_id": parent, "kind": kind, "start_time": NINE, "end_time": "2026-11-02T09:00:05Z" });
    merged(base, extra)
}

fn root(trace: &str, extra: Value) -> Value {
    span(trace, "root", None, "agent", extra)
}

/// A call that costs $0.125.
fn call(trace: &str, id: &str, extra: Value) -> Value {
    span(trace, id, Some("root"), "llm", merged(json!({ "model": "gpt-5", "input_tokens": 100_000 }), extra))
}

/// Loads each call as a task of its own, and checks its row of `calls`.
#[track_caller]
fn check_calls(config: &str, cases: &[(Value, Value)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(config);
    let record =
        |(index, (call, _)): (usize, &(Value, Value))| span(&format!("{index:03}"), "a", None, "llm", call.clone());
    sandbox.load(&cases.iter().enumerate().map(record).collect::<Vec<_>>());
    let calls = sandbox.sql("SELECT * FROM calls ORDER BY trace_id");
    assert_eq!(calls.len(), cases.len());
    for (call, (_, expected)) in calls.into_iter().zip(cases) {
        assert_close(call, expected.clone());
    }
    sandbox
}

fn costs(usd: f64) -> Value {
    json!({ "cost_usd": usd })
}

#[test]
fn counts_are_made_inclusive() {
    check_calls(
        "",
        &[
            (
                json!({ "input_tokens": 5000, "cache_read_tokens": 1000, "output_tokens": 100, "total_tokens": 6100 }),
                json!({ "input_tokens": 6000 }),
            ),
            (
                json!({ "input_tokens": 5000, "cache_read_tokens": 1000, "output_tokens": 100, "total_tokens": 5100 }),
                json!({ "input_tokens": 5000 }),
            ),
            (
                json!({ "input_tokens": 5, "cache_read_tokens": 1000 }),
                json!({ "input_tokens": 1005, "output_tokens": null }),
            ),
            (
                json!({ "model": "gemini-2.5-flash", "input_tokens": 8, "output_tokens": 1, "reasoning_tokens": 98, "total_tokens": 107 }),
                json!({ "output_tokens": 99, "cost_usd": 0.000_249_9 }),
            ),
            (
                json!({ "input_tokens": 8, "output_tokens": 50, "reasoning_tokens": 20, "total_tokens": 78 }),
                json!({ "output_tokens": 70 }),
            ),
        ],
    );
}

#[test]
fn the_catalogue_prices_caches_long_contexts_tiers_and_dates() {
    let gemini = |input| json!({ "model": "gemini-2.5-pro", "input_tokens": input, "output_tokens": 1000 });
    let gpt_5 = |tier| json!({ "model": "gpt-5", "input_tokens": 100_000, "service_tier": tier });
    let o3 = |day| json!({ "model": "o3", "input_tokens": 100_000, "start_time": day, "end_time": day });
    let sandbox = check_calls(
        "",
        &[
            (
                json!({ "model": "claude-sonnet-4-6", "input_tokens": 130_213, "cache_read_tokens": 128_955, "cache_write_tokens": 1253 }),
                json!({ "cost_usd": 0.043_400_25, "price_source": "catalogue", "price_rule": "catalogue: anthropic/claude-sonnet-4-6" }),
            ),
            (
                json!({ "model": "claude-haiku-4-5", "input_tokens": 100_000, "cache_write_1h_tokens": 100_000 }),
                costs(0.20),
            ),
            (
                json!({ "model": "claude-haiku-4-5", "input_tokens": 100_000, "cache_write_tokens": 100_000 }),
                costs(0.125),
            ),
            (json!({ "model": "claude-haiku-4-5", "input_tokens": 0, "web_searches": 3 }), costs(0.03)),
            (gemini(200_000), costs(0.26)),
            (gemini(200_001), costs(0.515_002_5)),
            (gpt_5("priority"), json!({ "cost_usd": 0.25, "price_rule": "catalogue: openai/gpt-5 as priority" })),
            (gpt_5("default"), costs(0.125)),
            (gpt_5("batch"), costs(0.0625)),
            (o3("2025-06-09"), costs(1.0)),
            (o3("2025-06-11"), costs(0.2)),
        ],
    );
    assert_eq!(
        sandbox.table("SELECT count(*) FROM calls WHERE price_rule NOT IN (SELECT rule FROM prices)"),
        json!([[0]])
    );
    assert_close(
        sandbox.table(
            "SELECT above_input_tokens, input FROM prices WHERE rule = 'catalogue: anthropic/claude-sonnet-4-5'",
        ),
        json!([[0, 3], [200_000, 6]]),
    );
}

#[test]
fn otlp_gives_the_served_tier_and_the_one_hour_write() {
    let chat = |trace, extra| {
        otlp_span(
            trace,
            1,
            0,
            0..9,
            merged(json!({ "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100_000 }), extra),
        )
    };
    let tiers = |served| json!({ "gen_ai.request.model": "gpt-5", "openai.request.service_tier": "priority", "openai.response.service_tier": served });
    let long_lived = json!({
        "gen_ai.request.model": "claude-haiku-4-5",
        "gen_ai.usage.cache_creation.input_tokens": 100_000,
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 100_000,
    });
    let unknown_to_the_library = json!({ "gen_ai.request.model": "gpt-5", "gen_ai.usage.cost": 0 });
    let spans =
        [chat(1, tiers("priority")), chat(2, tiers("default")), chat(3, long_lived), chat(4, unknown_to_the_library)];
    let sandbox = Sandbox::with(&[otlp_request("app", &spans)]);
    assert_close(
        sandbox.table("SELECT cost_usd FROM tasks ORDER BY trace_id"),
        json!([[0.25], [0.125], [0.2], [0.125]]),
    );
}

#[test]
fn spellings_share_a_price_and_resellers_have_their_own() {
    let named =
        |provider: Option<&str>, model: &str| json!({ "provider": provider, "model": model, "input_tokens": 100_000 });
    let on_bedrock =
        json!({ "cost_usd": 0.33, "price_rule": "catalogue: aws/regional.anthropic.claude-sonnet-4-5-20250929-v1:0" });
    check_calls(
        "[aliases]\nprod-deployment = 'gpt-5'",
        &[
            (named(None, "gpt-5"), costs(0.125)),
            (named(None, "openai/gpt-5"), costs(0.125)),
            (named(Some("openai.chat"), "GPT-5-2025-08-07"), costs(0.125)),
            (named(Some("some-framework"), "gpt-5"), costs(0.125)),
            (named(Some("openai"), "prod-deployment"), costs(0.125)),
            (
                named(Some("azure.ai.openai"), "gpt-5"),
                json!({ "cost_usd": 0.125, "price_rule": "catalogue: azure/gpt-5" }),
            ),
            (named(Some("aws.bedrock"), "us.anthropic.claude-sonnet-4-5-20250929-v1:0"), on_bedrock.clone()),
            (named(Some("anthropic"), "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"), on_bedrock),
            (named(None, "global.anthropic.claude-sonnet-4-5-20250929-v1:0"), costs(0.3)),
            (named(None, "claude-sonnet-4-5@20250929"), costs(0.3)),
            (named(Some("ollama"), "deepseek-r1"), json!({ "cost_usd": null, "price_source": "unpriced" })),
        ],
    );
}

#[test]
fn a_users_price_outranks_the_reported_cost_which_outranks_the_catalogue() {
    let config = "
        [[price]]
        model = 'gpt-5'
        input = 1.0
        output = 2.0
        tiers = [{ above = 500000, input = 4.0 }]
        [[price]]
        model = 'gpt-5'
        from = 2026-11-03
        input = 3.0
        cache_read = 0.5
        output = 2.0
        [[price]]
        model = 'gpt-5'
        provider = 'azure'
        input = 7.0
        output = 7.0
        [[price]]
        tool = 'search'
        per_call = 0.01";
    let gpt_5 = |extra| {
        merged(json!({ "model": "gpt-5-2025-08-07", "input_tokens": 100_000, "cache_read_tokens": 40_000 }), extra)
    };
    check_calls(
        config,
        &[
            (gpt_5(json!({ "cost_usd": 9.0 })), json!({ "cost_usd": 0.1, "price_rule": "user: gpt-5" })),
            (
                gpt_5(json!({ "start_time": "2026-11-03T00:00:00Z" })),
                json!({ "cost_usd": 0.2, "price_rule": "user: gpt-5 from 2026-11-03" }),
            ),
            (gpt_5(json!({ "input_tokens": 1_000_000, "output_tokens": 500_000 })), costs(5.0)),
            (gpt_5(json!({ "provider": "azure.ai.openai" })), costs(0.7)),
            (
                json!({ "model": "gpt-5-mini", "input_tokens": 1_000_000, "cost_usd": 9.0 }),
                json!({ "cost_usd": 9.0, "price_source": "reported" }),
            ),
            (json!({ "model": "gpt-5-mini", "input_tokens": 1_000_000 }), costs(0.25)),
            (
                json!({ "kind": "tool", "tool": "search" }),
                json!({ "cost_usd": 0.01, "price_rule": "user: tool search" }),
            ),
            (json!({ "kind": "tool", "tool": "read" }), json!({ "cost_usd": null, "price_source": null })),
        ],
    );
}

#[test]
fn an_unknown_model_is_unpriced_until_the_user_prices_it() {
    let failed = json!({ "model": "acme-1", "input_tokens": null, "status": "error" });
    let sandbox =
        Sandbox::with(&[root("t", json!({})), call("t", "a", failed), call("t", "b", json!({ "model": "acme-1" }))]);
    let task = "SELECT cost_usd, unpriced_calls FROM tasks";
    assert_eq!(sandbox.table(task), json!([[null, 1]]));
    sandbox.configure("[[price]]\nmodel = 'acme-1'\ninput = 2.0\noutput = 4.0");
    sandbox.run(&["sql", task]).says("other prices");
    sandbox.load(&[]);
    assert_close(sandbox.table(task), json!([[0.2, 0]]));
}

#[test]
fn a_parents_usage_counts_only_when_nothing_beneath_reports_any() {
    let (total, silent) = (json!({ "input_tokens": 200_000 }), json!({ "input_tokens": null }));
    let sandbox = Sandbox::with(&[
        root("only root", total.clone()),
        call("only root", "a", silent.clone()),
        call("only root", "b", silent),
        root("repeated", total),
        call("repeated", "a", json!({})),
        call("repeated", "b", json!({})),
    ]);
    let expected = json!([[2, 200_000, 0.25, 0], [2, 200_000, 0.25, 0]]);
    assert_close(sandbox.table("SELECT llm_calls, input_tokens, cost_usd, unpriced_calls FROM tasks"), expected);
    assert_close(sandbox.table("SELECT sum(cost_usd) FROM calls"), json!([[0.5]]));
}

#[test]
fn a_trace_without_a_root_runs_and_then_is_finished_or_abandoned() {
    let now = tracelake_model::Time::from(std::time::SystemTime::now()).to_string();
    let remote = |span| merged(span, json!({ "flags": 0x300, "startTimeUnixNano": null, "endTimeUnixNano": null }));
    let sandbox = Sandbox::with(&[
        span("a: parent elsewhere", "root", Some("gone"), "agent", json!({})),
        call("a: parent elsewhere", "a", json!({})),
        call("b: crashed", "a", json!({})),
        call("c: recent", "a", json!({ "start_time": now, "end_time": now, "success": true })),
        span("d: health check", "root", None, "other", json!({ "name": "GET /healthz" })),
        otlp_request(
            "app",
            &[
                remote(otlp_span(1, 1, 9, 0..9, json!({}))),
                remote(otlp_span(1, 2, 1, 0..9, json!({ "gen_ai.operation.name": "chat" }))),
            ],
        ),
    ]);
    assert_close(
        sandbox.table("SELECT state, success, success_source, cost_usd FROM tasks ORDER BY trace_id"),
        json!([
            ["finished", true, "status", null],
            ["finished", true, "status", 0.125],
            ["abandoned", false, "abandoned", 0.125],
            ["running", null, null, 0.125],
        ]),
    );
    assert_eq!(sandbox.count("calls WHERE trace_id = 'c: recent'"), 0);
}

#[test]
fn the_outcome_comes_from_the_first_source_that_has_one() {
    let score = |trace, value, judge, time| json!({ "kind": "score", "trace_id": trace, "name": "success", "value": value, "judge": judge, "time": time });
    let last_call_failed = json!({ "status": "error", "start_time": "2026-11-02T09:00:01Z" });
    let sandbox = Sandbox::new();
    sandbox.configure("[tasks]\nscored_agents = ['judged']");
    sandbox.load(&[
        score("a", 0.0, "human", "2026-11-03"),
        score("a", 1.0, "model", "2026-11-04"),
        score("b", 0.0, "rule", "2026-11-03"),
    ]);
    sandbox.load(&[
        root("a", json!({ "success": true })),
        root("b", json!({ "success": false })),
        root("c", json!({ "success": true, "status": "error" })),
        root("d", json!({})),
        call("d", "a", json!({})),
        call("d", "b", last_call_failed),
        root("e", json!({})),
        span("e", "tool", Some("root"), "tool", json!({ "success": false, "status": "error" })),
        root("f", json!({ "agent": "judged" })),
        root("g", json!({ "agent": "judged", "status": "error" })),
    ]);
    sandbox.load(&[score("b", 0.5, "model", "2026-11-05")]);
    assert_eq!(
        sandbox.table("SELECT success, success_source FROM tasks ORDER BY trace_id"),
        json!([
            [false, "score"],
            [true, "score"],
            [true, "field"],
            [false, "status"],
            [true, "status"],
            [null, null],
            [false, "status"]
        ])
    );
}

#[test]
fn three_spans_in_any_order_with_restarts_give_one_row() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let spans = |trace: &str| {
        [root(trace, json!({ "release": "v1" })), call(trace, "a", json!({})), call(trace, "b", json!({}))]
    };
    let sandbox = Sandbox::new();
    for step in 0..3 {
        sandbox.load(&orders.map(|order| spans(&format!("{order:?}"))[order[step]].clone()));
    }
    assert_close(sandbox.table("SELECT count(*) FROM (SELECT DISTINCT * EXCEPT (trace_id) FROM tasks)"), json!([[1]]));
    assert_close(sandbox.table("SELECT count(*), sum(cost_usd), min(state) FROM tasks"), json!([[6, 1.5, "finished"]]));
}

#[test]
fn a_late_child_revises_its_task_and_a_second_copy_does_not() {
    let sandbox = Sandbox::with(&[root("t", json!({})), call("t", "a", json!({}))]);
    sandbox.load(&[call(
        "t",
        "late",
        json!({ "start_time": "2026-11-02T10:00:00Z", "end_time": "2026-11-02T10:00:01Z" }),
    )]);
    sandbox.load(&[call("t", "a", json!({ "end_time": "2026-11-02T09:00:04.9Z", "input_tokens": 1 }))]);
    assert_close(sandbox.table("SELECT spans, cost_usd, duration_ms FROM tasks"), json!([[3, 0.25, 5000.0]]));
    assert_eq!((sandbox.count("calls"), sandbox.count("spans")), (2, 4));
}

#[test]
fn a_wild_clock_is_flagged_and_moves_no_window_or_timeout() {
    let wild = json!({ "start_time": "2126-01-01T00:00:00Z", "end_time": "2126-01-01T00:00:01Z" });
    let now = tracelake_model::Time::from(std::time::SystemTime::now()).to_string();
    let sandbox = Sandbox::with(&[
        root("a", json!({})),
        call("a", "wild", wild.clone()),
        call("b", "sane", json!({})),
        call("b", "wild", wild.clone()),
        call("c", "recent", json!({ "start_time": now, "end_time": now })),
        root("d", wild),
    ]);
    assert_eq!(
        sandbox.table("SELECT state, clock_suspect, duration_ms FROM tasks ORDER BY trace_id"),
        json!([
            ["finished", true, 5000.0],
            ["abandoned", true, 5000.0],
            ["running", false, null],
            ["finished", true, 1000.0]
        ])
    );
    assert_eq!(sandbox.count("spans WHERE warnings = 'future_time'"), 3);
    assert_close(
        sandbox.rows("job success_rate --since 2026-11-01 --param window=1h"),
        json!([{ "window_end": "2026-11-02T10:00:00Z", "tasks": 2 }]),
    );
}

#[test]
fn a_huge_prompt_is_cut_and_marked_and_its_cost_is_exact() {
    let prompt = "é".repeat(2_500_000);
    let attributes = json!({ "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 100_000, "gen_ai.input.messages": prompt });
    let sandbox = Sandbox::with(&[
        call("t", "a", json!({ "input": prompt })),
        otlp_request("app", &[otlp_span(1, 1, 0, 0..9, attributes)]),
    ]);
    let row = json!([true, true, "text_cut"]);
    assert_eq!(
        sandbox.table("SELECT octet_length(input) < 300000, input LIKE '%[cut: %', warnings FROM spans"),
        json!([row, row])
    );
    assert_close(sandbox.table("SELECT cost_usd FROM tasks"), json!([[0.125], [0.125]]));
}

#[test]
fn huge_and_cyclic_traces_have_the_right_totals() {
    let mut records = vec![root("deep", json!({})), root("wide", json!({}))];
    for index in 0..5000 {
        let parent = if index == 0 { "root".into() } else { format!("step {}", index - 1) };
        records.push(span("deep", &format!("step {index}"), Some(&parent), "other", json!({})));
        records.push(call("deep", &format!("call {index}"), json!({ "parent_span_id": parent })));
        records.extend(["a", "b"].map(|half| call("wide", &format!("{half} {index}"), json!({}))));
    }
    records.extend([
        span("cycle", "root", Some("step"), "agent", json!({})),
        span("cycle", "step", Some("root"), "other", json!({})),
        call("cycle", "a", json!({})),
        call("self", "root", json!({})),
    ]);
    assert_close(
        Sandbox::with(&records).table("SELECT trace_id, spans, llm_calls, cost_usd FROM tasks ORDER BY trace_id"),
        json!([
            ["cycle", 3, 1, 0.125],
            ["deep", 10_001, 5000, 625.0],
            ["self", 1, 1, 0.125],
            ["wide", 10_001, 10_000, 1250.0]
        ]),
    );
}
