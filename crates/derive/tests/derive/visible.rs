//! The rows that a query would see, read without a query engine.

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_model::{Call, Row, Task};
use tracelake_store::pending::read_pending;
use tracelake_store::{Lake, Table};

pub(crate) async fn tasks(lake: &Lake) -> Vec<Value> {
    rows::<Task>(lake, &lake.tasks).await
}

pub(crate) async fn calls(lake: &Lake) -> Vec<Value> {
    rows::<Call>(lake, &lake.calls).await
}

/// Pending rows stand in for the stored rows of their traces. The order is by trace, and then by span.
async fn rows<R: Row + Serialize>(lake: &Lake, table: &Table) -> Vec<Value> {
    let snapshot = table.snapshot().await.unwrap();
    let mut rows: Vec<Value> = read_pending::<R>(lake, &snapshot).await.unwrap().iter().map(|row| json!(row)).collect();
    let revised: Vec<Value> = rows.iter().map(|row| row["trace_id"].clone()).collect();
    for file in snapshot.files() {
        let stored = table.read_rows::<R>(file).await.unwrap();
        rows.extend(stored.iter().map(|row| json!(row)).filter(|row| !revised.contains(&row["trace_id"])));
    }
    rows.sort_by_cached_key(|row| (row["trace_id"].to_string(), row["span_id"].to_string()));
    rows
}
