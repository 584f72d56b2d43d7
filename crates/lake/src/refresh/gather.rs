//! Collects every stored span of some traces, holding as few as possible at a time.
//!
//! The indexes say how many rows each trace has, so a trace is handed over the moment its last row is read. If the
//! traces are so scattered that too many would be incomplete at once, they are taken in several passes.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tracelake_model::{Row, Span};

use super::cache::{FileCache, TraceKey, TraceSet, key_of, trace_test};
use crate::error::Result;
use crate::{DataFile, Table};

/// The files that hold some traces' spans.
pub(super) struct Plan {
    files: Vec<Arc<DataFile>>,
    traces: HashMap<TraceKey, Extent>,
    pub(super) passes: u64,
}

struct Extent {
    rows: u32,
    first_file: u32,
    last_file: u32,
}

impl Plan {
    pub(super) async fn new(
        cache: &mut FileCache,
        table: &Table,
        candidates: impl Iterator<Item = &Arc<DataFile>>,
        wanted: &TraceSet,
        most_spans_held: usize,
    ) -> Result<Self> {
        let (mut files, mut traces) = (Vec::new(), HashMap::<TraceKey, Extent>::default());
        for file in candidates.filter(|_| !wanted.is_empty()) {
            let (found, position) = (cache.index(table, file).await?.find(wanted), files.len() as u32);
            files.extend((!found.is_empty()).then(|| file.clone()));
            for (key, rows) in found {
                let extent = traces.entry(key).or_insert(Extent { rows: 0, first_file: position, last_file: position });
                (extent.rows, extent.last_file) = (extent.rows + rows, position);
            }
        }
        let mut change_in_held = vec![0_i64; files.len() + 1];
        for extent in traces.values() {
            change_in_held[extent.first_file as usize] += i64::from(extent.rows);
            change_in_held[extent.last_file as usize + 1] -= i64::from(extent.rows);
        }
        let held = change_in_held.iter().scan(0, |held, change| Some(std::mem::replace(held, *held + change)));
        let passes = held.max().unwrap_or(0).unsigned_abs().div_ceil(most_spans_held as u64).max(1);
        Ok(Self { files, traces, passes })
    }

    pub(super) fn pass(&self, pass: u64) -> Pass<'_> {
        let keys = self.traces.keys().copied().filter(|key| key % self.passes == pass).collect();
        Pass { plan: self, keys: Arc::new(keys), next_file: 0, batches: None, incomplete: HashMap::default() }
    }
}

pub(super) struct Pass<'a> {
    plan: &'a Plan,
    pub(super) keys: Arc<TraceSet>,
    next_file: usize,
    batches: Option<BoxStream<'static, Result<arrow::array::RecordBatch>>>,
    incomplete: HashMap<TraceKey, Vec<Span>>,
}

impl Pass<'_> {
    /// Some more whole traces, perhaps none; `None` once all have been handed over.
    pub(super) async fn next(&mut self, cache: &mut FileCache, table: &Table) -> Result<Option<Vec<Vec<Span>>>> {
        let batch = match &mut self.batches {
            Some(batches) => batches.try_next().await?,
            None => None,
        };
        let Some(batch) = batch else {
            let Some(file) = self.plan.files.get(self.next_file) else { return Ok(None) };
            let keys = self.keys.clone();
            self.batches = Some(cache.scan(table, file, trace_test(move |key| keys.contains(&key))).await?);
            self.next_file += 1;
            return Ok(Some(Vec::new()));
        };
        let mut whole = Vec::new();
        for span in Span::from_batch(&batch)? {
            let key = key_of(&span.trace_id);
            let rows = self.plan.traces.get(&key).map_or(1, |extent| extent.rows as usize);
            let mut entry = match self.incomplete.entry(key) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(Vec::with_capacity(rows)),
            };
            entry.get_mut().push(span);
            if entry.get().len() == rows {
                let mut spans = entry.remove();
                while let Some(other) =
                    spans.iter().find(|span| span.trace_id != spans[0].trace_id).map(|span| span.trace_id.clone())
                {
                    whole.push(spans.extract_if(.., |span| span.trace_id == other).collect());
                }
                whole.push(spans);
            }
        }
        Ok(Some(whole))
    }
}
