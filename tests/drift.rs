//! Drift over generated traffic. The false-alarm budget is simulated in the `stats` crate.

use serde_json::{Value, json};

use crate::support::Sandbox;

fn firing(sandbox: &Sandbox, until: &str) -> Vec<Value> {
    sandbox.rows(&format!("drift --firing --until {until}"))
}

/// Three days of 20 tasks a window, of which a share set by the hour is judged a success; none raises an error.
fn judged_traffic(successes_at: impl Fn(u64) -> u64) -> Sandbox {
    let mut records = Vec::new();
    for (window, index) in (0..3 * 96).flat_map(|window| (0..20).map(move |index| (window, index))) {
        let (trace, start) = (format!("{window}-{index}"), 1_793_577_600 + window * 900 + index);
        records
            .push(json!({ "trace_id": trace, "agent": "a", "task_type": "t", "start_time": start, "release": "v1" }));
        records.push(json!({ "trace_id": trace, "kind": "score", "name": "success", "value": index < successes_at(window / 4), "time": start + 7200 }));
    }
    Sandbox::with(&records)
}

#[test]
fn falling_scores_raise_one_alert_that_later_resolves() {
    let sandbox = judged_traffic(|hour| if (30..36).contains(&hour) { 8 } else { 16 });
    let states = |until: &str| {
        sandbox.rows(&format!("drift --until {until}")).iter().map(|row| row["state"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(states("2026-11-02T23:00:00Z"), ["learning"; 2]);
    assert_eq!(states("2026-11-03T06:00:00Z"), ["ok"; 2]);
    let alerts = firing(&sandbox, "2026-11-03T12:00:00Z");
    let expected = json!([{ "metric": "success_rate", "onset": "2026-11-03T06:00:00Z", "reference": 0.8, "current": 0.4, "change": "down 40.0 points" }]);
    crate::support::assert_close(alerts, expected);
    assert_eq!(states("2026-11-05T00:00:00Z"), ["ok"; 2]);
}

#[test]
fn errors_in_a_sparse_window_count_in_the_share_that_its_day_has_labels() {
    let mut records = Vec::new();
    for (hour, index) in (0..48).flat_map(|hour| (0..16).map(move |index| (hour, index))) {
        let (trace, start) = (format!("{hour}-{index}"), 1_793_577_600 + hour * 3600 + index);
        let status = if hour % 2 == 0 { "ok" } else { "error" };
        records
            .push(json!({ "trace_id": trace, "agent": "a", "task_type": "t", "start_time": start, "status": status }));
        if hour % 2 == 0 && index % 4 == 0 {
            records
                .push(json!({ "trace_id": trace, "kind": "score", "name": "success", "value": 1, "time": start + 60 }));
        }
    }

    let series = Sandbox::with(&records).rows("drift");

    // A day has 48 labels, and a quarter of its 192 errors are drawn, give or take three times 6.
    let tasks = series.iter().find(|row| row["metric"] == "success_rate").unwrap()["tasks"].as_u64().unwrap();
    assert!((78..=114).contains(&tasks), "{tasks}");
}

#[test]
fn a_dimensions_success_rate_is_the_same_after_a_late_label() {
    let mut records = Vec::new();
    for (hour, index) in (0..24).flat_map(|hour| (0..60).map(move |index| (hour, index))) {
        let (trace, start) = (format!("{hour}-{index}"), 1_793_577_600 + hour * 3600 + index);
        // Only the customer's tasks are judged, and a fifth of them end in an error.
        let (customer, status) = ((index < 30).then_some("acme"), if index < 6 { "error" } else { "ok" });
        records.push(
            json!({ "trace_id": trace, "agent": "a", "start_time": start, "status": status, "customer": customer }),
        );
        if (6..30).contains(&index) {
            records
                .push(json!({ "trace_id": trace, "kind": "score", "name": "success", "value": 1, "time": start + 60 }));
        }
    }
    let sandbox = Sandbox::with(&records);
    sandbox.configure("alerts.every = '1s'\ndrift.by = ['attributes.customer']");
    let server = sandbox.serve("");
    server.wait_until("the sums", || {
        sandbox.files_with("success_rate").iter().any(|path| path.parent().unwrap().ends_with("drift-by"))
    });
    assert_eq!(server.terminate(), Some(0));

    let failure = |hour: u64| json!({ "trace_id": format!("{hour}-7"), "kind": "score", "name": "success", "value": 0, "time": 1_793_577_600 + hour * 3600 + 90 });
    sandbox.load(&(0..24).map(failure).collect::<Vec<_>>());

    let series = sandbox.rows("drift");
    let own = series.iter().find(|row| row["metric"] == "success_rate" && row["slice"].is_string()).unwrap();
    assert_eq!(own["tasks"], 24 * 30);
}

#[test]
fn a_planted_regression_is_found_with_its_onset_and_its_release() {
    let sandbox = Sandbox::new();
    let planted = "--canary 50% --regression cost=3 --only order_status --change-after 36h";
    sandbox.sh(&format!("generate --tasks 5000 --duration 48h --start 2026-11-02 {planted} --output a.pb")).exits(0);
    sandbox.sh("ingest a.pb").exits(0);
    assert_eq!(firing(&sandbox, "2026-11-03T12:00:00Z"), [] as [Value; 0]);
    let alerts = firing(&sandbox, "2026-11-04");
    assert!(alerts.iter().all(|alert| alert["task_type"] == "order_status"), "{alerts:?}");
    let cost = alerts.iter().find(|alert| alert["metric"] == "cost").unwrap();
    // The method places nine onsets in ten within 2.75 hours.
    assert!(("2026-11-03T09:15".."2026-11-03T14:45").contains(&cost["onset"].as_str().unwrap()), "{cost}");
    assert!(cost["what_changed"].as_str().unwrap().starts_with("release v43 went from 0%"), "{cost}");
}

#[test]
fn crashes_and_new_error_types_show_although_they_have_no_task_type() {
    let mut records = Vec::new();
    for (window, index) in (0..120).flat_map(|window| (0..10).map(move |index| (window, index))) {
        let span = |id, parent, kind| json!({ "trace_id": format!("{window}-{index}"), "span_id": id, "parent_span_id": parent, "kind": kind, "agent": "a", "start_time": 1_793_577_600 + window * 900 });
        let mut tool = crate::support::merged(span("b", Some("a"), "tool"), json!({ "tool": "search" }));
        tool["error_type"] = json!((window >= 104 && index == 9).then_some("Quota"));
        records.push(tool);
        records.extend(
            (window < 104 || index >= 4)
                .then(|| crate::support::merged(span("a", None, "agent"), json!({ "task_type": "t" }))),
        );
    }
    let alerts = firing(&Sandbox::with(&records), "2026-11-04");
    assert_eq!(
        alerts.iter().map(|alert| json!([alert["task_type"], alert["metric"]])).collect::<Value>(),
        json!([["(all types)", "abandoned_rate"], ["t", "error:Quota"]])
    );
}

#[test]
fn a_servers_sums_are_used_until_a_late_score_changes_them() {
    let sandbox = judged_traffic(|_| 16);
    let states = || sandbox.rows("drift").iter().map(|row| row["state"].clone()).collect::<Vec<_>>();
    sandbox.configure("alerts.every = '1s'");
    let server = sandbox.serve("");
    server.wait_until("the sums", || sandbox.path("lake/_tracelake/rollups/drift/20761").exists());
    assert_eq!(server.terminate(), Some(0));
    assert_eq!(states(), ["ok"; 2]);

    // Sums that were added up again would not show this.
    let last_day = "lake/_tracelake/rollups/drift/20761";
    let stored = std::fs::read_to_string(sandbox.path(last_day)).unwrap();
    sandbox.write(last_day, stored.replace("20.0,0.0,16.0,16.0,20.0,16.0,16.0", "20.0,0.0,2.0,2.0,20.0,2.0,2.0"));
    assert_eq!(states(), ["firing", "ok"]);
    // This rewrites the one file of tasks, but changes only its first hour.
    sandbox.load(&[
        json!({ "trace_id": "0-0", "kind": "score", "name": "success", "value": 0, "time": 1_793_577_600 + 7300 }),
    ]);
    assert_eq!(sandbox.count("tasks WHERE trace_id = '0-0' AND NOT success"), 1);
    assert_eq!(states(), ["firing", "ok"]);
    sandbox.write(last_day, &stored[..100]);
    assert_eq!(states(), ["ok"; 2]);

    sandbox.write(last_day, stored);
    let failure = |(window, index)| json!({ "trace_id": format!("{window}-{index}"), "kind": "score", "name": "success", "value": 0, "time": 1_793_577_600 + window * 900 + 7300 });
    let late: Vec<_> = (264..288).flat_map(|window| (0..10).map(move |index| (window, index))).map(failure).collect();
    sandbox.load(&late);
    crate::support::assert_close(
        sandbox.rows("drift --firing"),
        json!([{ "onset": "2026-11-04T18:00:00Z", "current": 0.3 }]),
    );
}
