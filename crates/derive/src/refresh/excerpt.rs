//! Some of a file's rows, kept decoded. A file never changes, so they cannot go stale.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use futures::StreamExt;
use futures::stream::BoxStream;
use tracelake_store::KeyTest;
use tracelake_store::Result;

use super::cache::{TraceKey, TraceSet, trace_test};

pub(super) struct Excerpt {
    /// It has every row that the file has of these; `None` if it is the whole file.
    pub(super) traces: Option<Arc<TraceSet>>,
    pub(super) batches: Vec<RecordBatch>,
}

impl Excerpt {
    pub(super) fn covers(&self, trace: TraceKey) -> bool {
        self.traces.as_ref().is_none_or(|traces| traces.contains(&trace))
    }

    pub(super) fn bytes(&self) -> usize {
        let rows: usize = self.batches.iter().map(RecordBatch::get_array_memory_size).sum();
        rows + self.traces.as_ref().map_or(0, |traces| traces.capacity() * size_of::<TraceKey>())
    }

    pub(super) fn stream(&self, test: Option<KeyTest>) -> BoxStream<'static, Result<RecordBatch>> {
        let filter = move |batch| match &test {
            Some(test) => Ok(filter_record_batch(&batch, &test.apply(&batch))?),
            None => Ok(batch),
        };
        futures::stream::iter(self.batches.clone()).map(filter).boxed()
    }
}

pub(super) fn is_among(traces: &Arc<TraceSet>) -> KeyTest {
    let traces = traces.clone();
    trace_test(move |key| traces.contains(&key))
}
