//! Compares results with what is expected.

use serde_json::Value;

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

/// `tasks` are in the order of their trace ids. What is unknown in the truth must be NULL in its task.
#[track_caller]
pub(crate) fn assert_truth(tasks: &[Value], mut truth: Vec<Value>, context: &str) {
    truth.sort_by_key(|task| task["trace_id"].to_string());
    assert_eq!(tasks.len(), truth.len(), "{context}");
    for (task, truth) in tasks.iter().zip(&truth) {
        assert!(is_close(task, truth), "{context}\n found: {task}\n truth: {truth}");
    }
}
