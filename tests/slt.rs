//! Runs the `sqllogictest` files in `tests/slt`, each on a lake of its own. `docs/development.md` shows how to write one.

use serde_json::Value;
use sqllogictest::{DBOutput, DefaultColumnType, Runner};

use crate::support::{Sandbox, repository};

type Output = DBOutput<DefaultColumnType>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

struct Database(Sandbox);

impl sqllogictest::DB for Database {
    type Error = Refusal;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, text: &str) -> Result<Output, Refusal> {
        let (first_line, rest) = text.split_once('\n').unwrap_or((text, ""));
        let mut arguments: Vec<&str> = match first_line.split_whitespace().collect::<Vec<_>>().as_slice() {
            ["configure"] => {
                self.0.configure(rest);
                return Ok(DBOutput::StatementComplete(0));
            }
            ["tracelake", arguments @ ..] => arguments.to_vec(),
            _ => vec!["sql", text],
        };
        arguments.extend(["--format", "jsonl"]);
        let run = self.0.pipe(&arguments, rest.as_bytes());
        if run.code != 0 {
            return Err(Refusal(run.err));
        }
        Ok(as_table(&run.out))
    }
}

/// The first row names the columns, so that a case can be read without its job.
fn as_table(json_lines: &str) -> Output {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for line in json_lines.lines() {
        let row: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        if rows.is_empty() {
            rows.push(row.keys().cloned().collect());
        }
        rows.push(row.values().map(as_cell).collect());
    }
    DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows }
}

/// Fractions are rounded to six places, and lose their trailing zeros.
fn as_cell(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::String(text) if text.is_empty() => "(empty)".into(),
        Value::String(text) => text.clone(),
        // Adding zero turns a negative zero into a plain one.
        Value::Number(number) if number.is_f64() => ((number.as_f64().unwrap() * 1e6).round() / 1e6 + 0.0).to_string(),
        other => other.to_string(),
    }
}

/// `TRACELAKE_TEST_SLT` narrows it to the files whose names hold that text.
#[test]
fn every_file_gives_its_rows() {
    let wanted = std::env::var("TRACELAKE_TEST_SLT").unwrap_or_default();
    let mut files = 0;
    let mut failures = Vec::new();
    for entry in walkdir::WalkDir::new(repository().join("tests/slt")).sort_by_file_name() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy();
        if !name.ends_with(".slt") || !name.contains(&wanted) {
            continue;
        }
        files += 1;
        let mut runner = Runner::new(|| async { Ok(Database(Sandbox::new())) });
        if let Err(error) = runner.run_file(entry.path()) {
            failures.push(error.display(false).to_string());
        }
    }
    assert!(files > 0, "no file's name holds {wanted:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_job_has_a_file_that_runs_it() {
    let jobs = Sandbox::new().rows("job");
    assert!(!jobs.is_empty());
    for job in jobs {
        let name = job["name"].as_str().unwrap();
        let path = format!("tests/slt/jobs/{name}.slt");
        let cases = std::fs::read_to_string(repository().join(&path)).unwrap_or_default();
        assert!(cases.contains(&format!("tracelake job {name}")), "add a case for the job {name} to {path}");
    }
}
