//! The cost report.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, trace};

const PARTS: [&str; 5] = ["volume_usd", "task_mix_usd", "tokens_per_task_usd", "price_usd", "other_usd"];

fn report(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.json(&format!("report {flags}"))
}

fn sum(rows: &Value, column: &str) -> f64 {
    rows.as_array().unwrap().iter().filter_map(|row| row[column].as_f64()).sum()
}

fn task(day: &str, extra: Value) -> Value {
    merged(json!({ "agent": "a", "start_time": format!("2026-{day}T12:00:00Z"), "success": true }), extra)
}

#[test]
fn a_planted_price_change_and_mix_shift_are_named_and_the_parts_add_up_to_the_truth() {
    let sandbox = Sandbox::new();
    let planted = "--change-after 7d --regression price=1.5 --mix bug_fix=2";
    sandbox
        .sh(&format!(
            "generate --tasks 5000 --start 2026-10-26 --duration 14d {planted} --truth truth.jsonl --output all.pb"
        ))
        .exits(0);
    sandbox.sh("ingest all.pb").exits(0);
    let truth = std::fs::read_to_string(sandbox.path("truth.jsonl")).unwrap();
    let truth: Value = truth.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();

    let report = report(&sandbox, "--week 2026-W45");
    let figure = |name: &str| report[name].as_f64().unwrap();
    assert_close(figure("total_usd") + figure("previous_total_usd"), json!(sum(&truth, "cost_usd")));
    assert_close(
        figure("subagent_usd") + report["previous"]["subagent_usd"].as_f64().unwrap(),
        json!(sum(&truth, "subagent_cost_usd")),
    );
    assert_eq!(figure("tasks") + report["previous"]["tasks"].as_f64().unwrap(), 5000.0);
    let parts: f64 = PARTS.iter().map(|part| report["change"][part].as_f64().unwrap()).sum();
    assert_close(figure("previous_total_usd") + parts, json!(figure("total_usd")));
    for table in ["days", "by_agent", "by_task_type", "by_model", "by_release"] {
        assert_close(sum(&report[table], "usd"), json!(figure("total_usd")));
    }
    let summary = report["summary"].to_string();
    assert!(summary.contains("the same tokens of gpt-5-2025-08-07 cost 50.0% more"), "{summary}");
    assert!(summary.contains("The task mix added") && summary.contains("bug_fix (coder) went from"), "{summary}");
    assert!(!summary.contains("sonnet") && !summary.contains("mini") && !summary.contains("Other costs"), "{summary}");
}

#[test]
fn a_price_from_a_date_is_the_only_cause_where_nothing_else_moved() {
    let sandbox = Sandbox::new();
    let price = |from: &str, output: u32| {
        format!("[[price]]\nmodel = 'm'\ninput = 2\ncache_read = 0.5\noutput = {output}\nfrom = {from}\n")
    };
    sandbox.configure(&(price("2026-01-01", 10) + &price("2026-11-02", 20)));
    let usage = json!({ "model": "m", "input_tokens": 3_000_000, "cache_read_tokens": 2_000_000, "output_tokens": 100_000, "reasoning_tokens": 25_000 });
    sandbox.load(&["10-26", "11-03"].map(|day| task(day, usage.clone())));
    assert_close(
        report(&sandbox, "--week 2026-W45"),
        json!({
            "total_usd": 5, "previous_total_usd": 4, "cache_savings_usd": 3, "cache_hit_rate": 2.0 / 3.0, "reasoning_usd": 0.5,
            "change": { "price_usd": 1, "volume_usd": 0, "task_mix_usd": 0, "tokens_per_task_usd": 0, "other_usd": 0, "models": [{ "name": "m", "rate_change": 0.25 }] },
            // November's first eight days cost $5, and 22 more at $5 a week.
            "projection": { "month": "November 2026", "month_to_date_usd": 5, "month_end_usd": 5.0 + 22.0 * 5.0 / 7.0 },
            "conditions": { "user_prices": 2, "spend_by_price_source": { "user": 5 }, "tasks_by_success_source": { "field": 1 } },
        }),
    );
}

#[test]
fn lost_money_counts_each_task_once_and_unknown_cost_is_said() {
    let attempt = |day, usd: u32, success: bool, key: &str| {
        task(day, json!({ "cost_usd": usd, "success": success, "task_key": key, "user_id": key }))
    };
    let mut records = vec![
        attempt("11-02", 1, false, "a"),
        attempt("11-03", 2, true, "a"),
        attempt("11-04", 4, true, "a"),
        attempt("11-04", 8, false, "b"),
    ];
    records.extend(
        trace(
            "crashed",
            json!({}),
            &[json!({ "kind": "llm", "cost_usd": 16 }), json!({ "kind": "tool", "tool": "search", "cost_usd": 32 })],
        )
        .split_off(1),
    );
    records.extend([task("11-05", json!({ "model": "acme-1", "input_tokens": 5 })), json!({ "cost_usd": 64 })]);
    let report = report(&Sandbox::with(&records), "--week 2026-W45");
    assert_close(
        report.clone(),
        json!({
            "total_usd": 63, "tasks": 6, "cost_per_success_usd": 31.5, "tool_fee_usd": 32, "cache_savings_usd": null, "unpriced_calls": 1,
            "losses": [{ "name": "failed", "usd": 9 }, { "name": "abandoned", "usd": 48 }, { "name": "retried", "usd": 1 }, { "name": "total", "tasks": 3, "usd": 57 }],
            "top_users": [{ "name": "b", "usd": 8 }, { "name": "a", "usd": 7, "tasks": 3 }],
            "distribution": { "p50_usd": 4, "max_usd": 48 },
        }),
    );
    assert_eq!(report["costliest_tasks"][0]["trace_id"], "crashed");
    let said = format!("{}{}", report["summary"], report["warnings"]);
    assert!(
        ["at least $63.00", "Add a price for acme-1", "1 task without a time"].iter().all(|words| said.contains(words)),
        "{said}"
    );
}

#[test]
fn every_dollar_is_in_one_local_day_and_one_week() {
    let hour = |hour: u64| json!({ "start_time": 1_790_553_600 + 3600 * hour, "cost_usd": 1 });
    let sandbox = Sandbox::with(&(0..24 * 42).map(hour).collect::<Vec<_>>());
    let days = |week: &str, zone: &str| {
        let report = report(&sandbox, &format!("--week 2026-{week} --timezone {zone}"));
        let days: Vec<_> = report["days"].as_array().unwrap().iter().map(|day| day["usd"].as_f64().unwrap()).collect();
        assert_close(report["total_usd"].clone(), json!(days.iter().sum::<f64>()));
        (days, report["previous_total_usd"].as_f64().unwrap())
    };
    assert_eq!(days("W43", "Asia/Kolkata"), (vec![24.0; 7], 168.0));
    assert_eq!(days("W43", "Europe/Berlin"), ([vec![24.0; 6], vec![25.0]].concat(), 168.0));
    assert_eq!(days("W44", "Europe/Berlin"), (vec![24.0; 7], 169.0));
    let range = report(&sandbox, "--since 2026-10-04 --until 2026-10-05 --timezone Australia/Sydney");
    assert_close(
        range,
        json!({ "total_usd": 23, "previous_total_usd": 24, "conditions": { "since": "2026-10-03T14:00:00Z" } }),
    );
    assert_eq!(report(&sandbox, "")["conditions"]["period"], "2026-W45");
}

#[test]
fn text_from_traces_stays_text_in_every_format() {
    let names = json!({ "agent": "<script>alert(1)</script>", "user_id": "=cmd|' /C calc'!A0", "task_type": "a|b\n# [c](d)", "model": "@sum(1)", "cost_usd": 1 });
    let sandbox = Sandbox::with(&[task("10-27", json!({ "cost_usd": 9 })), task("11-03", names)]);
    let written = |name: &str| {
        sandbox.sh(&format!("report --week 2026-W45 --output {name}")).exits(0).says("Agents spent $1.00");
        std::fs::read_to_string(sandbox.path(name)).unwrap()
    };
    let (html, markdown, csv) = (written("r.html"), written("r.md"), written("r.csv"));
    assert!(html.contains("&lt;script&gt;alert(1)") && !html.contains("<script") && html.matches("<svg").count() == 3);
    assert!(!html.contains("src=") && !html.contains("href="), "the page needs another file");
    assert!(
        markdown.contains(r"a\|b # \[c\](d)") && markdown.contains(r"\<script\>") && !markdown.contains("\n# [c]"),
        "{markdown}"
    );
    assert!(
        csv.contains("top_users,'=cmd")
            && csv.contains("by_model,'@sum(1),usd,1.0")
            && csv.contains("totals,,total_usd,1.0"),
        "{csv}"
    );
}

#[test]
fn an_empty_week_and_a_wrong_request_are_said_plainly() {
    let sandbox = Sandbox::with(&[task("11-03", json!({ "cost_usd": 2 }))]);
    assert_close(
        report(&sandbox, "--week 2026-W46"),
        json!({ "tasks": 0, "total_usd": 0, "previous_total_usd": 2, "change": { "volume_usd": -2 }, "projection": null }),
    );
    assert!(
        sandbox.sh("report --week 2020-W01 --format html").exits(0).out.contains("No task that started in this period")
    );
    sandbox.sh("report --week 2025-W53").exits(2).says("not an ISO week");
    sandbox.sh("report --timezone Mars/Base").exits(2).says("Europe/Berlin");
    sandbox.sh("report --since 2026-11-05 --until 2026-11-01").exits(2).says("must be before");
    sandbox.sh("report --output week.pdf").exits(2).says("add --format");
}

#[test]
fn a_long_context_and_a_lost_cache_are_not_taken_for_a_price_change_or_for_more_tokens() {
    // Up to 200,000 tokens Gemini 2.5 Pro's input costs $1.25 a million, and beyond that $2.50.
    let call =
        |day, tokens: u32| task(day, json!({ "model": "gemini-2.5-pro", "input_tokens": tokens, "output_tokens": 0 }));
    let crossed = report(&Sandbox::with(&[call("10-26", 199_000), call("11-03", 201_000)]), "--week 2026-W45");
    assert_close(
        crossed["change"].clone(),
        json!({ "tier_usd": 0.25, "price_usd": 0.25, "models": [{ "usd": 0, "long_context_share": 1 }] }),
    );
    let summary = crossed["summary"].to_string();
    assert!(summary.contains("paid long-context rates") && !summary.contains("price change"), "{summary}");

    let sandbox = Sandbox::new();
    sandbox.configure("[[price]]\nmodel = 'm'\ninput = 2\ncache_read = 0.2\noutput = 10\n");
    let call = |day, cached: u32| {
        task(day, json!({ "model": "m", "input_tokens": 100_000, "cache_read_tokens": cached, "output_tokens": 0 }))
    };
    sandbox.load(
        &[vec![call("10-26", 80_000); 10], vec![call("11-03", 0); 10]]
            .concat()
            .into_iter()
            .zip(0..)
            .map(|(call, id)| merged(call, json!({ "trace_id": format!("t{id}") })))
            .collect::<Vec<_>>(),
    );
    let uncached = report(&sandbox, "--week 2026-W45");
    // Nine of the ten prompts could have been read from the cache, for $1.80 less a million.
    assert_close(
        uncached.clone(),
        json!({ "change": { "total_usd": 1.44, "cache_usd": 1.44 }, "savings": [{ "kind": "cache", "agent": "a", "usd": 1.62 }] }),
    );
    let summary = uncached["summary"].to_string();
    assert!(
        summary.contains("Caching added $1.44")
            && summary.contains("save up to $1.62")
            && !summary.contains("tasks used"),
        "{summary}"
    );
    assert_eq!(report(&sandbox, "--week 2026-W44")["savings"], json!([]));
}

#[test]
fn a_cheaper_model_is_a_saving_only_where_its_success_is_level() {
    let runs = |task_type: &'static str, model: &'static str, usd: f64, tenths: u32| {
        (0..1000).map(move |index| {
            task("11-03", json!({ "trace_id": format!("{task_type}{model}{index}"), "task_type": task_type, "model": model, "cost_usd": usd, "success": index % 10 < tenths }))
        })
    };
    let records = [
        runs("faq", "large", 0.04, 9),
        runs("faq", "small", 0.01, 9),
        runs("code", "large", 0.04, 9),
        runs("code", "small", 0.01, 8),
    ];

    let savings =
        report(&Sandbox::with(&records.into_iter().flatten().collect::<Vec<_>>()), "--week 2026-W45")["savings"]
            .clone();

    let cheaper =
        json!({ "kind": "cheaper_model", "subject": "faq", "from_model": "large", "to_model": "small", "usd": 30 });
    assert_close(savings, json!([cheaper, { "kind": "failed_work", "tasks": 500, "usd": 4 + 1 + 4 + 2 }]));
}

#[test]
fn a_month_to_date_is_set_against_the_same_days_of_the_month_before() {
    let days = [("10-05", 1), ("10-25", 100), ("11-05", 2), ("11-20", 1000)];
    let sandbox =
        Sandbox::with(&days.map(|(day, usd)| task(day, json!({ "cost_usd": usd, "model": "m", "user_id": "u" }))));

    for flags in ["--month-to-date --until 2026-11-11", "--since 2026-11-01 --until 2026-11-11"] {
        let both = json!([{ "usd": 2, "previous_usd": 1 }]);
        let expected = json!({ "total_usd": 2, "previous_total_usd": 1, "by_agent": both, "by_model": both, "top_users": both, "warnings": [] });
        let mut report = report(&sandbox, flags);
        report["warnings"].as_array_mut().unwrap().retain(|warning| !warning.to_string().contains("first task"));
        assert!(report["summary"][0].as_str().unwrap().ends_with("on the same days of the month before."), "{report}");
        assert_close(report, expected);
    }
}
