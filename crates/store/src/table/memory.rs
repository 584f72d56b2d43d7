//! The rows of small files that were lately written or read, kept decoded. Files never change, so they cannot go stale.
//!
//! Through it, a server's ingest hands its batches to the refresh and to compaction, which need not read them back.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{DataFile, KeyTest, Piece, Table, conformed};
use crate::error::Result;

/// For each table.
const BUDGET_BYTES: usize = 96 << 20;
pub(super) const MOST_ROWS_KEPT: usize = 64 * 1024;
const ROWS_PER_BATCH: usize = 4096;
/// A smaller batch is mostly overhead.
const FEW_ROWS: usize = 256;

#[derive(Default)]
pub(super) struct Memory {
    pub(super) keeps_written: bool,
    /// The oldest is first, and goes first.
    files: VecDeque<Kept>,
    bytes: usize,
}

struct Kept {
    name: String,
    batches: Arc<[RecordBatch]>,
    bytes: usize,
}

impl Memory {
    pub(super) fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.files.retain(|kept| !is_gone(&kept.name));
        self.bytes = self.files.iter().map(|kept| kept.bytes).sum();
    }

    fn add(&mut self, name: &str, batches: Arc<[RecordBatch]>) {
        self.forget(|known| known == name);
        let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        self.bytes += bytes;
        self.files.push_back(Kept { name: name.into(), batches, bytes });
        while self.bytes > BUDGET_BYTES
            && let Some(oldest) = self.files.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }

    fn find(&self, name: &str, schema: &SchemaRef) -> Option<Arc<[RecordBatch]>> {
        let batches = &self.files.iter().rfind(|kept| kept.name == name)?.batches;
        let columns = batches.first()?.schema_ref();
        schema.fields().iter().all(|field| columns.column_with_name(field.name()).is_some()).then(|| batches.clone())
    }
}

impl Table {
    /// Like [`Self::scan_as`], but from memory if the rows are there. Batches may have any size.
    pub async fn recall(
        &self,
        file: &DataFile,
        schema: SchemaRef,
        test: Option<KeyTest>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let known = self.0.memory.lock().find(file.name(), &schema);
        match known {
            Some(batches) => Ok(stream(&batches, schema, test)),
            None => self.scan_as(file, schema, test, ROWS_PER_BATCH).await,
        }
    }

    pub async fn recall_piece(
        &self,
        piece: &Piece,
        schema: SchemaRef,
        test: Option<KeyTest>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        if piece.is_whole() {
            return self.recall(&piece.file, schema, test).await;
        }
        self.scan_groups_as((&piece.file, piece.starts.clone()), schema, test, ROWS_PER_BATCH).await
    }

    /// For a file that is likely to be wanted again. If it is small, its rows stay in memory.
    pub async fn recall_and_keep(
        &self,
        file: &DataFile,
        schema: SchemaRef,
        test: Option<KeyTest>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        if file.rows > MOST_ROWS_KEPT as u64 / 2 || self.0.memory.lock().find(file.name(), &schema).is_some() {
            return self.recall(file, schema, test).await;
        }
        let batches = self.scan_as(file, schema.clone(), None, ROWS_PER_BATCH).await?;
        let batches: Vec<RecordBatch> = batches.try_collect().await?;
        self.0.memory.lock().add(file.name(), batches.as_slice().into());
        Ok(stream(&batches, schema, test))
    }

    pub(super) fn keep_written(&self, file: &DataFile, batches: Vec<RecordBatch>) -> Result<()> {
        if batches.is_empty() || file.rows > MOST_ROWS_KEPT as u64 || !self.0.memory.lock().keeps_written {
            return Ok(());
        }
        let batches = in_fewer_batches(batches)?;
        self.0.memory.lock().add(file.name(), batches.into());
        Ok(())
    }

    pub(crate) fn keep_what_is_written(&self) {
        self.0.memory.lock().keeps_written = true;
    }
}

/// Joins batches that are mostly small.
pub(crate) fn in_fewer_batches(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    match batches.as_slice() {
        [first, _, ..] if rows < FEW_ROWS * batches.len() => Ok(vec![concat_batches(first.schema_ref(), &batches)?]),
        _ => Ok(batches),
    }
}

fn stream(
    batches: &[RecordBatch],
    schema: SchemaRef,
    test: Option<KeyTest>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let narrow = move |batch: RecordBatch| {
        let columns = conformed(&batch, &schema)?;
        match &test {
            Some(test) => Ok(filter_record_batch(&columns, &test.apply(&batch))?),
            None => Ok(columns),
        }
    };
    futures::stream::iter(Vec::from(batches)).map(narrow).boxed()
}
