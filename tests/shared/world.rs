//! A store in memory and a clock that a test moves, on which several processes can be started.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use object_store::ObjectStore;
use object_store::memory::InMemory;
use serde_json::json;
use tracelake_model::{Row, Time};
use tracelake_store::{Lake, LakeError, Table, system_clock};

use crate::messages::{HOUR, START};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
pub(crate) const TRACES: usize = 12;

/// Traces a day apart, whose roots and scores come after all their calls, and some records that are no traces.
pub(crate) fn messages() -> Vec<Vec<u8>> {
    let time = |trace: usize| START.minus(DAY * trace as u32).to_string();
    let call = |trace| json!({ "trace_id": trace, "span_id": "b", "parent_span_id": "a", "model": "m", "output_tokens": 1000, "start_time": time(trace) });
    let root = |trace| json!({ "trace_id": trace, "span_id": "a", "kind": "agent", "user_id": trace % 3, "start_time": time(trace) });
    let score = |trace| json!({ "kind": "score", "trace_id": trace, "name": "success", "value": trace % 2 });
    let rest = (0..TRACES).flat_map(|trace| [root(trace), score(trace), json!({ "unrelated": true })]);
    (0..TRACES).map(call).chain(rest).map(|record| record.to_string().into_bytes()).collect()
}

/// What the processes on one store share.
pub(crate) struct World {
    pub(crate) store: Arc<InMemory>,
    /// It runs ahead of the store's, so that everything is old enough to be deleted.
    clock: Arc<AtomicI64>,
}

impl World {
    pub(crate) fn new() -> Self {
        Self { store: Arc::default(), clock: Arc::new(system_clock()().plus(2 * HOUR).0.into()) }
    }

    pub(crate) fn fork(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), clock: Arc::new(self.clock.load(Ordering::SeqCst).into()) }
    }

    pub(crate) fn wait(&self, time: Duration) {
        self.clock.fetch_add(time.as_micros() as i64, Ordering::SeqCst);
    }

    pub(crate) async fn try_start(&self, store: Arc<dyn ObjectStore>) -> Result<Lake, LakeError> {
        let clock = self.clock.clone();
        let now = move || Time(clock.fetch_add(1, Ordering::SeqCst));
        Lake::open_or_create_in(store, &"memory:///lake".parse().unwrap(), Arc::new(now)).await
    }

    pub(crate) async fn start(&self) -> Lake {
        self.try_start(self.store.clone()).await.unwrap()
    }
}

/// The rows in the table's files, as sorted JSON.
pub(crate) async fn rows<R: Row + serde::Serialize>(table: &Table) -> Vec<String> {
    let mut rows = Vec::new();
    for file in table.snapshot().await.unwrap().files() {
        rows.extend(table.read_rows::<R>(file).await.unwrap().iter().map(|row| json!(row).to_string()));
    }
    rows.sort();
    rows
}
