//! Runs the release binary as a user would, and measures it.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub(crate) mod broker;

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MEASURE: &str = "measure";

pub(crate) fn command(lake: &Path) -> Command {
    let program = std::env::var("TRACELAKE_TEST_PROGRAM");
    let mut command = Command::new(program.as_deref().unwrap_or(env!("CARGO_BIN_EXE_tracelake")));
    command.arg("--lake").arg(lake).stdin(Stdio::null());
    for name in ["TRACELAKE_CONFIG", "TRACELAKE_TOKEN", "TRACELAKE_READ_TOKEN", "TRACELAKE_WRITE_TOKEN"] {
        command.env_remove(name);
    }
    command
}

pub(crate) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Runs a command to its end, and gives what it printed.
pub(crate) fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

pub(crate) fn tracelake(lake: &Path, args: &[&str]) -> Result<Vec<u8>> {
    output_of(command(lake).args(args))
}

/// Pipes `generate`, with these flags, into `ingest`.
pub(crate) fn load_generated(lake: &Path, flags: &str) -> Result<()> {
    let mut generator = command(lake);
    generator.args(["generate", "--encoding", "otlp-proto"]).args(flags.split_whitespace());
    let mut generator = generator.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let traffic = generator.stdout.take().context("no pipe")?;
    let loaded = command(lake).args(["ingest", "-"]).stdin(traffic).stderr(Stdio::null()).status()?;
    ensure!(generator.wait()?.success() && loaded.success(), "the lake was not loaded");
    Ok(())
}

/// `rows` is what follows `FROM`.
pub(crate) fn count(lake: &Path, rows: &str) -> Result<f64> {
    let answer = tracelake(lake, &["sql", &format!("SELECT count(*) AS n FROM {rows}"), "--format", "jsonl"])?;
    serde_json::from_slice::<Value>(&answer)?["n"].as_f64().context("no count")
}

pub(crate) fn serve(lake: &Path, flags: &str) -> Result<Server> {
    Server::run(command(lake).arg("serve").args(flags.split_whitespace()))
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

/// Runs it under a process of its own, whose children's usage is then that of this one command.
pub(crate) fn measured(command: &mut Command) -> Result<Usage> {
    let mut parent = Command::new(std::env::current_exe()?);
    parent.arg(MEASURE).arg(command.get_program()).args(command.get_args());
    for (name, _) in command.get_envs() {
        parent.env_remove(name);
    }
    Ok(serde_json::from_slice(&output_of(&mut parent)?)?)
}

/// The other half of [`measured`]. True if this process was started for that.
pub(crate) fn is_measuring() -> Result<bool> {
    let args: Vec<_> = std::env::args_os().collect();
    let [_, action, program, args @ ..] = &args[..] else { return Ok(false) };
    if action != MEASURE {
        return Ok(false);
    }
    let (seconds, _) = timed(|| output_of(Command::new(program).args(args)))?;
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("{}", serde_json::json!(Usage { seconds, cpu_seconds, peak_mib: usage.max_rss() as f64 / 1024.0 }));
    Ok(true)
}

pub(crate) fn timed<T>(run: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let (started, result) = (Instant::now(), run()?);
    Ok((started.elapsed().as_secs_f64(), result))
}

/// The least value that this share of them are not above.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}

/// Stopped when dropped.
pub(crate) struct Server {
    child: Child,
    pub(crate) address: String,
}

impl Server {
    /// Returns once it is ready.
    pub(crate) fn start(lake: &Path, args: &[&OsStr]) -> Result<Self> {
        Self::run(command(lake).arg("serve").args(args))
    }

    pub(crate) fn run(serve: &mut Command) -> Result<Self> {
        let address = free_address()?.to_string();
        let child = serve.args(["--listen", &address]).stderr(Stdio::null()).spawn()?;
        let (server, started) = (Self { child, address }, Instant::now());
        while server.exchange("GET /readyz", "").is_err() {
            ensure!(started.elapsed() < Duration::from_secs(60), "the server did not start");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(server)
    }

    fn exchange(&self, route: &str, body: &str) -> Result<String> {
        let (mut stream, mut response) = (TcpStream::connect(&self.address)?, String::new());
        stream.write_all(format!("{route} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        stream.read_to_string(&mut response)?;
        ensure!(response.contains(" 200 OK"), "{response}");
        Ok(response.split_once("\r\n\r\n").context("no body")?.1.into())
    }

    pub(crate) fn send(&self, route: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.exchange(route, body)?)?)
    }

    /// `VmRSS` now, or `VmHWM` at its highest.
    pub(crate) fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
        Ok(kibibytes.context("no such field")? / 1024.0)
    }

    /// Over all its labels.
    pub(crate) fn metric(&self, name: &str) -> Result<f64> {
        let (metrics, name) = (self.exchange("GET /metrics", "")?, format!("tracelake_{name}"));
        let lines = metrics.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
        Ok(lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        const TICKS_A_SECOND: f64 = 100.0;
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        Ok(status.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
            / TICKS_A_SECOND)
    }

    /// Waits until it has used less than a fifth of a core for a second.
    pub(crate) fn wait_until_quiet(&self) -> Result<()> {
        loop {
            let before = self.cpu_seconds()?;
            std::thread::sleep(Duration::from_secs(1));
            if self.cpu_seconds()? - before < 0.2 {
                return Ok(());
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = kill(nix::unistd::Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        let _ = self.child.wait();
    }
}
