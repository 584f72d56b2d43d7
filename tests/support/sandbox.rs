//! Runs the binary on a lake in a temporary folder.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::{TASK_TRUTH, assert_truth, lines};

pub(crate) struct Sandbox {
    folder: tempfile::TempDir,
    /// For every command.
    pub(crate) environment: Vec<(&'static str, String)>,
}

pub(crate) struct Run {
    /// Below zero, it is the signal that ended the process.
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap();
        Self { code, out: text(output.stdout), err: text(output.stderr) }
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

/// `TRACELAKE_TEST_PROGRAM` names another build to test, such as an optimised one.
pub(crate) fn program() -> String {
    std::env::var("TRACELAKE_TEST_PROGRAM").unwrap_or_else(|_| env!("CARGO_BIN_EXE_tracelake").into())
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
        let mut command = Command::new(program());
        command
            .args(args)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env_remove("TRACELAKE_LOG")
            .env_remove("TRACELAKE_SCHEDULER")
            .env_remove("TRACELAKE_CLUSTER_TOKEN")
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
        serde_json::from_value(self.json(line)).unwrap()
    }

    /// For a command that prints one object.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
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

    /// The files of the lake that hold the text, as they are or once decoded.
    pub(crate) fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let has_it = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        let is_in_a_column = |bytes: &[u8]| {
            let rows =
                ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes.to_vec())).unwrap().build().unwrap();
            let columns = rows.flat_map(|batch| batch.unwrap().columns().to_vec());
            { columns }.any(|column| column.to_data().buffers().iter().any(|buffer| has_it(buffer)))
        };
        let holds = |(_, bytes): &(_, Vec<u8>)| has_it(bytes) || (bytes.starts_with(b"PAR1") && is_in_a_column(bytes));
        self.files("lake").into_iter().filter(holds).map(|(path, _)| path).collect()
    }

    /// Zero until the lake exists.
    pub(crate) fn count(&self, from: &str) -> u64 {
        let run = self.run(&["sql", &format!("SELECT count(*) AS n FROM {from}"), "--format", "jsonl"]);
        serde_json::from_str::<Value>(&run.out).map_or(0, |row| row["n"].as_u64().unwrap())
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
