//! Compares results with what is expected.

use serde_json::{Value, json};

use super::repository;

pub(crate) const TASK_TRUTH: &str = "SELECT * FROM tasks ORDER BY trace_id";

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

/// Compares a file with what the code would write there, or with `UPDATE_GENERATED` set, writes it.
#[track_caller]
pub(crate) fn assert_generated(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(repository().join(path), expected).unwrap();
    }
    let is_current = std::fs::read_to_string(repository().join(path)).unwrap() == expected;
    assert!(is_current, "{path} is out of date; run this test with UPDATE_GENERATED=1");
}
