//! The whole system as separate processes: Kafka, S3, two ingesters, a refresher and the cluster.

use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tracelake_assemble::{Rules, UserPrice};
use tracelake_derive::{RefreshSettings, Refresher};
use tracelake_model::{Row, Span, SpanKind};
use tracelake_store::Load;
use tracelake_store::Shards;

use super::{Cluster, RUNS_HERE};
use crate::real_kafka::Topic;
use crate::real_servers::S3;
use crate::support::{Sandbox, assert_close, merged, trace};

const OWN_PRICE: &str = "[[price]]\nmodel = 'in-house'\ninput = 2.0\noutput = 8.0";

fn rules() -> Rules {
    let price =
        UserPrice { model: Some("in-house".into()), input: Some(2.0), output: Some(8.0), ..UserPrice::default() };
    Rules { prices: vec![price], ..Rules::default() }
}

fn stream_traffic(sandbox: &Sandbox) {
    let topic = Topic::new(4);
    let ingesters = [(); 2].map(|()| sandbox.serve(&format!("--role ingest {}", topic.flags())));
    ingesters.iter().for_each(|ingester| ingester.wait_for_log("partitions=2"));
    let traffic = "generate --tasks 1200 --start 2026-10-30 --duration 6d --canary 30% --text --truth truth.jsonl";
    sandbox.sh(&format!("{traffic} --encoding mixed {}", topic.flags())).exits(0);
    let records = sandbox.sh(traffic).exits(0).out.lines().count() as u64;
    ingesters[0].wait_until("every record", || sandbox.count("spans") + sandbox.count("scores") == records);
    assert!(ingesters.iter().all(|ingester| ingester.metric("spans_total{source=\"kafka\"}") > Some(0.0)));

    let refresher = sandbox.serve("--role refresh");
    refresher.wait_until("every task", || sandbox.count("tasks WHERE state <> 'running'") == 1200);
    sandbox.assert_tasks_are_the_truth();
    for server in ingesters.into_iter().chain([refresher]) {
        assert_eq!(server.terminate(), Some(0));
    }
}

/// What generated traffic lacks and some jobs need: trials of task keys, judges, ablations and repeated calls.
fn evaluation_runs() -> Vec<Value> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut run = |number: usize| {
        let id = format!("run-{number}");
        let root = json!({
            "task_key": format!("key-{}", number % 10), "trial": number / 20, "release": (["v42", "v43"][number / 10 % 2]),
            "environment": if number < 60 { "eval" } else { "production" }, "task_type": "refund",
            "ablation": (["all", "none", "all"][number % 3]), "success": rng.random_bool(0.6),
        });
        let call = json!({ "kind": "llm", "model": "in-house", "input_tokens": rng.random_range(100..900), "output_tokens": rng.random_range(10..90) });
        let fetch = json!({ "kind": "tool", "tool": "fetch", "input": json!({ "url": format!("https://host{}.example.com", number % 2) }).to_string() });
        let mut records = trace(&id, root, &[call, merged(fetch.clone(), json!({ "status": "error" })), fetch]);
        for (name, judge) in [("correct", "model"), ("correct", "human"), ("cited", "model"), ("liked", "user")] {
            records.push(json!({ "kind": "score", "trace_id": id, "name": name, "judge": judge, "value": rng.random_range(0..2), "time": "2026-11-03T09:00:00Z" }));
        }
        records
    };
    (0..80).flat_map(&mut run).collect()
}

/// Adds a call of $7 to `run-0`, and leaves its new rows pending.
async fn revise_a_task(s3: &S3) {
    let lake = s3.lake().await;
    let late = Span {
        trace_id: "run-0".into(),
        span_id: "late".into(),
        parent_span_id: Some("root".into()),
        kind: SpanKind::Llm,
        reported_cost_usd: Some(7.0),
        ..Span::default()
    };
    let mut load = Load::new(&lake);
    load.add(Span::to_batch(&[late]), Vec::new(), Vec::new()).await.unwrap();
    load.commit().await.unwrap();
    let settings = RefreshSettings { most_rows_rewritten_at_once: 0, ..RefreshSettings::default() };
    Refresher::new(&lake, rules(), settings).refresh(false).await.unwrap();
    for table in [&lake.tasks, &lake.calls] {
        assert!(table.snapshot().await.unwrap().has_pending(Shards::ALL));
    }
}

#[test]
#[ignore = "needs Apache Kafka and MinIO"]
fn every_job_gives_the_rows_that_it_gives_locally() {
    let s3 = S3::new();
    let sandbox = s3.sandbox();
    sandbox.configure(OWN_PRICE);
    stream_traffic(&sandbox);
    sandbox.load(&evaluation_runs());
    let totals = "SELECT count(*) AS tasks, sum(cost_usd) AS usd, (SELECT count(*) FROM calls) AS calls FROM tasks";
    let before = sandbox.sql(totals).remove(0);
    tokio::runtime::Runtime::new().unwrap().block_on(revise_a_task(&s3));
    let cluster = Cluster::new(&sandbox);

    let (usd, calls) = (before["usd"].as_f64().unwrap(), before["calls"].as_u64().unwrap());
    assert_close(
        cluster.assert_same(&["sql", totals]).0,
        json!([{ "tasks": 1280, "usd": usd + 7.0, "calls": calls + 1 }]),
    );

    let jobs = sandbox.rows("job");
    let every_job = jobs.iter().map(|job| match job["name"].as_str().unwrap() {
        "acceptance" => "job acceptance --param checklist=correct=2,cited".into(),
        "compare" => "job compare --param baseline=v42 --param candidate=v43".into(),
        "failure_cases" => {
            format!("job failure_cases --param group={}", sandbox.rows("job failures")[0]["group"].as_str().unwrap())
        }
        "what_if" => "job what_if --param model=in-house".into(),
        name => format!("job {name}"),
    });
    let variations = [
        "job success_rate --by release,attributes.ablation --param window=2d --param step=1d --since 2026-10-31 --until 2026-11-04",
        "job cost_distribution --by agent,task_type",
        "report --week 2026-W45 --timezone Europe/Berlin",
    ];
    for line in every_job.chain(variations.map(String::from)) {
        let (answer, said) = cluster.assert_same(&line.split(' ').collect::<Vec<_>>());
        assert_ne!(answer, json!([]), "{line} has nothing to compare");
        assert!(!said.contains(RUNS_HERE), "{line}: {said}");
    }

    for view in [
        "SELECT * FROM transcripts WHERE trace_id < '1' ORDER BY 1",
        "SELECT basis, avg(estimate) AS rate FROM outcomes GROUP BY 1 ORDER BY 1",
    ] {
        assert_ne!(cluster.assert_same(&["sql", view]).0, json!([]), "{view}");
    }

    cluster.run(&["job", "what_if", "--param", "model=unheard-of"]).exits(2).says("no price is known for `unheard-of`");
}
