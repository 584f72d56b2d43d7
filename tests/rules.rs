//! A lake holds its own rules.

use serde_json::json;
use tracelake_store::{Change, Lake, Marker, system_clock};

use crate::support::{Run, Sandbox, assert_close, lines};

const RULES: &str = "[[price]]\nmodel = 'm'\ninput = 2\noutput = 0\nfrom = 2026-01-01\n[ingest]\nkeep_text = false";
const TOTAL: &str = "SELECT count(*), sum(cost_usd) FROM tasks";

fn write_task(sandbox: &Sandbox, id: &str) {
    let task = json!({ "trace_id": id, "model": "m", "input_tokens": 1_000_000, "input": "secret" });
    sandbox.write(&format!("{id}.jsonl"), lines(&[task]));
}

fn without_config(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.command(&line.split(' ').collect::<Vec<_>>()).env_remove("TRACELAKE_CONFIG").output().unwrap().into()
}

fn priced_lake() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(RULES);
    ["a", "b", "c"].into_iter().for_each(|id| write_task(&sandbox, id));
    sandbox.sh("ingest a.jsonl").exits(0).says("[[price]]: 1 new").says("[ingest]: keep_text = false");
    sandbox
}

#[test]
fn a_command_without_a_file_keeps_the_prices_and_stores_no_prompt() {
    let sandbox = priced_lake();
    for command in ["ingest b.jsonl", "rebuild", "maintain", "verify"] {
        without_config(&sandbox, command).exits(0);
    }
    assert_close(sandbox.table(TOTAL), json!([[2, 4]]));
    assert_eq!(sandbox.count("spans WHERE input IS NOT NULL"), 0);
}

#[test]
fn a_file_changes_only_the_sections_that_it_names_and_only_by_writing() {
    let sandbox = priced_lake();
    sandbox.configure("price = []");
    sandbox.sh("doctor").exits(0).says("other prices");
    sandbox.configure("[ingest.attributes]\ntask_type = ['flow']");
    let run = sandbox.sh("ingest b.jsonl").exits(0).says("[ingest]: attributes");
    assert!(!run.err.contains("[[price]]"), "{}", run.err);
    assert_close(sandbox.table(TOTAL), json!([[2, 4]]));
    assert_eq!(sandbox.count("spans WHERE input IS NOT NULL"), 0);

    sandbox.configure("price = []\n[ingest]\nkeep_text = true");
    sandbox.sh("ingest c.jsonl").exits(0).says("1 replaced or removed").says("keep_text = true");
    assert_eq!(sandbox.table(TOTAL), json!([[3, null]]));
    assert_eq!(sandbox.count("spans WHERE input IS NOT NULL"), 1);
}

#[test]
fn a_running_server_takes_up_the_lakes_new_rules() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    sandbox.configure(RULES);
    sandbox.sh("ingest -").exits(0);
    server.wait_until("it to start afresh", || server.log().matches("listening on").count() == 2);
    let task = json!({ "model": "m", "input_tokens": 1_000_000, "input": "secret" });
    assert_eq!(server.send("POST /api/v1/records", &[], lines(&[task]).as_bytes()).status, 200);
    server.wait_until("the price", || sandbox.count("tasks WHERE cost_usd = 2") == 1);
    assert_eq!(sandbox.count("spans WHERE input IS NOT NULL"), 0);
}

#[tokio::test]
async fn an_older_lake_keeps_its_rows_until_it_is_given_a_file() {
    let sandbox = priced_lake();
    std::fs::remove_file(sandbox.path("lake/_tracelake/rules.json")).unwrap();
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap();
    let older_build = Change { markers: vec![(Marker::Rules, 1)], ..Change::default() };
    assert!(lake.tasks.commit_if(&older_build, &[]).await.unwrap().has_landed());

    without_config(&sandbox, "ingest a.jsonl b.jsonl").exits(0).says("does not hold the prices");
    without_config(&sandbox, "maintain").exits(0);
    without_config(&sandbox, "rebuild").exits(1).says("--config");
    assert_close(sandbox.table(TOTAL), json!([[2, 2]]));
    assert_eq!(sandbox.count("spans WHERE input IS NOT NULL"), 0);

    sandbox.sh("ingest -").exits(0);
    without_config(&sandbox, "ingest c.jsonl").exits(0);
    assert_close(sandbox.table(TOTAL), json!([[3, 6]]));
}
