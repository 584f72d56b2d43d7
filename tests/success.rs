//! The one estimate of success, in every place that shows it.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, now_seconds};

const Z: f64 = 1.959_963_984_540_054;

fn score(id: &str, passes: bool, more: Value) -> Value {
    merged(json!({ "kind": "score", "trace_id": id, "name": "success", "value": passes }), more)
}

fn by(judge: &str) -> Value {
    json!({ "judge": judge })
}

fn task(id: &str, start: u64, more: Value) -> Value {
    merged(
        json!({ "trace_id": id, "agent": "support", "release": "v1", "task_type": "chat", "start_time": start, "cost_usd": 1 }),
        more,
    )
}

fn findings(sandbox: &Sandbox) -> Vec<String> {
    let warnings = sandbox.rows("doctor").into_iter().filter(|row| row["level"] == "warning");
    warnings.map(|row| row["finding"].as_str().unwrap().to_owned()).collect()
}

/// Of 1,100 tasks, 100 end in an error. A judge sees 400 of the rest and passes 320. People review 60 of its passes and
/// find 48 successes, and 20 of its fails and find 2. Fifty users complain.
fn reviewed_traffic() -> Vec<Value> {
    let start = now_seconds() - 3000;
    let mut records = Vec::new();
    for number in 0..1000 {
        let id = format!("t{number}");
        records.push(task(&id, start + 2 * number, json!({})));
        if number % 10 == 0 {
            records.push(task(&format!("e{number}"), start + 2 * number, json!({ "status": "error" })));
        }
        let (round, place) = (number / 50, number % 50);
        if place < 20 {
            records.push(score(&id, place < 16, by("model")));
        }
        match place {
            0..3 => records.push(score(&id, round < 16, by("human"))),
            16 => records.push(score(&id, round < 2, by("human"))),
            30 | 31 if round < 17 => records.push(score(&id, false, json!({ "method": "thumbs" }))),
            _ => {}
        }
    }
    records
}

#[test]
fn every_surface_gives_the_corrected_rate_of_the_two_phase_formula() {
    let sandbox = Sandbox::with(&reviewed_traffic());
    let (p, a, b) = (0.8, 49.0 / 62.0, 3.0 / 22.0);
    let healthy = p * a + (1.0 - p) * b;
    let variance: f64 = p * p * a * (1.0 - a) / 62.0
        + (1.0 - p) * (1.0 - p) * b * (1.0 - b) / 22.0
        + (a - b) * (a - b) * p * (1.0 - p) / 400.0;
    let rate = healthy / 1.1;

    let row = sandbox.rows("job success_rate").remove(0);
    assert_close(
        row.clone(),
        json!({ "tasks": 1100, "success_rate": rate, "raw_rate": p / 1.1, "basis": "reviewed", "reviews": 80 }),
    );
    // The share of errors is uncertain too, which adds a little.
    let half_width = (row["high"].as_f64().unwrap() - row["low"].as_f64().unwrap()) / 2.0;
    assert!((0.0..0.002).contains(&(half_width - Z * variance.sqrt() / 1.1)), "{row}");

    assert_close(
        sandbox.table("SELECT weighted_avg(estimate, weight), min(basis) FROM outcomes"),
        json!([[rate, "reviewed"]]),
    );
    assert_close(
        sandbox.rows("job cost_distribution"),
        json!([{ "cost_per_success_usd": 1.0 / rate, "basis": "reviewed" }]),
    );
    assert_close(
        sandbox.rows("job efficiency"),
        json!([{ "success_rate": rate, "low": row["low"], "successes_per_usd": rate }]),
    );
    let report: Value = serde_json::from_str(&sandbox.sh("report --since 1d --format json").exits(0).out).unwrap();
    assert_close(report.clone(), json!({ "success_rate": rate, "success_high": row["high"], "basis": "reviewed" }));
    assert_close(report["losses"][0].clone(), json!({ "name": "failed", "usd": 1100.0 * (1.0 - rate) }));
    let server = sandbox.serve("");
    let overview: Value = serde_json::from_str(&server.get("/api/v1/overview?since=1d").1).unwrap();
    assert_close(
        overview["totals"]["rows"].clone(),
        json!([{ "success_rate": rate, "low": row["low"], "basis": "reviewed" }]),
    );
    let metrics = server.get("/metrics").1;
    let gauge =
        metrics.lines().find_map(|line| line.strip_prefix("tracelake_agent_success_rate{")?.split(' ').next_back());
    assert_close(json!(gauge.unwrap().parse::<f64>().unwrap()), json!(rate));
    assert!(metrics.contains("basis=\"reviewed\"} 1"), "{metrics}");
    assert_eq!(findings(&sandbox), [""; 0]);
}

#[test]
fn feedback_and_chosen_labels_mark_their_tasks_and_enter_no_rate() {
    let start = now_seconds() - 3000;
    let mut records: Vec<_> = (0..20).map(|number| task(&format!("t{number}"), start + number, json!({}))).collect();
    records.push(score("t1", false, by("user")));
    records.push(score("t2", false, json!({ "judge": "human", "method": "thumbs_down" })));
    records.push(score("t3", true, json!({ "method": "star rating" })));
    records.push(score("t4", false, json!({ "judge": "human", "sample": "chosen" })));
    let sandbox = Sandbox::with(&records);

    assert_eq!(
        sandbox.table("SELECT trace_id FROM tasks WHERE NOT success ORDER BY 1"),
        json!([["t1"], ["t2"], ["t4"]])
    );
    assert_close(sandbox.rows("job success_rate"), json!([{ "tasks": 20, "success_rate": 1, "basis": "status" }]));
    assert_close(sandbox.rows("job feedback"), json!([{ "rated": 3, "complaints": 2, "complaint_rate": 0.1 }]));
    let queue = sandbox.rows("job review_queue --param share=0");
    assert_close(
        queue,
        json!([{ "reason": "a user complained", "sample": "chosen" }, { "reason": "a user complained" }]),
    );
    assert!(
        sandbox.sh("report --since 1d --format markdown").exits(0).out.contains("- Finished without error: 100.0%")
    );
}

#[test]
fn tasks_before_the_first_label_stay_on_status_and_never_join_the_rate() {
    let start = now_seconds() - 20_000;
    let mut records = Vec::new();
    for number in 0..1000 {
        let id = format!("t{number}");
        records.push(task(&id, start + 10 * number, json!({})));
        if number >= 600 && number % 20 == 0 {
            records.push(score(&id, number % 100 != 0, by("human")));
        }
    }
    let sandbox = Sandbox::with(&records);

    // Sixteen of twenty, with Wilson's interval.
    let reviewed = json!({ "tasks": 400, "success_rate": 0.8, "low": 0.583_982_567_748_106_4, "basis": "reviewed" });
    assert_close(
        sandbox.rows("job success_rate"),
        json!([reviewed, { "tasks": 600, "success_rate": 1, "basis": "status" }]),
    );
    assert_close(
        sandbox.table("SELECT success()['rate'], success()['basis'], cost_per_success() FROM tasks"),
        json!([[0.8, "reviewed", 1.25]]),
    );
    // A narrower period changes no task's basis, and healthy tasks without any label give no rate.
    assert_eq!(sandbox.rows(&format!("job success_rate --since {}s", 20_000 - 9_815)), [] as [Value; 0]);
}

#[test]
fn labels_of_one_environment_or_of_tasks_with_a_field_say_nothing_of_the_others() {
    let start = now_seconds() - 3000;
    let mut records = Vec::new();
    for number in 0..40 {
        let at = start + number;
        records.push(task(&format!("eval{number}"), at, json!({ "environment": "eval", "success": false })));
        records.push(task(&format!("live{number}"), at, json!({ "environment": "production" })));
        records.push(task(&format!("field{number}"), at, json!({ "agent": "mixed", "success": true })));
        records.push(task(&format!("judged{number}"), at, json!({ "agent": "mixed" })));
        records.extend((number % 2 == 0).then(|| score(&format!("judged{number}"), number % 4 == 0, by("model"))));
    }
    let sandbox = Sandbox::with(&records);

    let rates = sandbox.table("SELECT agent, basis, count(*), avg(estimate) FROM outcomes GROUP BY 1, 2 ORDER BY 1, 2");
    assert_close(
        rates,
        json!([
            ["mixed", "field", 40, 1],
            ["mixed", "judged", 40, 0.5],
            ["support", "field", 40, 0],
            ["support", "status", 40, 1]
        ]),
    );
    assert_close(sandbox.rows("job eval_gap"), json!([{ "gap": null, "verdict": "on different bases" }]));
}

#[test]
fn late_scores_do_not_make_recent_windows_look_better() {
    let now = now_seconds();
    // A success is scored within a minute in either case. A failure is too, or only after two hours.
    for failures_delay in [60, 7200] {
        let mut records = Vec::new();
        for number in 0..720 {
            let id = format!("t{number}");
            let (start, passes) = (now - 43_200 + 60 * number, number % 2 == 0);
            records.push(task(&id, start, json!({})));
            let time = start + if passes { 60 } else { failures_delay };
            records.extend((time < now - 1800).then(|| score(&id, passes, json!({ "judge": "rule", "time": time }))));
        }

        let rows = Sandbox::with(&records).rows("job success_rate --param window=2h --param step=1h");

        assert!(rows.len() >= 10);
        for row in rows {
            assert!(
                row["low"].as_f64() <= Some(0.5) && row["success_rate"].as_f64() < Some(0.7),
                "{failures_delay} {row}"
            );
        }
    }
}

#[test]
fn a_sessions_tasks_count_as_one_when_they_all_agree() {
    let start = now_seconds() - 3000;
    let in_sessions = |size: u64| {
        let one = |number: u64| {
            task(
                &format!("t{number}"),
                start,
                json!({ "session_id": (number / size).to_string(), "success": number < 300 }),
            )
        };
        Sandbox::with(&(0..400).map(one).collect::<Vec<_>>()).rows("job success_rate")
    };
    // Wilson's intervals for 300 of 400, and for 30 of 40.
    assert_close(in_sessions(1), json!([{ "low": 0.705_322_867_069_326 }]));
    assert_close(in_sessions(10), json!([{ "low": 0.598_060_385_792_319_7 }]));
}

#[test]
fn doctor_tells_when_random_scores_are_unlike_the_other_tasks() {
    let start = now_seconds() - 3000;
    let warnings = |is_scored: fn(u64) -> bool, judge: &str| {
        let mut records = Vec::new();
        for number in 0..900 {
            let id = format!("t{number}");
            let (task_type, cost) = (if number % 3 == 0 { "refund" } else { "chat" }, 1 + number % 5);
            records.push(task(&id, start + number, json!({ "task_type": task_type, "cost_usd": cost })));
            records.extend(is_scored(number).then(|| score(&id, number % 4 != 0, by(judge))));
        }
        let rows = Sandbox::with(&records).rows("doctor").into_iter().filter(|row| row["level"] == "warning");
        rows.map(|row| format!("{}: {}", row["finding"].as_str().unwrap(), row["fix"].as_str().unwrap()))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_eq!(warnings(|number| number % 7 == 0, "human"), "");
    assert!(
        warnings(|number| number % 5 == 4, "human")
            .starts_with("scores_not_random: They differ from the other tasks in cost.")
    );
    assert!(
        warnings(|number| number % 9 == 0, "human")
            .starts_with("scores_not_random: They differ from the other tasks in type.")
    );
    assert!(warnings(|number| number % 7 == 0, "model").starts_with("judge_without_reviews"));
}

#[test]
fn the_queue_draws_where_reviews_tell_most_and_its_count_reaches_the_width() {
    let start = now_seconds() - 30_000;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut records = Vec::new();
    let mut truths = std::collections::HashMap::new();
    for number in 0..3000 {
        let id = format!("t{number}");
        // A pass is nearly always right, and a fail is a toss-up.
        let passes = rng.random_bool(0.8);
        truths.insert(id.clone(), (passes, rng.random_bool(if passes { 0.98 } else { 0.5 })));
        records.extend([task(&id, start + number, json!({})), score(&id, passes, by("model"))]);
    }
    let sandbox = Sandbox::with(&records);
    let mut shares_of_fails = Vec::new();
    for limit in [40, 500, 500, 500] {
        let queue = sandbox.rows(&format!("job review_queue --param width=0.08 --param limit={limit}"));
        if queue[0]["reviews_needed"] == 0 {
            break;
        }
        assert!(queue.iter().all(|row| row["sample"] == "random"));
        assert_eq!(queue.len() as u64, queue[0]["reviews_needed"].as_u64().unwrap().clamp(10, limit));
        let ids: Vec<&str> = queue.iter().map(|row| row["trace_id"].as_str().unwrap()).collect();
        shares_of_fails.push(ids.iter().filter(|id| !truths[**id].0).count() as f64 / ids.len() as f64);
        sandbox.load(
            &ids.iter()
                .map(|id| score(id, truths[*id].1, json!({ "judge": "human", "method": "review", "sample": "random" })))
                .collect::<Vec<_>>(),
        );
    }

    assert!(shares_of_fails[0] < 0.25 && shares_of_fails[1] > 0.3, "{shares_of_fails:?}");
    let row = sandbox.rows("job success_rate").remove(0);
    let [low, high] = ["low", "high"].map(|end| row[end].as_f64().unwrap());
    assert!((0.05..=0.08).contains(&(high - low)) && (low..high).contains(&0.884), "{row}");
}

/// Two arms of 6,000 tasks, of which 3% end in an error, and whose healthy ones succeed at these rates.
fn rollout(rates: [f64; 2], label: impl Fn(&mut ChaCha8Rng, &str, usize, bool) -> Vec<Value>) -> Sandbox {
    let start = now_seconds() - 20_000;
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let mut records = Vec::new();
    for number in 0..12_000 {
        let (id, arm) = (format!("t{number}"), number % 2);
        let has_failed = rng.random_bool(0.03);
        let status = if has_failed { "error" } else { "ok" };
        records.push(task(&id, start + number as u64, json!({ "release": format!("v{}", arm + 1), "status": status })));
        let is_success = rng.random_bool(rates[arm]);
        records.extend(if has_failed { Vec::new() } else { label(&mut rng, &id, arm, is_success) });
    }
    Sandbox::with(&records)
}

fn verdict(sandbox: &Sandbox, more: &str) -> Value {
    serde_json::from_str(&sandbox.sh(&format!("canary --baseline v1 --candidate v2 --format json {more}")).out).unwrap()
}

#[test]
fn a_canary_on_status_waits_unless_it_is_told_that_errors_are_the_only_failures() {
    let sandbox = rollout([0.9, 0.5], |_, _, _, _| Vec::new());

    let waiting = verdict(&sandbox, "");
    assert_close(waiting.clone(), json!({ "verdict": "wait", "basis": "status" }));
    assert!(
        ["a judge", "outcomes = \"status\""].iter().all(|way| waiting["reasons"][0].as_str().unwrap().contains(way)),
        "{waiting}"
    );
    assert_eq!(verdict(&sandbox, "--outcomes status")["verdict"], "promote");
    sandbox.configure("[canary.a]\nbaseline = 'v1'\ncandidate = 'v2'\noutcomes = 'status'");
    sandbox.sh("canary --name a").exits(0);
    sandbox.sh("canary --name a --outcomes judged").exits(2).says("choose from status");
}

#[test]
fn a_canary_on_a_sample_of_an_erring_judges_verdicts_decides_rightly_and_shows_corrected_rates() {
    let judged = |shares: [f64; 2]| {
        move |rng: &mut ChaCha8Rng, id: &str, arm: usize, is_success: bool| {
            let mut scores = Vec::new();
            if rng.random_bool(shares[arm]) {
                let passes = rng.random_bool(if is_success { 0.97 } else { 0.2 });
                scores.push(score(id, passes, json!({ "judge": "model", "share": shares[arm] })));
                scores.extend(rng.random_bool(0.06).then(|| score(id, is_success, by("human"))));
            }
            scores
        }
    };
    let worse = verdict(&rollout([0.85, 0.65], judged([0.1, 0.3])), "");
    assert_close(worse.clone(), json!({ "verdict": "rollback", "basis": "reviewed" }));
    let [low, high] = ["low", "high"].map(|end| worse["metrics"][0][end].as_f64().unwrap());
    assert!((low..high).contains(&(0.65 * 0.97)), "{worse}");

    // The errors are ten times as large a part of the baseline's known outcomes as of its tasks.
    assert_ne!(verdict(&rollout([0.85; 2], judged([0.9, 0.1])), "")["verdict"], "rollback");
    let same = verdict(&rollout([0.85; 2], judged([0.9, 0.7])), "");
    assert_eq!(same["verdict"], "promote", "{same}");

    let unalike = rollout([0.85; 2], |_, id, arm, is_success| {
        vec![score(id, is_success && arm == 0, json!({ "judge": "model", "rubric_version": arm }))]
    });
    assert_close(verdict(&unalike, ""), json!({ "verdict": "wait", "basis": "status" }));
}

#[test]
fn one_agents_poorly_reviewed_judge_neither_delays_a_rollback_nor_enlarges_another_agents_fall() {
    let start = now_seconds() - 20_000;
    let mut records = Vec::new();
    for number in 0..600_u64 {
        let (id, arm, place) = (format!("t{number}"), 1 - number % 2, number / 10);
        let release = json!({ "release": format!("v{}", arm + 1) });
        if number % 10 >= 2 {
            let is_success = place % 10 >= [1, 4][arm as usize];
            records.push(task(&id, start + number, merged(release, json!({ "success": is_success }))));
            continue;
        }
        records.push(task(&id, start + number, merged(release, json!({ "agent": "analyst" }))));
        let passes = place % 5 > 0;
        records.push(score(&id, passes, by("model")));
        records.extend((place < 11).then(|| score(&id, passes != (place % 4 == 1), by("human"))));
    }

    let found = verdict(&Sandbox::with(&records), "");

    assert_close(found.clone(), json!({ "verdict": "rollback", "basis": "field+reviewed" }));
    let [baseline, candidate] = ["baseline", "candidate"].map(|arm| found["metrics"][0][arm].as_f64().unwrap());
    assert!((baseline - candidate - 0.8 * 0.3).abs() < 0.01, "{found}");
    assert!(found["metrics"][0]["high"].as_f64().unwrap() <= baseline, "{found}");
}

#[test]
fn drift_fires_on_a_fall_in_a_judged_sample_and_not_on_a_new_judge_or_one_that_stops() {
    let start = now_seconds() - 4 * 86_400;
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    let mut records = Vec::new();
    for number in 0..4000 {
        for agent in ["falls", "rejudged", "unwatched"] {
            let (id, is_late) = (format!("{agent}{number}"), number >= 3400);
            let has_failed = rng.random_bool(0.08);
            records.push(task(
                &id,
                start + 80 * number,
                json!({ "agent": agent, "status": if has_failed { "error" } else { "ok" } }),
            ));
            if !has_failed && rng.random_bool(0.4) && !(is_late && agent == "unwatched") {
                let version = if is_late && agent == "rejudged" { "b" } else { "a" };
                records.push(score(
                    &id,
                    rng.random_bool(if is_late { 0.5 } else { 0.9 }),
                    json!({ "judge": "model", "rubric_version": version }),
                ));
            }
        }
    }

    let firing = Sandbox::with(&records).rows("drift --firing");

    assert_close(firing.clone(), json!([{ "agent": "falls", "metric": "success_rate", "basis": "judged" }]));
    assert!((firing[0]["reference"].as_f64().unwrap() - 0.9 * 0.92).abs() < 0.03, "{firing:?}");
}

/// Of 1,000 tasks, 200 report their failure and 100 more are wrong unawares. A judge that is never wrong sees every tenth ten.
#[test]
fn failures_that_both_a_field_and_a_judge_find_count_once() {
    let mut records = Vec::new();
    for number in 0..1000 {
        let id = format!("t{number}");
        records.push(task(&id, now_seconds() - 3000 + number, json!({ "success": number % 10 >= 2 })));
        if number / 10 % 10 == 0 {
            records.push(score(&id, number % 10 >= 3, json!({ "judge": "model", "label": "wrong_answer" })));
        }
    }
    let sandbox = Sandbox::with(&records);
    let groups = sandbox.rows("job failures");
    assert_eq!(groups.iter().map(|group| group["estimated_tasks"].as_u64().unwrap()).sum::<u64>(), 300, "{groups:?}");
}

/// Of 1,000 tasks, 300 are wrong, and users complain of 200 of those. A judge that is never wrong sees every tenth ten.
#[test]
fn failures_that_both_a_user_and_a_judge_find_count_once() {
    let mut records = Vec::new();
    for number in 0..1000 {
        let id = format!("t{number}");
        records.push(task(&id, now_seconds() - 3000 + number, json!({})));
        if number % 10 < 2 {
            records.push(score(&id, false, json!({ "judge": "user" })));
        }
        if number / 10 % 10 == 0 {
            records.push(score(&id, number % 10 >= 3, json!({ "judge": "model", "label": "wrong_answer" })));
        }
    }
    let groups = Sandbox::with(&records).rows("job failures");
    assert_eq!(groups.iter().map(|group| group["estimated_tasks"].as_u64().unwrap()).sum::<u64>(), 300, "{groups:?}");
}
