//! What recurring work costs in a lake of 45 days, beside one with the same traffic for a twentieth of that time.
//!
//! `cargo bench --bench history`, or with another number of tasks than 20 million: `-- 1000000`. With
//! `TRACELAKE_BENCH_LAKES`, the lakes stay in that folder, and a later run takes them from there.
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::support::{Server, load_generated, quantile, timed, tracelake};

const HOURS: u64 = 45 * 24;
const SHORTER: u64 = 20;
/// Traffic is loaded this much at a time, as a lake that is fed for weeks gets it.
const HOURS_IN_A_LOAD: u64 = 18;
const LATE_IN_A_ROUND: usize = 5;
/// Enough to fall in most files of the larger lake.
const LATE_IN_A_BURST: usize = 300;
const RULES_EVERY: Duration = Duration::from_secs(5);
const VERDICT: &str = "GET /api/v1/canary?baseline=v42&candidate=v43";
const OVERVIEW: &str = "GET /api/v1/overview?since=24h";

struct Aged {
    lake: PathBuf,
    /// Tasks from all over its history, for late spans and scores.
    old_traces: Vec<String>,
    server: Option<Server>,
    rounds: u64,
}

fn load(lake: &Path, hours_ago: u64, tasks: u64) -> Result<()> {
    let canary = if hours_ago == HOURS_IN_A_LOAD { "--canary 10% --change-after 12h" } else { "" };
    load_generated(
        lake,
        &format!("--seed {hours_ago} --tasks {tasks} --start {hours_ago}h --duration {HOURS_IN_A_LOAD}h {canary}"),
    )
}

impl Aged {
    fn new(lake: PathBuf, hours: u64, tasks_in_a_load: u64) -> Result<Self> {
        let loads = if lake.exists() { 0 } else { hours / HOURS_IN_A_LOAD };
        for loads_ago in (1..=loads).rev() {
            load(&lake, loads_ago * HOURS_IN_A_LOAD, tasks_in_a_load)?;
        }
        tracelake(&lake, &["maintain"])?;
        let some = "SELECT trace_id FROM tasks WHERE state = 'finished' ORDER BY random() LIMIT 2000";
        let ids = String::from_utf8(tracelake(&lake, &["sql", some, "--format", "csv"])?)?;
        Ok(Self { lake, old_traces: ids.lines().skip(1).map(Into::into).collect(), server: None, rounds: 0 })
    }

    fn server(&self) -> Result<&Server> {
        self.server.as_ref().context("no server")
    }

    /// The CPU seconds that the server takes over some work, and over what follows from it.
    fn cost_of(&self, work: impl FnOnce(&Server) -> Result<()>) -> Result<f64> {
        let server = self.server()?;
        let before = server.cpu_seconds()?;
        work(server)?;
        server.wait_until_quiet()?;
        Ok(server.cpu_seconds()? - before)
    }

    /// New tasks, with some late scores and a late span.
    fn next_records(&mut self, late_scores: usize) -> String {
        self.rounds += 1;
        let new = |task| json!({ "trace_id": format!("new-{}-{}-{task}", std::process::id(), self.rounds), "agent": "pushed", "success": true });
        let mut records: Vec<Value> = (0..100).map(new).collect();
        let mut old = self.old_traces.split_off(self.old_traces.len().saturating_sub(late_scores + 1));
        records.push(json!({ "trace_id": old.pop(), "span_id": "late", "parent_span_id": "gone", "kind": "tool" }));
        records.extend(old.iter().map(|id| json!({ "trace_id": id, "kind": "score", "name": "success", "value": 0 })));
        json!(records).to_string()
    }

    fn round(&mut self) -> Result<f64> {
        let records = self.next_records(LATE_IN_A_ROUND);
        self.cost_of(|server| server.send("POST /api/v1/records", &records).map(drop))
    }

    /// Each rule runs once in that time.
    fn round_with_rules(&mut self) -> Result<f64> {
        let records = self.next_records(LATE_IN_A_ROUND);
        let before = self.server()?.cpu_seconds()?;
        self.server()?.send("POST /api/v1/records", &records)?;
        std::thread::sleep(RULES_EVERY);
        Ok(self.server()?.cpu_seconds()? - before)
    }

    fn burst_with_rules(&mut self) -> Result<f64> {
        let records = self.next_records(LATE_IN_A_BURST);
        self.cost_of(|server| {
            server.send("POST /api/v1/records", &records)?;
            std::thread::sleep(2 * RULES_EVERY);
            Ok(())
        })
    }

    fn restart(&mut self, config: &Path) -> Result<()> {
        self.server = None;
        self.server = Some(Server::start(&self.lake, &["--config".as_ref(), config.as_ref()])?);
        self.server()?.wait_until_quiet()
    }

    /// In MiB, after some of each kind of work.
    fn peak_memory(&mut self) -> Result<f64> {
        self.burst_with_rules()?;
        self.ask(VERDICT)?;
        self.ask(OVERVIEW)?;
        self.drift_check()?;
        self.server()?.mebibytes("VmHWM")
    }

    fn ask(&self, route: &str) -> Result<f64> {
        Ok(timed(|| self.server()?.send(route, ""))?.0)
    }

    /// A decision about alerts has the server check for drift again at once.
    fn drift_check(&self) -> Result<f64> {
        self.cost_of(|_| {
            tracelake(&self.lake, &["alerts", "silence", "no_data", "--for", "1m"])?;
            std::thread::sleep(Duration::from_secs(4));
            Ok(())
        })
    }
}

/// Takes turns between the lakes, and prints their medians.
fn compare(name: &str, lakes: &mut [Aged; 2], rounds: usize, measure: impl Fn(&mut Aged) -> Result<f64>) -> Result<()> {
    let mut values = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (lake, values) in lakes.iter_mut().zip(&mut values) {
            values.push(measure(lake)?);
        }
    }
    let [young, old] = values.map(|values| quantile(values, 0.5));
    println!("| {name} | {young:.2} | {old:.2} | {:.2} |", old / young);
    Ok(())
}

fn main() -> Result<()> {
    let tasks: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(20_000_000);
    let folder = tempfile::tempdir()?;
    let config = folder.path().join("alerts.toml");
    // The other checks would otherwise count towards whatever is being measured.
    let others = "['success_fall', 'cost_spike', 'no_data', 'ingest_lag', 'records_lost']";
    std::fs::write(&config, format!("serve.job = []\n[alerts]\nevery = '1s'\ndrift_every = '1h'\ndisable = {others}"))?;
    let home = std::env::var_os("TRACELAKE_BENCH_LAKES").map_or(folder.path().into(), PathBuf::from);
    let aged = |hours: u64| Aged::new(home.join(format!("{tasks}-{hours}")), hours, tasks * HOURS_IN_A_LOAD / HOURS);
    let mut lakes = [aged(HOURS / SHORTER)?, aged(HOURS)?];
    for lake in &mut lakes {
        lake.restart(&config)?;
        lake.drift_check()?;
    }

    println!("| What | {} tasks | {tasks} tasks | Ratio |\n|---|--:|--:|--:|", tasks / SHORTER);
    // This comes first, since the rounds below change more old hours than one check takes.
    compare("A drift check after a round, CPU s", &mut lakes, 9, |lake| lake.round().and_then(|_| lake.drift_check()))?;
    compare("A round with late spans and scores, CPU s", &mut lakes, 9, Aged::round)?;
    compare("A verdict, s", &mut lakes, 5, |lake| lake.ask(VERDICT))?;
    compare("The overview of a day, s", &mut lakes, 5, |lake| lake.ask(OVERVIEW))?;
    compare("The server's peak memory so far, MiB", &mut lakes, 1, |lake| lake.server()?.mebibytes("VmHWM"))?;

    let every = RULES_EVERY.as_secs();
    std::fs::write(&config, format!("serve.job = []\n[alerts]\nevery = '{every}s'\ndisable = ['drift']"))?;
    for lake in &mut lakes {
        lake.restart(&config)?;
    }
    compare("A round and the built-in rules, CPU s", &mut lakes, 9, Aged::round_with_rules)?;
    compare("A burst of late scores and the rules, CPU s", &mut lakes, 3, Aged::burst_with_rules)?;

    std::fs::write(&config, "")?;
    for lake in &mut lakes {
        lake.restart(&config)?;
    }
    compare("A server's peak memory with no settings, MiB", &mut lakes, 1, Aged::peak_memory)
}
