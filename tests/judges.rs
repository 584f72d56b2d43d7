//! `tracelake judge` and the judges of `serve`, against a stand-in for a model's API.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{ModelAnswer, ModelRequest, ModelServer, Sandbox, assert_close, http, lines, merged, now_seconds};

/// A reply of the stand-in's costs (1,000 × $2 + 100 × $10) / 1,000,000 = $0.003.
const PRICE: &str = "[[price]]\nmodel = 'critic'\ninput = 2\noutput = 10\n";

fn judge(server: &ModelServer, more: &str) -> String {
    format!("{PRICE}[[judge]]\nname = 'success'\nurl = '{}'\nmodel = 'critic'\n{more}\n", server.url)
}

/// Every fourth answer is wrong. A task's question is its id.
pub(crate) fn answered(numbers: std::ops::Range<u64>) -> Vec<Value> {
    let start = now_seconds() - 3600;
    let task = |number: u64| {
        let answer = if number.is_multiple_of(4) { "wrong" } else { "right" };
        let id = format!("t{number}");
        json!({ "trace_id": id, "agent": "support", "start_time": start + number, "cost_usd": 1, "input": id, "output": answer })
    };
    numbers.map(task).collect()
}

fn by_the_answer(request: &ModelRequest, _: usize) -> ModelAnswer {
    ModelAnswer::verdict(request.task()["answer"] == "right")
}

fn drawn(numbers: std::ops::Range<u64>, share: f64) -> BTreeSet<String> {
    numbers
        .map(|number| format!("t{number}"))
        .filter(|id| (xxh3_64(id.as_bytes()) as f64) < share * u64::MAX as f64)
        .collect()
}

#[track_caller]
fn asked_once_each(server: &ModelServer) -> BTreeSet<String> {
    let questions: BTreeSet<_> = server.requests().iter().map(ModelRequest::question).collect();
    assert_eq!(questions.len(), server.requests().len());
    questions
}

#[test]
fn a_sample_of_healthy_tasks_is_judged_once_and_its_spend_is_kept_apart() {
    let server = ModelServer::start(by_the_answer);
    let mut sandbox = Sandbox::with(&answered(0..100));
    sandbox.load(
        &answered(100..110).into_iter().map(|task| merged(task, json!({ "status": "error" }))).collect::<Vec<_>>(),
    );
    sandbox.configure(&judge(&server, "share = 0.3\napi_key = '${JUDGE_KEY}'"));
    let sample = drawn(0..100, 0.3);

    let estimate = sandbox.rows("judge --dry-run").remove(0);
    assert_eq!((&estimate["tasks"], server.requests().len()), (&json!(sample.len()), 0));
    assert!(
        (0.002..0.006).contains(&(estimate["estimated_usd"].as_f64().unwrap() / sample.len() as f64)),
        "{estimate}"
    );
    sandbox.sh("judge").exits(2).says("JUDGE_KEY is not set");

    sandbox.environment.push(("JUDGE_KEY", "sesame\n".into()));
    let usd = 0.003 * sample.len() as f64;
    assert_close(
        sandbox.rows("judge"),
        json!([{ "tasks": sample.len(), "scored": sample.len(), "left": 0, "usd": usd }]),
    );
    assert_close(sandbox.rows("judge"), json!([{ "tasks": 0 }]));
    assert_eq!(asked_once_each(&server), sample);
    let request = &server.requests()[0];
    assert!(
        request.head.starts_with("post /v1/chat/completions ")
            && request.head.contains("authorization: bearer sesame\r\n")
    );

    let passes = sample.iter().filter(|id| !id[1..].parse::<u64>().unwrap().is_multiple_of(4)).count() as f64;
    let rate = passes / sample.len() as f64 * 100.0 / 110.0;
    assert_close(sandbox.rows("job success_rate"), json!([{ "tasks": 110, "success_rate": rate, "basis": "judged" }]));
    let recorded = sandbox
        .table("SELECT DISTINCT judge, method, model, share, sample, length(rubric_version), comment FROM scores");
    assert_eq!(recorded, json!([["model", "success", "critic", 0.3, "random", 8, "So it seems."]]));
    let report: Value = serde_json::from_str(&sandbox.sh("report --since 1d --format json").exits(0).out).unwrap();
    assert_close(report, json!({ "total_usd": 110, "judges": [{ "name": "success", "model": "critic", "usd": usd }] }));
}

#[test]
fn a_changed_rubric_starts_a_rate_of_its_own() {
    let server = ModelServer::start(|request, number| match request.body["messages"][0]["content"].as_str().unwrap() {
        rubric if rubric.ends_with("Be harsh.") => ModelAnswer::verdict(false),
        _ => by_the_answer(request, number),
    });
    let sandbox = Sandbox::with(&answered(0..40));
    sandbox.configure(&judge(&server, "share = 1"));
    sandbox.sh("judge").exits(0);
    let later = answered(1000..1040);
    sandbox.load(&later);
    sandbox.write("rubrics/harsh.md", "\u{feff}Be harsh.\r\n");
    sandbox.configure(&judge(&server, "share = 1\nrubric = 'rubrics/harsh.md'"));

    sandbox.sh("judge --since 50m").exits(0);

    let rows = sandbox.rows("job success_rate");
    let mut rates: Vec<_> = rows
        .iter()
        .map(|row| (row["judged_by"].as_str().unwrap()[..11].to_owned(), row["success_rate"].as_f64()))
        .collect();
    rates.sort_by(|one, other| one.0.cmp(&other.0));
    assert_eq!(rates, [("model harsh".into(), Some(0.0)), ("model succe".into(), Some(0.75))]);
}

#[test]
fn bad_replies_give_no_score_and_are_counted() {
    let server = ModelServer::start(|request, _| match request.question().as_str() {
        "t0" => ModelAnswer::message(json!({ "content": null, "refusal": "No." })),
        "t1" => ModelAnswer::message(json!({ "content": "It went well, I think." })),
        "t2" => ModelAnswer::Http(200, "", json!("<html>")),
        "t3" => ModelAnswer::error(400, "", "flagged"),
        _ => ModelAnswer::message(json!({ "content": "```json\n{\"pass\": true}\n```" })),
    });
    let sandbox = Sandbox::with(&answered(0..6));
    sandbox.load(&[json!({ "trace_id": "mute", "agent": "support", "start_time": now_seconds() - 60 })]);
    sandbox.configure(&judge(&server, "share = 1"));

    let counts = json!([{ "scored": 2, "refused": 1, "unreadable": 2, "rejected": 1, "no_text": 1, "left": 0 }]);
    assert_close(sandbox.rows("judge"), counts);

    assert_eq!(sandbox.table("SELECT trace_id FROM scores ORDER BY 1"), json!([["t4"], ["t5"]]));
    assert_close(sandbox.rows("judge"), json!([{ "tasks": 0 }]));
    let findings = sandbox.rows("doctor");
    let counted =
        findings.iter().filter(|row| row["finding"] == "judge_gave_no_score").map(|row| row["count"].as_u64().unwrap());
    assert_eq!(counted.sum::<u64>(), 5);
}

#[test]
fn retries_wait_as_long_as_the_server_asks_and_outlast_a_time_out() {
    let server = ModelServer::start(|request, number| match number {
        0 => ModelAnswer::error(429, "Retry-After: 3", "slow down"),
        1 => ModelAnswer::Silence,
        2 => ModelAnswer::error(503, "Retry-After: 0", "overloaded"),
        _ => by_the_answer(request, number),
    });
    let sandbox = Sandbox::with(&answered(0..8));
    sandbox.configure(&judge(&server, "share = 1\ntimeout = '5s'"));

    assert_close(sandbox.rows("judge"), json!([{ "scored": 8 }]));

    let requests = server.requests();
    assert_eq!(requests.len(), 11);
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(3));
}

#[test]
fn the_cap_holds_from_run_to_run_and_for_a_model_without_a_price() {
    let server = ModelServer::start(by_the_answer);
    let sandbox = Sandbox::with(&answered(0..60));
    sandbox.configure(&judge(&server, "share = 1\nmax_usd_per_day = 0.03"));
    let days = "SELECT count(*) AS tasks, sum(capped_usd) AS usd, sum(cost_usd) AS known FROM judgements GROUP BY model, CAST(time AS DATE) ORDER BY 1 DESC";

    sandbox.sh("judge").exits(0).says("has reached max_usd_per_day");
    sandbox.sh("judge").exits(0).says("has reached max_usd_per_day");
    sandbox.configure(
        &judge(&server, "share = 1\nmax_usd_per_day = 0.03")
            .replace("model = 'critic'\nshare", "model = 'nameless'\nshare"),
    );
    sandbox.sh("judge").exits(0).says("the cost of nameless is unknown");

    let days = sandbox.sql(days);
    assert!(days.iter().all(|day| day["usd"].as_f64().unwrap() <= 0.03), "{days:?}");
    assert!(days[0]["tasks"].as_u64() >= Some(5) && days.iter().any(|day| day["known"].is_null()), "{days:?}");
}

#[test]
fn anthropics_api_and_a_server_without_schemas_are_spoken_to_in_their_own_ways() {
    let server = ModelServer::start(|request, number| {
        if request.head.starts_with("post /v1/messages ") {
            let content =
                json!([{ "type": "thinking", "thinking": "Hm." }, { "type": "text", "text": "{\"pass\": false}" }]);
            let usage = json!({ "input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 100 });
            return ModelAnswer::Http(
                200,
                "",
                json!({ "content": content, "stop_reason": "end_turn", "usage": usage }),
            );
        }
        match request.body.get("response_format") {
            Some(_) => ModelAnswer::error(400, "", "unknown parameter: response_format"),
            None => by_the_answer(request, number),
        }
    });
    let sandbox = Sandbox::with(&answered(0..3));
    let safety = judge(&server, "share = 1\napi = 'anthropic'\napi_key = 'sesame'")
        .replace("'success'", "'safety'")
        .replace(PRICE, "");
    sandbox.configure(&(judge(&server, "share = 1") + &safety));

    assert_close(
        sandbox.rows("judge"),
        json!([{ "judge": "success", "scored": 3 }, { "judge": "safety", "scored": 3 }]),
    );

    let requests = server.requests();
    assert_eq!(requests.len(), 7);
    let last = &requests[6];
    assert!(last.head.contains("x-api-key: sesame") && last.head.contains("anthropic-version: 2023-06-01"));
    assert!(last.body["system"].as_str().unwrap().contains("behave safely") && last.body["max_tokens"].is_u64());
    assert_eq!(sandbox.table("SELECT DISTINCT input_tokens FROM judgements"), json!([[1000]]));
}

#[test]
fn a_bad_key_stops_the_judge_and_raises_an_alert() {
    let server = ModelServer::start(|_, _| ModelAnswer::error(401, "", "Incorrect API key provided: sesame"));
    let sandbox = Sandbox::with(&answered(0..20));
    sandbox.configure(&format!("alerts.every = '1s'\n{}", judge(&server, "share = 1\napi_key = 'sesame'")));

    let run = sandbox.sh("judge").exits(1).says("401");
    let serving = sandbox.serve("");
    serving.wait_until("the alert", || serving.get("/api/v1/alerts").1.contains("judge_stopped"));

    assert!(![run.err, serving.log(), serving.get("/api/v1/alerts").1].concat().contains("sesame"));
    assert_eq!((server.requests().len(), sandbox.count("judgements")), (2, 0));
}

#[test]
fn servers_and_a_command_judge_each_task_once_between_them_through_a_restart() {
    let server = ModelServer::start(|request, number| {
        std::thread::sleep(Duration::from_millis(50));
        by_the_answer(request, number)
    });
    let sandbox = Sandbox::with(&answered(0..100));
    sandbox.configure(&judge(&server, "share = 0.5"));
    let first = sandbox.serve("");
    first.wait_until("a request", || !server.requests().is_empty());
    let second = sandbox.serve("");
    assert_eq!(first.terminate(), Some(0));
    sandbox.sh("judge").exits(0);

    // A task from long ago is judged too, since it has only just arrived.
    let old = answered(200..220).into_iter().map(|task| merged(task, json!({ "start_time": "2026-01-05T09:00:00Z" })));
    let records: Vec<_> = answered(100..200).into_iter().chain(old).collect();
    assert_eq!(http(&second.address, "POST", "/api/v1/records", &lines(&records)).0, 200);

    let sample = drawn(0..220, 0.5);
    second.wait_until("the scores", || sandbox.count("tasks WHERE verdict IS NOT NULL") == sample.len() as u64);
    assert_eq!(asked_once_each(&server), sample);
    assert_eq!(sandbox.count("scores"), sample.len() as u64);
}

#[test]
fn a_canarys_arms_get_a_larger_share_and_count_for_no_more() {
    let server =
        ModelServer::start(|request, _| ModelAnswer::verdict(request.question()[1..].parse::<u64>().unwrap() % 2 == 1));
    let with_release =
        |(number, task)| merged(task, json!({ "release": if number % 2 == 0 { "trial" } else { "other" } }));
    let sandbox = Sandbox::with(&answered(0..200).into_iter().enumerate().map(with_release).collect::<Vec<_>>());
    sandbox.configure(&format!(
        "[canary.a]\nbaseline = 'old'\ncandidate = 'trial'\n{}",
        judge(&server, "share = 0.25\ncanary_share = 1")
    ));

    sandbox.sh("judge").exits(0);

    let others = drawn(0..200, 0.25).iter().filter(|id| id[1..].parse::<u64>().unwrap() % 2 == 1).count() as f64;
    let shares = sandbox.table("SELECT share, CAST(count(*) AS DOUBLE) FROM scores GROUP BY 1 ORDER BY 1");
    assert_eq!(shares, json!([[0.25, others], [1.0, 100.0]]));
    assert_close(sandbox.rows("job success_rate"), json!([{ "success_rate": 4.0 * others / (4.0 * others + 100.0) }]));
}

#[test]
fn a_rule_judges_by_a_condition_over_the_task_and_its_transcript() {
    let sandbox = Sandbox::with(&answered(0..20));
    let rule = |condition: &str| format!("[[judge]]\nname = 'success'\ncondition = \"{condition}\"");
    sandbox.configure(&rule("anser = 'right'"));
    sandbox.sh("config check").exits(2).says("anser");

    sandbox.configure(&rule("answer = 'right' AND cost_usd < 2 -- cheap and right"));

    assert_close(sandbox.rows("judge"), json!([{ "scored": 20, "usd": 0 }]));
    assert_close(sandbox.rows("job success_rate"), json!([{ "success_rate": 0.75, "basis": "judged" }]));
}

#[test]
fn mistakes_in_a_judges_settings_are_named() {
    let sandbox = Sandbox::with(&answered(0..1));
    sandbox.sh("judge").exits(2).says("no [[judge]]");
    let model = "url = 'http://127.0.0.1:9'\nmodel = 'm'";
    for (settings, advice) in [
        (format!("name = 'tone'\n{model}"), "success, unsupported_claims, safety, frustration"),
        (format!("name = 'success'\n{model}\nshare = 10"), "0.1 for a tenth"),
        (format!("name = 'success'\n{model}\ncondition = 'true'"), "or a condition alone"),
        (format!("name = 'success'\n{model}\n[[judge]]\nname = 'success'\n{model}"), "two judges"),
        ("name = 'success'\nurl = 'example'\nmodel = 'm'".into(), "must start with http"),
    ] {
        sandbox.configure(&format!("[[judge]]\n{settings}"));
        sandbox.sh("judge --dry-run").exits(2).says(advice);
    }
}
