//! Loading the same rows again adds nothing, and rows that only look the same are all kept.

use serde_json::json;

use crate::support::{Sandbox, assert_close};

#[test]
fn a_later_load_under_another_mapping_replaces_the_earlier() {
    let sandbox = Sandbox::new();
    sandbox
        .write("runs.csv", "task_key,time,ok,price\na,2026-11-02T09:00:00Z,true,1\nb,2026-11-02T09:01:00Z,false,2\n");
    sandbox.write("other.csv", "task_key,time,success\nc,2026-11-02T09:00:00Z,true\n");
    sandbox.sh("ingest runs.csv other.csv").exits(0);
    sandbox.sh("ingest runs.csv --map success=ok").exits(0).says("replaced");
    std::fs::rename(sandbox.path("runs.csv"), sandbox.path("renamed.csv")).unwrap();
    for _ in 0..2 {
        sandbox.sh("ingest renamed.csv --map success=ok --map cost_usd=price").exits(0);
    }
    assert_close(
        sandbox.table("SELECT task_key, success, cost_usd FROM tasks ORDER BY 1"),
        json!([["a", true, 1], ["b", false, 2], ["c", true, null]]),
    );
    assert_eq!(sandbox.count("calls"), 2);
    sandbox.sh("verify").exits(0);
}

#[test]
fn trials_that_share_a_row_keep_it_twice_and_exports_keep_it_once() {
    let sandbox = Sandbox::new();
    let load = |name: &str, rows: &str, flags: &str| {
        sandbox.write(name, format!("task_key,success\n{}\n", rows.replace(' ', "\n")));
        sandbox.sh(&format!("ingest {name} {flags}")).exits(0);
        sandbox.count("tasks")
    };
    assert_eq!(load("one.csv", "a,true b,true", ""), 2);
    assert_eq!(load("two.csv", "a,true b,false", ""), 4);
    assert_eq!(load("two-renamed.csv", "a,true b,false", ""), 4);
    assert_eq!(load("two-grown.csv", "a,true b,false c,true", ""), 5);
    assert_eq!(load("v1.csv", "x,true", "--set release=v1"), 6);
    assert_eq!(load("v2.csv", "x,true", "--set release=v2"), 7);
    assert_eq!(load("./v2.csv", "x,true", "--set release=v3"), 7);
    assert_eq!(load("v2.csv", "x,true y,true", "--set release=v3 --map agent=task_key"), 8);
    for flags in [&["ingest", "-"][..], &["ingest", "-", "--map", "agent=task_key"]] {
        sandbox.pipe(flags, b"task_key,success\nz,true\n").exits(0);
    }
    assert_eq!(sandbox.count("tasks"), 9);
}

#[test]
fn a_success_score_beyond_one_is_refused_until_its_scale_is_stated() {
    let sandbox = Sandbox::with(&["a", "b", "c"].map(|id| json!({ "trace_id": id, "status": "ok" })));
    sandbox.write("ratings.csv", "kind,trace_id,name,value\nscore,a,success,1\nscore,b,success,2\nscore,c,success,5\n");
    sandbox.sh("ingest ratings.csv").exits(3).says("--scale 1..5");
    sandbox.sh("ingest ratings.csv --scale 1..5").exits(0);
    assert_close(sandbox.table("SELECT value FROM scores ORDER BY trace_id"), json!([[0], [0.25], [1]]));
    assert_eq!(sandbox.table("SELECT success FROM tasks ORDER BY trace_id"), json!([[false], [false], [true]]));
    assert_eq!(sandbox.count("rejects"), 0);
    sandbox.write("graded.csv", "task_key,stars\nlow,1\nhigh,4\n");
    sandbox.sh("ingest graded.csv --map success=stars --scale 1..5").exits(0);
    assert_eq!(sandbox.table("SELECT task_key FROM tasks WHERE success AND task_key <> ''"), json!([["high"]]));
    sandbox.sh("ingest ratings.csv --scale five").exits(2).says("1..5");
}
