//! From a file to tasks, and the three main jobs over them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tracelake_model::Time;
use tracelake_traffic::{Canary, Encoding, Record, Scenario, Timeline, encode};

use crate::peer::{self, ENGINES};
use crate::support::{Server, command, measured, quantile, timed};
use crate::{TASKS_A_DAY, own_row, row};

const QUERY_ROUNDS: usize = 5;
/// 2026-11-01.
const START: Time = Time(1_793_491_200_000_000);
const RECORDS_IN_A_REQUEST: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) days: u64,
    pub(crate) has_text: bool,
    /// Loads of which the best counts.
    pub(crate) rounds: usize,
}

impl Traffic {
    /// Gives each message to `write`. Spans that the generator delivers again are left out, so that the peers need not
    /// look for them.
    pub(crate) fn send(self, encoding: Encoding, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let scenario = Scenario {
            with_text: self.has_text,
            canary: Some(Canary { start: START, share: 0.1 }),
            ..Scenario::steady(1, START, Duration::from_secs(self.days * 24 * 3600), self.days * TASKS_A_DAY)
        };
        let mut seen = HashSet::new();
        let is_new = |record: &Record| !matches!(record, Record::Span(span) if !seen.insert(span.span_id.clone()));
        let mut records = Timeline::new(&scenario, |_| {}).map(|delivery| delivery.record).filter(is_new).peekable();
        while records.peek().is_some() {
            let batch: Vec<_> = records.by_ref().take(RECORDS_IN_A_REQUEST).collect();
            encode(&batch, encoding).iter().try_for_each(|message| write(message))?;
        }
        Ok(())
    }

    fn write(self, encoding: Encoding, path: &Path) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        self.send(encoding, |message| Ok(file.write_all(message)?))?;
        // Otherwise our own syncs would wait for this file to be written out.
        Ok(file.into_inner()?.sync_all()?)
    }
}

/// The best that a peer did.
#[derive(Clone, Copy)]
struct Best {
    load: f64,
    load_cpu: f64,
    over_spans: f64,
    over_tasks: f64,
    bytes: f64,
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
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
        let server = Server::start(&lake, &[])?;
        // The first drift check begins five seconds after the start.
        std::thread::sleep(Duration::from_secs(6));
        server.wait_until_quiet()?;
        let (jobs, answers) = (best_time(|| jobs(&server, ""))?, jobs(&server, "")?);
        let peers = ENGINES
            .map(|engine| try_peer(engine, &folder.path().join(engine), &file, encoding, traffic.rounds, &answers));
        let [duckdb, clickhouse] = peers;
        let peers = [duckdb?, clickhouse?];

        row(&format!("{name} to tasks, s"), least(loads.iter().map(|load| load.seconds)), peers.map(|peer| peer.load));
        own_row(&format!("{name}, peak MiB"), loads.iter().map(|load| load.peak_mib).fold(0.0, f64::max));
        cpu_seconds = peers.map(|peer| peer.load_cpu);
        if encoding == "flat" {
            continue;
        }
        let spans = first_value(&server, "SELECT count(*) FROM spans")?.as_f64().context("no count")?;
        let stored: u64 =
            lake.join("spans").read_dir()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum();
        row("Stored bytes a span", stored as f64 / spans, peers.map(|peer| peer.bytes / spans));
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

/// In the shape of the peers' answers.
fn jobs(server: &Server, period: &str) -> Result<Value> {
    let job = |name: &str, shape: fn(&Value) -> Value| -> Result<Value> {
        let rows = server.send(&format!("GET /api/v1/jobs/{name}?by=release{period}"), "")?;
        Ok(rows.as_array().filter(|rows| !rows.is_empty()).context("no rows")?.iter().map(shape).collect())
    };
    Ok(json!([
        job("success_rate", |row| json!([row["release"], row["tasks"], row["successes"]]))?,
        job("cost_distribution", |row| {
            json!([
                row["release"],
                row["total_usd"],
                [row["p50_usd"], row["p90_usd"], row["p99_usd"]],
                row["cost_per_success_usd"]
            ])
        })?,
        job("reasoning_ratio", |row| json!([row["release"], row["reasoning_ratio"]]))?,
    ]))
}

fn find_traces(server: &Server) -> Result<f64> {
    let ids = first_value(server, "SELECT array_agg(trace_id) FROM (SELECT trace_id FROM tasks ORDER BY 1 LIMIT 20)")?;
    let find = |id: &str| timed(|| server.send(&format!("GET /api/v1/traces/{id}"), "")).map(|(seconds, _)| seconds);
    Ok(quantile(
        ids.as_array().context("no ids")?.iter().filter_map(Value::as_str).map(find).collect::<Result<_>>()?,
        0.5,
    ))
}

fn try_peer(engine: &str, folder: &Path, file: &Path, encoding: &str, rounds: usize, answers: &Value) -> Result<Best> {
    let loads = [encoding, "roll-up"].repeat(rounds);
    let queries = ["over-spans", "over-tasks"].repeat(if encoding == "flat" { 1 } else { QUERY_ROUNDS });
    let steps = peer::run(engine, folder, file, &[&loads[..], &queries].concat())?;
    let (loads, queries) = steps.split_at(loads.len());
    for query in queries {
        ensure!(agree(&query.results, answers), "{engine} answers {}, and tracelake {answers}", query.results);
    }
    Ok(Best {
        load: least(loads.chunks(2).map(|steps| steps[0].seconds + steps[1].seconds)),
        load_cpu: least(loads.chunks(2).map(|steps| steps[0].cpu_seconds + steps[1].cpu_seconds)),
        over_spans: least(queries.chunks(2).map(|steps| steps[0].seconds)),
        over_tasks: least(queries.chunks(2).map(|steps| steps[1].seconds)),
        bytes: folder.join("spans.parquet").metadata()?.len() as f64,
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
