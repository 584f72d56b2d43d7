//! Writes data files. They are no part of a table until a commit adds them.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int32Type;
use object_store::ObjectStoreExt;
use tokio::task::{JoinHandle, spawn_blocking};
use tracelake_model::Row;

use super::checksum::Checksums;
use super::encode::Encoder;
use super::memory::MOST_ROWS_KEPT;
use super::{DataFile, Table};
use crate::error::Result;

pub(super) const FULL_FILE_ROWS: usize = 128 * 1024;
const FULL_FILE_MEMORY: usize = 64 << 20;
/// Batches are encoded once they come to this much, while they are still in the processor's cache.
const STEP_MEMORY: usize = 1 << 20;
/// Texts up to this length cannot fill a file, so they are not added up.
const SHORT_TEXT_BYTES: usize = 128;
const ROWS_PER_BATCH: usize = 1024;

/// Cuts batches into files, which are encoded and stored in the background.
pub struct FileWriter {
    table: Table,
    /// The file that the one which is written takes the place of.
    predecessor: Option<DataFile>,
    /// Every batch of the present file, while that is small enough to be kept in memory.
    so_far: Vec<RecordBatch>,
    /// The batches that the encoder has yet to be given.
    waiting: Vec<RecordBatch>,
    waiting_memory: usize,
    /// The rows and the memory of the whole of the present file.
    rows: usize,
    memory: usize,
    encoding: Option<JoinHandle<Result<Encoder>>>,
    storing: Option<JoinHandle<Result<DataFile>>>,
    written: Vec<DataFile>,
}

impl FileWriter {
    pub fn new(table: &Table) -> Self {
        Self {
            table: table.clone(),
            predecessor: None,
            so_far: Vec::new(),
            waiting: Vec::new(),
            waiting_memory: 0,
            rows: 0,
            memory: 0,
            encoding: None,
            storing: None,
            written: Vec::new(),
        }
    }

    /// Writes at most one file, which keeps the other's place in the table.
    pub fn in_place_of(table: &Table, file: &DataFile) -> Self {
        Self { predecessor: Some(file.clone()), ..Self::new(table) }
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let memory = batch.get_array_memory_size();
        self.rows += batch.num_rows();
        self.memory += memory.max(spelled_out_bytes(&batch));
        if self.rows <= MOST_ROWS_KEPT && self.memory <= FULL_FILE_MEMORY / 2 {
            self.so_far.push(batch.clone());
        } else {
            self.so_far.clear();
        }
        self.waiting.push(batch);
        self.waiting_memory += memory;
        if self.predecessor.is_none() && (self.rows >= FULL_FILE_ROWS || self.memory >= FULL_FILE_MEMORY) {
            self.end_file(true).await?;
        } else if self.waiting_memory >= STEP_MEMORY {
            self.encoding = Some(self.encode_waiting(FULL_FILE_ROWS).await?);
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        if self.rows > 0 {
            self.end_file(false).await?;
        }
        self.wait_for_store().await?;
        if let (Some(old), [new]) = (self.predecessor, self.written.as_mut_slice()) {
            new.sequence = old.sequence;
            new.holds_running = old.holds_running;
            new.shards = old.shards;
            new.is_full = old.is_full && 2 * new.rows >= old.rows;
        }
        Ok(self.written)
    }

    async fn encode_waiting(&mut self, expected_rows: usize) -> Result<JoinHandle<Result<Encoder>>> {
        let so_far = match self.encoding.take() {
            Some(encoding) => Some(encoding.await??),
            None => None,
        };
        let table = self.table.clone();
        let batches = std::mem::take(&mut self.waiting);
        self.waiting_memory = 0;
        Ok(spawn_blocking(move || {
            so_far.map_or_else(|| Encoder::new(&table.0.layout, &batches, expected_rows), Ok)?.write(&batches)
        }))
    }

    async fn end_file(&mut self, is_full: bool) -> Result<()> {
        let table = self.table.clone();
        let encoding = self.encode_waiting(self.rows).await?;
        self.wait_for_store().await?;
        let batches = std::mem::take(&mut self.so_far);
        let store = async move {
            let file = DataFile { is_full, ..table.store_file(encoding.await??).await? };
            table.keep_written(&file, batches)?;
            Ok(file)
        };
        (self.storing, self.rows, self.memory) = (Some(tokio::spawn(store)), 0, 0);
        Ok(())
    }

    async fn wait_for_store(&mut self) -> Result<()> {
        if let Some(storing) = self.storing.take() {
            self.written.push(storing.await??);
        }
        Ok(())
    }
}

/// What its dimensions take for a reader that gives each row its own text, as SQL does.
fn spelled_out_bytes(batch: &RecordBatch) -> usize {
    let mut bytes = 0;
    for coded in batch.columns().iter().filter_map(|column| column.as_dictionary_opt::<Int32Type>()) {
        let Some(texts) = coded.values().as_string_opt::<i32>() else { continue };
        let longest = texts.offsets().lengths().max().unwrap_or(0);
        if longest > SHORT_TEXT_BYTES {
            bytes += coded.keys().iter().flatten().map(|code| texts.value(code as usize).len()).sum::<usize>();
        }
    }
    bytes
}

/// A [`FileWriter`] that takes rows.
pub(crate) struct RowWriter<R> {
    files: FileWriter,
    rows: Vec<R>,
}

impl<R: Row> RowWriter<R> {
    pub(crate) fn new(files: FileWriter) -> Self {
        Self { files, rows: Vec::new() }
    }

    pub(crate) async fn extend(&mut self, rows: impl IntoIterator<Item = R>) -> Result<()> {
        self.rows.extend(rows);
        if self.rows.len() >= ROWS_PER_BATCH { self.flush().await } else { Ok(()) }
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.flush().await?;
        self.files.finish().await
    }

    async fn flush(&mut self) -> Result<()> {
        let batch = R::to_batch(&self.rows);
        self.rows.clear();
        self.files.push(batch).await
    }
}

impl Table {
    pub async fn write_file(&self, batches: Vec<RecordBatch>) -> Result<DataFile> {
        let file = self.store_file(self.encoder_of(batches.clone()).await?).await?;
        self.keep_written(&file, batches)?;
        Ok(file)
    }

    /// One that has been given all the batches.
    pub(super) async fn encoder_of(&self, batches: Vec<RecordBatch>) -> Result<Encoder> {
        let table = self.clone();
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        spawn_blocking(move || Encoder::new(&table.0.layout, &batches, rows)?.write(&batches)).await?
    }

    async fn store_file(&self, encoder: Encoder) -> Result<DataFile> {
        let rows = encoder.rows;
        let times = encoder.times;
        let bytes = spawn_blocking(move || encoder.finish(None)).await??;
        Ok(DataFile { rows, times, ..self.store_bytes(bytes).await? })
    }

    pub(super) async fn store_bytes(&self, bytes: Vec<u8>) -> Result<DataFile> {
        let path = super::file::new_name(self.now());
        let size = bytes.len() as u64;
        let checksums = Some(Checksums::of(&bytes));
        self.store().put(&path.as_str().into(), bytes.into()).await?;
        Ok(DataFile { checksums, ..DataFile::unlisted(path, size) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;
    use tracelake_model::Span;

    use super::*;
    use crate::{Lake, system_clock};

    #[tokio::test]
    async fn a_long_text_that_rows_share_counts_for_each_of_them() {
        let url = "memory:///".parse().unwrap();
        let table = Lake::open_or_create_in(Arc::new(InMemory::new()), &url, system_clock()).await.unwrap().spans;
        let span = Span { resource: Some("r".repeat(FULL_FILE_MEMORY / 200 + 1).into()), ..Span::default() };
        let batch = Span::to_batch(&vec![span; 100]);
        let mut writer = FileWriter::new(&table);
        for _ in 0..5 {
            writer.push(batch.clone()).await.unwrap();
        }
        assert_eq!(Vec::from_iter(writer.finish().await.unwrap().iter().map(|file| file.rows)), [200, 200, 100]);
    }
}
