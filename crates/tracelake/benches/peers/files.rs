//! From a file to tasks, and the three main jobs over them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tracelake_traffic::Encoding;

use crate::peer::{self, ENGINES};
use crate::support::{Server, command, measured, quantile, timed};
use crate::traffic::Traffic;
use crate::{own_row, row};

const QUERY_ROUNDS: usize = 5;

/// The best that a peer did.
#[derive(Clone, Copy)]
struct Best {
    load: f64,
    load_cpu: f64,
    over_spans: f64,
    over_tasks: f64,
    span_bytes: f64,
    all_bytes: f64,
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

fn bytes_in(path: &Path) -> f64 {
    let entries = walkdir::WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    entries.filter(|entry| entry.is_file()).map(|file| file.len() as f64).sum()
}

/// Gives the CPU-seconds that each peer took for OTLP JSON.
pub(crate) fn compare(traffic: Traffic) -> Result<[f64; 2]> {
    let mut cpu_seconds = [0.0; 2];
    for (encoding, name) in [("flat", "Flat JSON"), ("otlp-json", "OTLP JSON")] {
        let folder = tempfile::tempdir()?;
        let (file, lake) = (folder.path().join("traffic.jsonl"), folder.path().join("lake"));
        traffic.write(if encoding == "flat" { Encoding::Flat } else { Encoding::OtlpJson }, &file)?;
        let load = |_| {
            std::fs::remove_dir_all(&lake).or(Ok(())).and_then(|()| measured(command(&lake).arg("ingest").arg(&file)))
        };
        let loads = (0..traffic.rounds).map(load).collect::<Result<Vec<_>>>()?;
        let stored = [bytes_in(&lake.join("spans")), bytes_in(&lake)];
        let server = Server::start(&lake, &[])?;
        // The first drift check begins five seconds after the start.
        std::thread::sleep(Duration::from_secs(6));
        server.wait_until_quiet()?;
        let (jobs, answers) = (best_time(|| jobs(&server, ""))?, answers(&server)?);
        let peers =
            ENGINES.map(|engine| try_peer(engine, &folder.path().join(engine), &file, encoding, traffic, &answers));
        let [duckdb, clickhouse] = peers;
        let peers = [duckdb?, clickhouse?];

        row(&format!("{name} to tasks, s"), least(loads.iter().map(|load| load.seconds)), peers.map(|peer| peer.load));
        own_row(&format!("{name}, peak MiB"), loads.iter().map(|load| load.peak_mib).fold(0.0, f64::max));
        cpu_seconds = peers.map(|peer| peer.load_cpu);
        if encoding == "flat" {
            continue;
        }
        let spans = first_value(&server, "SELECT count(*) FROM spans")?.as_f64().context("no count")?;
        row("Bytes a span in `spans`", stored[0] / spans, peers.map(|peer| peer.span_bytes / spans));
        row("Bytes a span in all tables", stored[1] / spans, peers.map(|peer| peer.all_bytes / spans));
        row("Three jobs, s; the peers' over spans", jobs, peers.map(|peer| peer.over_spans));
        row("Three jobs, s; the peers' over tasks", jobs, peers.map(|peer| peer.over_tasks));
        let last_hour = format!("&since=2026-11-{0:02}T23:00:00Z&until=2026-11-{1:02}", traffic.days, traffic.days + 1);
        own_row("Three jobs over the last hour, s", best_time(|| self::jobs(&server, &last_hour))?);
        own_row("One trace, median of 20, s", find_traces(&server)?);
    }
    Ok(cpu_seconds)
}

fn best_time<T>(run: impl Fn() -> Result<T>) -> Result<f64> {
    Ok(least((0..QUERY_ROUNDS).map(|_| Ok(timed(&run)?.0)).collect::<Result<Vec<_>>>()?))
}

fn first_value(server: &Server, query: &str) -> Result<Value> {
    let rows = server.send("POST /api/v1/sql", &json!({ "sql": query }).to_string())?;
    rows[0].as_object().and_then(|row| row.values().next().cloned()).context("no rows")
}

fn jobs(server: &Server, period: &str) -> Result<[Value; 3]> {
    let job = |name: &str| server.send(&format!("GET /api/v1/jobs/{name}?by=release{period}"), "");
    Ok([job("success_rate")?, job("cost_distribution")?, job("reasoning_ratio")?])
}

/// In the shape of the peers' answers. They count successes where the jobs estimate them, so those are counted here too.
fn answers(server: &Server) -> Result<Value> {
    let count = "SELECT release, count(*) FILTER (WHERE success) AS n FROM tasks GROUP BY 1 ORDER BY 1";
    let counted = server.send("POST /api/v1/sql", &json!({ "sql": count }).to_string())?;
    let [rates, costs, ratios] = jobs(server, "")?;
    let mut answers = [Vec::new(), Vec::new(), Vec::new()];
    for (place, row) in counted.as_array().context("no rows")?.iter().enumerate() {
        let (rate, cost, ratio) = (&rates[place], &costs[place], &ratios[place]);
        let per_success = cost["total_usd"].as_f64().zip(row["n"].as_f64()).map(|(usd, successes)| usd / successes);
        let percentiles = [&cost["p50_usd"], &cost["p90_usd"], &cost["p99_usd"]];
        answers[0].push(json!([rate["release"], rate["tasks"], row["n"]]));
        answers[1].push(json!([cost["release"], cost["total_usd"], percentiles, per_success]));
        answers[2].push(json!([ratio["release"], ratio["reasoning_ratio"]]));
    }
    Ok(json!(answers))
}

fn find_traces(server: &Server) -> Result<f64> {
    let ids = first_value(server, "SELECT array_agg(trace_id) FROM (SELECT trace_id FROM tasks ORDER BY 1 LIMIT 20)")?;
    let find = |id: &str| timed(|| server.send(&format!("GET /api/v1/traces/{id}"), "")).map(|(seconds, _)| seconds);
    Ok(quantile(
        ids.as_array().context("no ids")?.iter().filter_map(Value::as_str).map(find).collect::<Result<_>>()?,
        0.5,
    ))
}

fn try_peer(
    engine: &str,
    folder: &Path,
    file: &Path,
    encoding: &str,
    traffic: Traffic,
    answers: &Value,
) -> Result<Best> {
    let loads = [encoding, "roll-up"].repeat(traffic.rounds);
    let queries = ["over-spans", "over-tasks"].repeat(if encoding == "flat" { 1 } else { QUERY_ROUNDS });
    let steps = peer::run(engine, folder, traffic.is_plain, file, &[&loads[..], &queries].concat())?;
    let (loads, queries) = steps.split_at(loads.len());
    for query in queries {
        ensure!(agree(&query.results, answers), "{engine} answers {}, and tracelake {answers}", query.results);
    }
    Ok(Best {
        load: least(loads.chunks(2).map(|steps| steps[0].seconds + steps[1].seconds)),
        load_cpu: least(loads.chunks(2).map(|steps| steps[0].cpu_seconds + steps[1].cpu_seconds)),
        over_spans: least(queries.chunks(2).map(|steps| steps[0].seconds)),
        over_tasks: least(queries.chunks(2).map(|steps| steps[1].seconds)),
        span_bytes: bytes_in(&folder.join("spans.parquet")),
        all_bytes: bytes_in(folder),
    })
}

/// Numbers agree to six digits, and counts exactly.
fn agree(theirs: &Value, ours: &Value) -> bool {
    match (theirs, ours) {
        (Value::Array(theirs), Value::Array(ours)) => {
            theirs.len() == ours.len() && theirs.iter().zip(ours).all(|(theirs, ours)| agree(theirs, ours))
        }
        _ if ours.is_f64() => {
            theirs.as_f64().zip(ours.as_f64()).is_some_and(|(theirs, ours)| (theirs - ours).abs() <= 1e-6 * ours.abs())
        }
        _ => theirs == ours,
    }
}
