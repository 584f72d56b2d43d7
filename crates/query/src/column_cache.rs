//! Decoded columns, kept for the next query. Decoding Parquet is otherwise most of what a query over `tasks` costs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use futures::TryStreamExt;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tracelake_store::{DataFile, Result, Snapshot, Table};

/// DataFusion's own size of a batch.
const ROWS_PER_BATCH: usize = 8192;
/// A guess at a value of text, with its offset.
const TEXT_BYTES: usize = 24;

/// One column of one file, batch by batch.
type Column = Arc<[ArrayRef]>;

/// The names of a file and of one of its columns.
type Key = (String, String);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Column> for ByBytes {
    fn weight(&self, _: &Key, column: &Column) -> u64 {
        column.iter().map(|array| array.get_array_memory_size() as u64).sum()
    }
}

/// It serves the files of one table. They never change, so nothing in it can go stale.
pub(crate) struct ColumnCache {
    table: Table,
    budget: usize,
    columns: Mutex<Cache<Key, Column, ByBytes>>,
}

impl ColumnCache {
    pub(crate) fn new(table: &Table, budget_bytes: usize) -> Self {
        Self {
            table: table.clone(),
            budget: budget_bytes,
            columns: Mutex::new(Cache::with_weighter(budget_bytes as u64, ByBytes)),
        }
    }

    /// Whether that many rows of these columns are likely to fit. JSON, which may be of any size, never does.
    pub(crate) fn has_room_for(&self, schema: &Schema, rows: u64) -> bool {
        let row_bytes: usize =
            schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(TEXT_BYTES)).sum();
        let is_json = |name: &str| ["attributes", "spend_by_agent"].contains(&name);
        !schema.fields().iter().any(|field| is_json(field.name()))
            && rows.saturating_mul(row_bytes.max(1) as u64) <= self.budget as u64
    }

    /// Forgets the files that the table no longer has.
    pub(crate) fn keep_only(&self, snapshot: &Snapshot) {
        let live = snapshot.paths();
        self.columns.lock().retain(|(file, _), _| live.contains(file.as_str()));
    }

    /// Every row of the file, with the columns of `schema`.
    pub(crate) async fn read(&self, file: &DataFile, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let key = |index: usize| (file.name().to_owned(), schema.field(index).name().clone());
        let mut columns: Vec<_> =
            (0..schema.fields().len()).map(|index| self.columns.lock().get(&key(index)).cloned()).collect();
        let missing: Vec<usize> = (0..columns.len()).filter(|index| columns[*index].is_none()).collect();
        if columns.is_empty() {
            let counted = RecordBatchOptions::new().with_row_count(Some(file.rows as usize));
            return Ok(vec![RecordBatch::try_new_with_options(schema.clone(), Vec::new(), &counted)?]);
        }
        if !missing.is_empty() {
            let batches = self.table.scan_as(file, schema.project(&missing)?.into(), None, ROWS_PER_BATCH).await?;
            let batches: Vec<RecordBatch> = batches.try_collect().await?;
            for (position, index) in missing.into_iter().enumerate() {
                let column: Column = batches.iter().map(|batch| batch.column(position).clone()).collect();
                self.columns.lock().insert(key(index), column.clone());
                columns[index] = Some(column);
            }
        }
        let columns: Vec<Column> = columns.into_iter().flatten().collect();
        let batch = |number: usize| {
            Ok(RecordBatch::try_new(schema.clone(), columns.iter().map(|column| column[number].clone()).collect())?)
        };
        (0..columns[0].len()).map(batch).collect()
    }
}
