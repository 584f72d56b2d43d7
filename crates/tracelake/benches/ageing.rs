//! A lake and its server after 20,000 commits, beside another after 200.
//!
//! `cargo bench --bench ageing`, which takes a quarter of an hour. A grace of one minute lets upkeep reach its steady
//! state in that time.
#![allow(clippy::disallowed_methods, reason = "a benchmark measures real time")]

mod support;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde_json::json;
use tracelake_model::Time;

use crate::support::{Server, quantile, timed, tracelake};

const COMMITS: [u64; 2] = [200, 20_000];
const JOBS: [&str; 3] = ["success_rate", "cost_distribution", "reasoning_ratio"];

struct Aged {
    lake: PathBuf,
    config: PathBuf,
    server: Option<Server>,
    commits: u64,
}

impl Aged {
    fn server(&mut self) -> Result<&Server> {
        let server = self
            .server
            .take()
            .map_or_else(|| Server::start(&self.lake, &["--config".as_ref(), self.config.as_ref()]), Ok)?;
        Ok(self.server.insert(server))
    }

    /// One task. The answer comes once it is durable, so each push is a commit of its own.
    fn commit(&mut self) -> Result<()> {
        self.commits += 1;
        let (trace, time) = (self.commits, Time::from(SystemTime::now()).to_string());
        let call = json!({ "trace_id": trace, "span_id": "b", "parent_span_id": "a", "model": "gpt-5", "input_tokens": trace, "output_tokens": 300, "reasoning_tokens": 100, "start_time": time });
        let root = json!({ "trace_id": trace, "span_id": "a", "agent": "coder", "release": "v1", "success": trace % 5 > 0, "start_time": time });
        self.server()?.send("POST /api/v1/records", &json!([call, root]).to_string()).map(drop)
    }

    fn query(&mut self) -> Result<()> {
        JOBS.iter().try_for_each(|job| self.server()?.send(&format!("GET /api/v1/jobs/{job}?by=release"), "").map(drop))
    }
}

/// Takes turns between the lakes, and prints their medians.
fn compare(name: &str, lakes: &mut [Aged], rounds: usize, measure: impl Fn(&mut Aged) -> Result<f64>) -> Result<()> {
    let mut values = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (lake, values) in lakes.iter_mut().zip(&mut values) {
            std::thread::sleep(Duration::from_millis(50));
            values.push(measure(lake)?);
        }
    }
    let [young, old] = values.map(|values| quantile(values, 0.5));
    println!("| {name} | {young:.1} | {old:.1} | {:.2} |", old / young);
    Ok(())
}

fn main() -> Result<()> {
    let (folder, mut lakes) = (tempfile::tempdir()?, Vec::new());
    let config = folder.path().join("upkeep.toml");
    std::fs::write(&config, "[upkeep]\ngrace = '1m'")?;
    for commits in COMMITS.into_iter().rev() {
        let mut lake =
            Aged { lake: folder.path().join(commits.to_string()), config: config.clone(), server: None, commits: 0 };
        (0..commits).try_for_each(|_| lake.commit())?;
        lakes.insert(0, lake);
    }
    println!("| What | After {} | After {} | Ratio |\n|---|--:|--:|--:|", COMMITS[0], COMMITS[1]);
    compare("A commit, ms", &mut lakes, 50, |lake| Ok(1000.0 * timed(|| lake.commit())?.0))?;
    compare("The three main jobs, ms", &mut lakes, 30, |lake| Ok(1000.0 * timed(|| lake.query())?.0))?;
    compare("The server's resident memory, MiB", &mut lakes, 5, |lake| lake.server()?.mebibytes("VmRSS"))?;
    compare("The most that it has been, MiB", &mut lakes, 1, |lake| lake.server()?.mebibytes("VmHWM"))?;
    compare("From a start to the first commit and answer, ms", &mut lakes, 15, |lake| {
        lake.server = None;
        Ok(1000.0 * timed(|| lake.commit().and_then(|()| lake.query()))?.0)
    })?;
    for lake in &mut lakes {
        lake.server = None;
        tracelake(&lake.lake, &["verify"])?;
        let tasks = tracelake(&lake.lake, &["sql", "SELECT count(*) FROM tasks", "--format", "csv"])?;
        ensure!(String::from_utf8(tasks)?.lines().last() == Some(&lake.commits.to_string()), "a task is missing");
        let objects = walkdir::WalkDir::new(&lake.lake).into_iter().count();
        eprintln!("After {} commits the lake has {objects} files and folders.", lake.commits);
    }
    Ok(())
}
