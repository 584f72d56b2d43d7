//! `maintain`, retention and `forget`.

use serde_json::{Value, json};
use tracelake_model::{Row, Span, Time};
use tracelake_store::{Commit, Lake, system_clock};

use crate::messages::batch;
use crate::support::{Sandbox, assert_close, lines, now_seconds};

const PRICE: &str = "[[price]]\nmodel = 'm'\ninput = 0\noutput = 1000\n";

fn days_ago(days: u64) -> String {
    Time((now_seconds() - days * 24 * 3600) as i64 * 1_000_000).to_string()
}

/// A task with two calls that cost $1 and $2 at [`PRICE`].
fn task(trace: &str, user: &str, days: u64) -> Vec<Value> {
    let time = days_ago(days);
    let call = |id: u32| json!({ "trace_id": trace, "span_id": id, "parent_span_id": "root", "model": "m", "output_tokens": 1000 * id, "start_time": time, "input": format!("{user} asked"), "response_id": format!("{trace}-{id}") });
    vec![
        call(1),
        call(2),
        json!({ "trace_id": trace, "span_id": "root", "kind": "agent", "user_id": user, "start_time": time }),
    ]
}

fn failure(trace: &str) -> Value {
    json!({ "kind": "score", "trace_id": trace, "name": "success", "value": 0 })
}

fn aged_lake(retention: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("{PRICE}[retention]\n{retention}"));
    sandbox.load(
        &[task("a-new", "u", 1), task("b-month", "u", 30), task("c-season", "u", 100), task("d-year", "u", 400)]
            .concat(),
    );
    sandbox
}

fn traces_in(sandbox: &Sandbox, table: &str) -> Value {
    sandbox
        .sql(&format!("SELECT DISTINCT trace_id FROM {table} ORDER BY 1"))
        .iter()
        .map(|row| row["trace_id"].clone())
        .collect()
}

#[test]
fn nothing_expires_unless_it_is_configured() {
    let sandbox = aged_lake("");
    sandbox.sh("maintain").exits(0).says("Nothing expired");
    assert_eq!(["spans", "calls", "tasks"].map(|table| sandbox.count(table)), [12, 8, 4]);
}

#[test]
fn tasks_outlive_their_spans_and_still_follow_prices_and_scores() {
    let retention = "spans = '7d'\ncalls = '60d'\ntasks = '365d'";
    let sandbox = aged_lake(retention);
    sandbox.sh("maintain").exits(0).says("9 rows of spans");
    assert_eq!(traces_in(&sandbox, "spans"), json!(["a-new"]));
    assert_eq!(traces_in(&sandbox, "calls"), json!(["a-new", "b-month"]));
    let tasks = || sandbox.table("SELECT is_sealed, spans, cost_usd, success FROM tasks ORDER BY trace_id");
    assert_close(tasks(), json!([[false, 3, 3, true], [true, 3, 3, true], [true, 3, 3, true]]));

    // One span of an expired trace must not stand for the whole.
    sandbox.load(&[task("b-month", "u", 30).remove(0), failure("c-season")]);
    assert_close(tasks(), json!([[false, 3, 3, true], [true, 3, 3, true], [true, 3, 3, false]]));
    sandbox.configure(&format!("{}[retention]\n{retention}", PRICE.replace("1000", "2000")));
    sandbox.sh("rebuild").exits(0);
    assert_close(tasks(), json!([[false, 3, 6, true], [true, 3, 6, true], [true, 3, 3, false]]));
    assert_close(
        sandbox.table("SELECT cost_usd, output_cost_usd FROM calls WHERE trace_id = 'b-month' ORDER BY 1"),
        json!([[2, 2], [4, 4]]),
    );
    sandbox.sh("verify").exits(0);
    assert!(sandbox.sh("trace c-season").exits(0).out.contains("Cost $3"));
    assert!(sandbox.sh("report --since 120d --format md").exits(0).out.contains("have expired"));
}

#[test]
fn a_sealed_task_is_repriced_as_its_spans_would_have_been() {
    let (kept, expired) = (Sandbox::new(), Sandbox::new());
    let recordings = crate::support::repository().join("fixtures/traces");
    let prices = "[[price]]\nmodel = 'gpt-5'\ninput = 7\noutput = 9\nper_call = 0.5\ntiers = [{ above = 900, input = 8, output = 11 }]\n[[price]]\ntool = 'get_weather'\nper_call = 0.25";
    for (sandbox, retention) in [(&kept, ""), (&expired, "[retention]\nspans = '1m'")] {
        sandbox.configure(retention);
        for recording in recordings
            .read_dir()
            .unwrap()
            .map(|folder| folder.unwrap().path().join("traces.pb"))
            .filter(|file| file.exists())
        {
            std::fs::copy(
                &recording,
                sandbox.path(&format!("{}.pb", recording.parent().unwrap().file_name().unwrap().display())),
            )
            .unwrap();
        }
        sandbox.sh("generate --tasks 200 --start 2026-11-02 --duration 1h --output traffic.jsonl").exits(0);
        sandbox.sh("ingest .").exits(0);
        sandbox.sh("maintain").exits(0);
        sandbox.configure(prices);
        sandbox.sh("rebuild").exits(0);
    }
    assert!(expired.count("spans") == 0 && expired.count("tasks WHERE is_sealed") > 250);
    assert!(kept.count("calls WHERE price_source = 'user'") > 100);
    for query in
        ["SELECT * EXCEPT (is_sealed) FROM tasks ORDER BY trace_id", "SELECT * FROM calls ORDER BY trace_id, span_id"]
    {
        kept.sql(query).into_iter().zip(expired.sql(query)).for_each(|(kept, expired)| assert_close(expired, kept));
    }
    assert_eq!(kept.count("calls"), expired.count("calls"));
}

#[test]
fn a_span_with_a_wrong_clock_does_not_age_its_task() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("{PRICE}[retention]\nspans = '7d'"));
    let mut spans = task("t", "u", 1);
    spans[0]["start_time"] = json!("2001-01-01T00:00:00Z");
    sandbox.load(&spans);
    sandbox.sh("maintain").exits(0).says("Nothing expired");
    assert_eq!(sandbox.count("tasks WHERE NOT is_sealed"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_whose_old_spans_are_all_spared_do_not_hide_later_ones() {
    let sandbox = Sandbox::with(&[]);
    let lake = Lake::open(sandbox.path("lake").to_str().unwrap(), system_clock()).await.unwrap();
    for trace in 0..21 {
        let mut spans = task(&trace.to_string(), "u", if trace == 20 { 30 } else { 1 });
        spans[0]["start_time"] = json!("2001-01-01T00:00:00Z");
        let mut records = batch(&[lines(&spans).into_bytes()], None, 1);
        let received = Span::from_batch(&records.spans[0])
            .unwrap()
            .into_iter()
            .map(|span| Span { received_at: lake.now(), ..span });
        records.spans = vec![Span::to_batch(&received.collect::<Vec<_>>())];
        records.ranges[0].source = trace.to_string();
        assert_eq!(records.commit(&lake).await.unwrap(), Commit::Landed);
    }
    sandbox.configure("[retention]\nspans = '7d'");
    sandbox.sh("maintain").exits(0).says("Expired 3 rows of spans");
}

#[test]
fn a_server_expires_by_itself_and_maintain_runs_beside_it() {
    let sandbox = aged_lake("spans = '7d'");
    sandbox.configure(&format!("{PRICE}[tasks]\ntimeout = '1s'\n[retention]\nspans = '7d'"));
    let server = sandbox.serve("");
    server.wait_for_log("expired table=\"spans\" rows=9");
    sandbox.sh("maintain").exits(0);
    assert_eq!(server.send("POST /api/v1/records", &[], lines(&task("later", "u", 0)).as_bytes()).status, 200);
    server.wait_until("the server to refresh again", || sandbox.count("tasks") == 5);
}

#[test]
fn maintain_without_the_configuration_changes_no_price() {
    let sandbox = aged_lake("");
    sandbox.configure("");
    sandbox.sh("maintain").exits(0);
    assert_close(sandbox.table("SELECT sum(cost_usd) FROM tasks"), json!([[12]]));
}

#[test]
fn periods_that_would_strand_rows_are_refused() {
    let sandbox = Sandbox::new();
    for (settings, complaint) in [
        ("[retention]\ntasks = '30d'", "retention.tasks needs a retention.calls"),
        ("[retention]\nspans = '30d'\ncalls = '7d'", "retention.calls needs a retention.spans"),
        ("[retention]\nspans = '0s'", "leave it out"),
        ("[upkeep]\ngrace = '1s'", "raise it"),
    ] {
        sandbox.configure(settings);
        sandbox.sh("maintain").exits(2).says(complaint);
    }
}

/// Every value in every Parquet file, whether or not a table still names it, and every other file as it is.
fn everything_stored(sandbox: &Sandbox) -> String {
    let describe = |(path, bytes): (std::path::PathBuf, Vec<u8>)| {
        if path.extension().is_none_or(|extension| extension != "parquet") {
            return String::from_utf8_lossy(&bytes).into_owned();
        }
        let batches =
            parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(bytes::Bytes::from(bytes), 8192).unwrap();
        let columns = batches.flat_map(|batch| batch.unwrap().columns().to_vec());
        let buffers = columns.flat_map(|column| column.to_data().buffers().to_vec());
        buffers.map(|buffer| String::from_utf8_lossy(&buffer).into_owned()).collect()
    };
    sandbox.files("lake").into_iter().map(describe).collect()
}

#[test]
fn forgetting_a_user_leaves_no_file_that_names_them() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!(
        "{PRICE}[[schedule]]\nname = 'often'\ncron = '* * * * * *'\njob = 'cost_distribution'\nby = ['user_id']\nsince = '7d'"
    ));
    sandbox.load(&[task("secret-trace", "ada", 1), task("kept", "ada-2", 1)].concat());
    sandbox.load(&[
        failure("secret-trace"),
        failure("kept"),
        json!({ "kind": "score", "response_id": "secret-trace-1", "name": "tone", "value": 1, "comment": "ada was curt" }),
    ]);
    sandbox
        .pipe(
            &["ingest", "-"],
            b"{\"user_id\":\"ada\",\"success\":\"maybe\"}\n{\"user_id\":\"ada-2\",\"success\":\"maybe\"}\n",
        )
        .exits(1);
    let server = sandbox.serve("");
    server.wait_until("a stored result", || sandbox.count("results") > 0);
    server.terminate();
    let (written, _) =
        sandbox.files("lake/spans").into_iter().find(|(path, _)| path.extension().unwrap() == "parquet").unwrap();
    std::fs::copy(written, sandbox.path(&format!("lake/spans/1-{:032x}.parquet", 7))).unwrap();

    sandbox.sh("forget --user ada --dry-run").exits(0).says("3 rows of spans");
    assert_eq!(sandbox.count("tasks"), 2);
    sandbox.sh("forget --user ada").exits(0).says("2 rows of scores");
    let stored = everything_stored(&sandbox);
    assert!(stored.contains("ada-2 asked") && stored.contains("[forgotten]"));
    assert!(["secret-trace", "ada asked", "ada was", "\"ada\""].iter().all(|text| !stored.contains(text)));
    assert_eq!(["spans", "scores", "rejects", "calls", "tasks"].map(|table| sandbox.count(table)), [3, 1, 1, 2, 1]);
    sandbox.sh("verify").exits(0);
    sandbox.sh("forget --user ada").exits(0).says("No table has a row");
}

#[test]
fn a_running_trace_is_forgotten_beside_a_server() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let (id, other) = ("ab".repeat(16), "cd".repeat(16));
    for trace in [&id, &other] {
        assert_eq!(server.send("POST /api/v1/records", &[], lines(&task(trace, "u", 0)[..2]).as_bytes()).status, 200);
    }
    server.wait_until("running tasks", || sandbox.count("tasks WHERE state = 'running'") == 2);
    sandbox.sh(&format!("forget --trace {}", id.to_uppercase())).exits(0).says("1 row of tasks");
    assert_eq!(server.send("POST /api/v1/records", &[], lines(&task(&other, "u", 0)[2..]).as_bytes()).status, 200);
    server.wait_until("the other to finish", || sandbox.count("tasks WHERE state = 'finished' AND spans = 3") == 1);
    server.terminate();
    assert!(sandbox.count("tasks") == 1 && !everything_stored(&sandbox).contains(&id));
}
