//! Processes that run beside a test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::client::{Answer, http, send};
use super::{Sandbox, eventually};

impl Sandbox {
    /// Starts `serve` on a free port, with more arguments.
    pub(crate) fn serve(&self, line: &str) -> Server {
        self.serve_with(&[], line)
    }

    pub(crate) fn serve_with(&self, environment: &[(&str, &str)], line: &str) -> Server {
        self.start(environment, &format!("serve --listen 127.0.0.1:0 {line}"), "listening on http://")
    }

    /// Starts a command that runs for good, and waits until it logs an address after `announcement`.
    pub(crate) fn start(&self, environment: &[(&str, &str)], line: &str, announcement: &str) -> Server {
        let mut child = self
            .command(&line.split_whitespace().collect::<Vec<_>>())
            .envs(environment.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (log, stderr) = (Arc::new(Mutex::new(String::new())), child.stderr.take().unwrap());
        let writer = log.clone();
        std::thread::spawn(move || {
            BufReader::new(stderr)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *writer.lock().unwrap() += &format!("{line}\n"));
        });
        let mut server = Server { child, log, address: String::new() };
        server.wait_for_log(announcement);
        server.address = server.log().split(announcement).nth(1).unwrap().lines().next().unwrap().into();
        server
    }
}

/// Killed when dropped.
pub(crate) struct Server {
    child: Child,
    log: Arc<Mutex<String>>,
    pub(crate) address: String,
}

impl Server {
    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        self.wait_until(text, || self.log().contains(text));
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, condition: impl FnMut() -> bool) {
        assert!(eventually(condition), "gave up waiting for {what}; the log is:\n{}", self.log());
    }

    pub(crate) fn terminate(mut self) -> Option<i32> {
        self.signal(Signal::SIGTERM);
        self.child.wait().unwrap().code()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        signal_to(&self.child, signal);
    }

    /// Waits until its log has this text once more than it has now.
    #[track_caller]
    pub(crate) fn wait_for_next(&self, text: &str) {
        let before = self.log().matches(text).count();
        self.wait_until(text, || self.log().matches(text).count() > before);
    }

    /// The value of one of its metrics that has no labels.
    pub(crate) fn metric(&self, name: &str) -> Option<f64> {
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(&format!("tracelake_{name} "))?.parse().ok())
    }

    /// The status that Flagger would get from a hook.
    pub(crate) fn flagger(&self, hook: &str, metadata: &Value) -> u16 {
        let payload = json!({ "name": "agent", "namespace": "default", "phase": "Progressing", "checksum": "1", "metadata": metadata });
        http(&self.address, "POST", &format!("/api/v1/flagger/{hook}"), &payload.to_string()).0
    }

    /// `route` is a method and a path.
    pub(crate) fn send(&self, route: &str, headers: &[&str], body: &[u8]) -> Answer {
        send(&self.address, route, headers, body).unwrap()
    }

    /// The processes that it has started and that still run.
    pub(crate) fn children(&self) -> usize {
        let parent = format!("PPid:\t{}\n", self.child.id());
        let statuses = std::fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("status")).ok());
        statuses.filter(|status| status.contains(&parent) && !status.contains("zombie")).count()
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        http(&self.address, "GET", path, "")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn signal_to(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// The first of three ports in a row that are free now, below those that the system hands out.
pub(crate) fn free_ports() -> u16 {
    let is_free = |port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| rand::random_range(20_000..30_000)).find(|port| (*port..port + 3).all(is_free)).unwrap()
}

/// A process that a test needs, killed when dropped.
pub(crate) struct Helper(pub(crate) Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
