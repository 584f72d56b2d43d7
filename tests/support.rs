//! Runs the binary on a lake in a temporary folder.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

pub(crate) const TASK_TRUTH: &str = "SELECT * FROM tasks ORDER BY trace_id";

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn from_environment(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}; .ci/run shows how"))
}

/// One of the scripts in `tests/clients`.
pub(crate) fn python(script: &str, args: &[&str]) -> Command {
    let mut command = Command::new(from_environment("TRACELAKE_TEST_PYTHON"));
    command.arg(repository().join("tests/clients").join(script)).args(args);
    command
}

/// Gives what it printed.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Compares a file with what the code would write there, or with `UPDATE_GENERATED` set, writes it.
#[track_caller]
pub(crate) fn assert_generated(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(repository().join(path), expected).unwrap();
    }
    let is_current = std::fs::read_to_string(repository().join(path)).unwrap() == expected;
    assert!(is_current, "{path} is out of date; run this test with UPDATE_GENERATED=1");
}

pub(crate) struct Sandbox {
    folder: tempfile::TempDir,
    /// For every command.
    pub(crate) environment: Vec<(&'static str, String)>,
}

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.out, self.err);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "{text:?} is not in: {}", self.err);
        self
    }
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("trace lake é ").tempdir().unwrap();
        let sandbox = Self { folder, environment: Vec::new() };
        sandbox.configure("");
        sandbox
    }

    /// A lake loaded with flat records.
    #[track_caller]
    pub(crate) fn with(records: &[Value]) -> Self {
        let sandbox = Self::new();
        sandbox.load(records);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn configure(&self, toml: &str) {
        self.write("tracelake.toml", toml);
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracelake"));
        command
            .args(args)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env_remove("TRACELAKE_LOG")
            .env_remove("TRACELAKE_SCHEDULER")
            .env_remove("TRACELAKE_TOKEN")
            .env_remove("TRACELAKE_READ_TOKEN")
            .env_remove("TRACELAKE_WRITE_TOKEN");
        command.env("TRACELAKE_LAKE", "lake").env("TRACELAKE_CONFIG", "tracelake.toml").envs(self.environment.clone());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        self.pipe(args, b"")
    }

    /// For arguments without spaces.
    pub(crate) fn sh(&self, line: &str) -> Run {
        self.run(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub(crate) fn pipe(&self, args: &[&str], input: &[u8]) -> Run {
        let mut child =
            self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn load(&self, records: &[Value]) {
        self.pipe(&["ingest", "-"], lines(records).as_bytes()).exits(0);
    }

    #[track_caller]
    pub(crate) fn rows(&self, line: &str) -> Vec<Value> {
        serde_json::from_str(&self.sh(&format!("{line} --format json")).exits(0).out).unwrap()
    }

    #[track_caller]
    pub(crate) fn sql(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.run(&["sql", query, "--format", "json"]).exits(0).out).unwrap()
    }

    /// The rows without their column names.
    #[track_caller]
    pub(crate) fn table(&self, query: &str) -> Value {
        self.sql(query).iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
    }

    /// Every file under a folder, with its content.
    pub(crate) fn files(&self, folder: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let entries = walkdir::WalkDir::new(self.path(folder)).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        files.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
    }

    /// Zero until the lake exists.
    pub(crate) fn count(&self, from: &str) -> u64 {
        let run = self.run(&["sql", &format!("SELECT count(*) AS n FROM {from}"), "--format", "jsonl"]);
        serde_json::from_str::<Value>(&run.out).map_or(0, |row| row["n"].as_u64().unwrap())
    }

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

    /// The truth that `generate --truth truth.jsonl` wrote.
    #[track_caller]
    pub(crate) fn assert_tasks_are_the_truth(&self) {
        let truth = std::fs::read_to_string(self.path("truth.jsonl")).unwrap();
        assert_truth(
            &self.sql(TASK_TRUTH),
            truth.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
            "",
        );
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

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Answer {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }
}

/// `None` if nothing listens.
fn send(address: &str, route: &str, headers: &[&str], body: &[u8]) -> Option<Answer> {
    let mut stream = std::net::TcpStream::connect(address).ok()?;
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then(|| format!("Host: {address}"));
    let headers: String =
        headers.iter().copied().chain(host.as_deref()).map(|header| format!("{header}\r\n")).collect();
    let head = format!("{route} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.split_off(response.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(response).unwrap();
    Some(Answer { status: head[9..12].parse().unwrap(), head, body })
}

pub(crate) fn http(address: &str, method: &str, path: &str, body: &str) -> (u16, String) {
    let answer = send(address, &format!("{method} {path}"), &["Content-Type: application/json"], body.as_bytes());
    answer.map_or((0, String::new()), |answer| (answer.status, answer.text()))
}

/// The deadline only ends a hang; nothing is asserted about speed.
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(120) {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    false
}

pub(crate) fn now_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub(crate) fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// `base` with the members of `extra`.
pub(crate) fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// A trace: its root, then its other spans in the order that they start, each under the root unless it says otherwise.
pub(crate) fn trace(id: &str, root: Value, spans: &[Value]) -> Vec<Value> {
    let at = |second: usize| format!("2026-11-02T09:00:{second:02}Z");
    let root = merged(
        json!({ "trace_id": id, "span_id": "root", "kind": "agent", "agent": "main", "start_time": at(0), "end_time": at(59) }),
        root,
    );
    let span = |(index, span): (usize, &Value)| {
        let place = json!({ "trace_id": id, "span_id": format!("s{index}"), "parent_span_id": "root", "start_time": at(2 * index + 1), "end_time": at(2 * index + 2) });
        merged(place, span.clone())
    };
    [root].into_iter().chain(spans.iter().enumerate().map(span)).collect()
}

/// Compares numbers to nine digits, and all else exactly.
pub(crate) fn is_close(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Number(found), Value::Number(expected)) => {
            let (found, expected) = (found.as_f64().unwrap(), expected.as_f64().unwrap());
            (found - expected).abs() <= 1e-9 * expected.abs().max(1e-3)
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, expected)| is_close(found, expected))
        }
        // Only the members that are expected.
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| found.get(key).is_some_and(|found| is_close(found, expected)))
        }
        _ => found == expected,
    }
}

#[track_caller]
pub(crate) fn assert_close(found: impl Into<Value>, expected: Value) {
    let found = found.into();
    assert!(is_close(&found, &expected), "\n   found: {found}\nexpected: {expected}");
}

/// The generator's truth says zero where no call reported a count.
#[track_caller]
pub(crate) fn assert_truth(tasks: &[Value], mut truth: Vec<Value>, context: &str) {
    truth.sort_by_key(|task| task["trace_id"].to_string());
    assert_eq!(tasks.len(), truth.len(), "{context}");
    for (task, truth) in tasks.iter().zip(&truth) {
        let mut task = task.clone();
        for count in ["cache_write_tokens", "reasoning_tokens"] {
            task[count] = json!(task[count].as_i64().unwrap_or(0));
        }
        assert!(is_close(&task, truth), "{context}\n found: {task}\n truth: {truth}");
    }
}

/// An OTLP JSON span on 2026-11-02, from 09:00 plus `millis`. Ids are numbers; parent 0 is none.
pub(crate) fn otlp_span(trace: u32, id: u32, parent: u32, millis: std::ops::Range<u64>, attributes: Value) -> Value {
    let nanos = |millis: u64| (1_793_610_000_000_000_000 + millis * 1_000_000).to_string();
    json!({
        "traceId": format!("{trace:032x}"),
        "spanId": format!("{id:016x}"),
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "name": format!("span {id}"),
        "startTimeUnixNano": nanos(millis.start),
        "endTimeUnixNano": nanos(millis.end),
        "attributes": otlp_attributes(&attributes),
    })
}

pub(crate) fn otlp_attributes(attributes: &Value) -> Value {
    let tagged = |value: &Value| match value {
        Value::Number(number) if number.is_f64() => json!({ "doubleValue": number }),
        Value::Number(number) => json!({ "intValue": number.to_string() }),
        Value::Bool(flag) => json!({ "boolValue": flag }),
        text => json!({ "stringValue": text }),
    };
    attributes.as_object().unwrap().iter().map(|(key, value)| json!({ "key": key, "value": tagged(value) })).collect()
}

pub(crate) fn otlp_request(scope: &str, spans: &[Value]) -> Value {
    let resource =
        json!({ "attributes": otlp_attributes(&json!({ "service.name": "shop", "service.version": "v1" })) });
    json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "scope": { "name": scope }, "spans": spans }] }] })
}
