//! The rows that a query would see, read without a query engine.

use serde::Serialize;
use serde_json::{Value, json};
use tracelake_model::{Call, Row, Task};
use tracelake_store::{Lake, Shards, Table};

pub(crate) async fn tasks(lake: &Lake) -> Vec<Value> {
    rows::<Task>(&lake.tasks).await
}

pub(crate) async fn calls(lake: &Lake) -> Vec<Value> {
    rows::<Call>(&lake.calls).await
}

/// Pending rows stand in for the stored rows of their traces. The order is by trace, and then by span.
async fn rows<R: Row + Serialize>(table: &Table) -> Vec<Value> {
    let snapshot = table.snapshot().await.unwrap();
    let pending = table.pending_rows(&snapshot, Shards::ALL).await.unwrap();
    let mut rows: Vec<Value> =
        pending.iter().flat_map(|batch| R::from_batch(batch).unwrap()).map(|row| json!(row)).collect();
    let revised: Vec<Value> = rows.iter().map(|row| row["trace_id"].clone()).collect();
    let reach = table.pending_reach(&snapshot).await.unwrap();
    for file in snapshot.files() {
        let stored = table.read_rows::<R>(file).await.unwrap();
        let is_replaced = |row: &Value| reach.includes(file) && revised.contains(&row["trace_id"]);
        rows.extend(stored.iter().map(|row| json!(row)).filter(|row| !is_replaced(row)));
    }
    rows.sort_by_cached_key(|row| (row["trace_id"].to_string(), row["span_id"].to_string()));
    rows
}
