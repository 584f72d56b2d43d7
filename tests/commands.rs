//! What a person meets at the command line.

use serde_json::json;

use crate::support::{Sandbox, repository};

#[test]
fn the_demo_shows_the_three_jobs_and_the_planted_drift() {
    let sandbox = Sandbox::new();
    let out = sandbox.sh("demo --no-serve").exits(0).out;
    for text in ["synthetic", "job success_rate", "Tasks by cost", "reporting_share", "Try next"] {
        assert!(out.contains(text), "{text} is not in {out}");
    }
    let is_the_alert =
        |line: &str| ["refund", "success_rate", "firing", "release v43"].iter().all(|word| line.contains(word));
    assert!(out.lines().any(is_the_alert), "{out}");
    sandbox.sh("demo").exits(1).says("already holds traces");
}

#[test]
fn trace_shows_what_was_merged_and_what_was_left_uncounted() {
    let sandbox = Sandbox::new();
    sandbox.run(&["ingest", repository().join("fixtures/traces/pydantic-ai/traces.pb").to_str().unwrap()]).exits(0);
    let out = sandbox.sh("trace 2020DEAB67EFCE2FE7BB0996A7391ABE").exits(0).out;
    for text in [
        "11,618 input tokens",
        "not counted: repeats the usage beneath it",
        "· · anthropic.messages.create",
        "the same response id",
    ] {
        assert!(out.contains(text), "{text} is not in {out}");
    }
    let rows = sandbox.rows("trace 2020deab67efce2fe7bb0996a7391abe");
    assert_eq!(rows.iter().filter_map(|row| row["input_tokens"].as_i64()).sum::<i64>(), 11_618);
    sandbox.sh("trace nothing").exits(1).says("no trace `nothing`");
}

#[test]
fn text_from_traces_cannot_act_on_a_spreadsheet_or_a_terminal() {
    let sandbox = Sandbox::with(&[json!({ "agent": "=1+1", "release": "a,\"b\"\u{1b}[2J" })]);
    let printed = |format| {
        sandbox.run(&["sql", "SELECT agent, release, -1 AS n, user_id FROM tasks", "--format", format]).exits(0).out
    };
    assert_eq!(printed("csv"), "agent,release,n,user_id\n'=1+1,\"a,\"\"b\"\"\u{1b}[2J\",-1,\n");
    assert!(!printed("table").contains('\u{1b}'));
    assert_eq!(
        printed("jsonl"),
        "{\"agent\":\"=1+1\",\"release\":\"a,\\\"b\\\"\\u001b[2J\",\"n\":-1,\"user_id\":null}\n"
    );
}

#[test]
fn sql_only_reads_and_explains_an_empty_result() {
    let sandbox = Sandbox::with(&[json!({ "agent": "a", "tier": 3 })]);
    for statement in ["DROP TABLE tasks", "COPY tasks TO 'out.csv'", "SET datafusion.execution.batch_size = 1"] {
        sandbox.run(&["sql", statement]).exits(1).says("only reads");
    }
    assert_eq!(sandbox.run(&["sql", "SELECT * FROM scores", "--format", "json"]).exits(0).says("No rows").out, "[]\n");
    assert_eq!(
        sandbox.pipe(&["sql", "--format", "csv"], b"SELECT attributes -> 'tier' AS tier FROM tasks;").exits(0).out,
        "tier\n3\n"
    );
    assert_eq!(sandbox.table("SELECT a.agent, b.agent FROM tasks a, tasks b"), json!([["a", "a"]]));
}

#[test]
fn mistakes_are_named_with_their_fix() {
    let sandbox = Sandbox::new();
    sandbox.sh("job success_rate").exits(1).says("there is no lake at lake");
    sandbox.sh("job success_rate --since soon").exits(2).says("an age (24h)");
    sandbox.sh("job success_rate --since 1h --until 2h").exits(2).says("must be before");
    sandbox.sh("ingest").exits(2).says("name the files");
    sandbox.sh("ingest --topic t").exits(2).says("--brokers");
    for (config, message) in [
        ("[tasks]\ntimeuot = '1m'", "unknown field `timeuot`"),
        ("[[price]]\nmodel = 'm'\ninput = 1.0", "needs both `input` and `output`"),
        ("[[price]]\nmodel = 'm'\ninput = -1.0\noutput = 1.0", "negative"),
        ("[[price]]\ntool = 't'\nper_call = 1\n[[price]]\ntool = 't'\nper_call = 2", "two prices are for tool t"),
    ] {
        sandbox.configure(config);
        sandbox.sh("rebuild").exits(2).says(message);
    }
    sandbox.configure("[kafka.properties]\n'sasl.password' = '${TRACELAKE_TEST_UNSET}'");
    sandbox.sh("ingest --brokers 127.0.0.1:1 --topic t").exits(2).says("TRACELAKE_TEST_UNSET is not set");
}
