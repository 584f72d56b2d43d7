//! Writes data files. They are no part of a table until a commit adds them.

use std::collections::VecDeque;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::compute::{max, min};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use object_store::ObjectStoreExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tokio::task::JoinHandle;
use tracelake_model::{Row, Time};

use super::{DataFile, Table};
use crate::error::Result;

pub(crate) const FULL_FILE_ROWS: usize = 128 * 1024;
const FULL_FILE_MEMORY: usize = 64 << 20;
const FILES_IN_FLIGHT: usize = 2;
const ROWS_PER_BATCH: usize = 1024;
/// A column of text gets no dictionary if more than this share of its first values are distinct.
const MOSTLY_DISTINCT: f64 = 0.5;

/// What a table's files are encoded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Many rows, most of them seldom read.
    ForWriting,
    /// Few rows, which every query reads.
    ForReading,
}

/// Cuts batches into files, which are encoded and stored in the background.
pub(crate) struct FileWriter {
    pub(super) may_cut: bool,
    table: Table,
    batches: Vec<RecordBatch>,
    rows: usize,
    memory: usize,
    in_flight: VecDeque<JoinHandle<Result<DataFile>>>,
    written: Vec<DataFile>,
}

impl FileWriter {
    pub(crate) fn new(table: &Table) -> Self {
        Self {
            may_cut: true,
            table: table.clone(),
            batches: Vec::new(),
            rows: 0,
            memory: 0,
            in_flight: VecDeque::new(),
            written: Vec::new(),
        }
    }

    pub(crate) async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        self.memory += batch.get_array_memory_size();
        self.batches.push(batch);
        if self.may_cut && (self.rows >= FULL_FILE_ROWS || self.memory >= FULL_FILE_MEMORY) {
            self.start_file(true).await?;
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.start_file(false).await?;
        self.wait_until_in_flight(0).await?;
        Ok(self.written)
    }

    async fn start_file(&mut self, is_full: bool) -> Result<()> {
        self.wait_until_in_flight(FILES_IN_FLIGHT - 1).await?;
        let (table, batches) = (self.table.clone(), std::mem::take(&mut self.batches));
        self.memory = 0;
        if std::mem::take(&mut self.rows) > 0 {
            self.in_flight
                .push_back(tokio::spawn(async move { Ok(DataFile { is_full, ..table.write_file(batches).await? }) }));
        }
        Ok(())
    }

    async fn wait_until_in_flight(&mut self, most: usize) -> Result<()> {
        while self.in_flight.len() > most
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.written.push(oldest.await??);
        }
        Ok(())
    }
}

/// A [`FileWriter`] that takes rows.
pub(crate) struct RowWriter<R> {
    pub(crate) files: FileWriter,
    rows: Vec<R>,
}

impl<R: Row> RowWriter<R> {
    pub(crate) fn new(table: &Table) -> Self {
        Self { files: FileWriter::new(table), rows: Vec::new() }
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
    pub(crate) async fn write_file(&self, batches: Vec<RecordBatch>) -> Result<DataFile> {
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let times = time_range(&batches, self.0.time_column);
        let table = self.clone();
        let bytes = tokio::task::spawn_blocking(move || table.encode(&batches)).await??;
        let (path, size) = (super::file::new_name(self.now()), bytes.len() as u64);
        self.0.store.put(&path.as_str().into(), bytes.into()).await?;
        Ok(DataFile { rows, times, ..DataFile::unlisted(path, size) })
    }

    pub(crate) fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<u8>> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let (schema, is_for_writing) = (self.schema(), self.0.layout == Layout::ForWriting);
        for (index, field) in schema.fields().iter().enumerate() {
            let column = || field.name().as_str().into();
            let is_time = matches!(field.data_type(), DataType::Timestamp(..));
            let has_dictionary = match field.data_type() {
                DataType::Utf8 => batches.first().is_none_or(|batch| repeats(batch.column(index).as_string())),
                DataType::Int64 => !is_for_writing,
                _ => false,
            };
            properties = properties.set_column_dictionary_enabled(column(), has_dictionary);
            if is_for_writing && (is_time || *field.data_type() == DataType::Int64) {
                properties = properties.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
            // Files are in order of time, so the range of a text seldom rules one out.
            if is_for_writing && matches!(field.data_type(), DataType::Utf8 | DataType::Binary) {
                properties = properties.set_column_statistics_enabled(column(), EnabledStatistics::None);
            }
        }
        // Ids are random, so only a filter can tell which files to open for one trace.
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        if is_for_writing && schema.column_with_name("trace_id").is_some() {
            properties = properties
                .set_column_bloom_filter_fpp("trace_id".into(), 0.01)
                .set_column_bloom_filter_max_ndv("trace_id".into(), rows.max(1) as u64);
        }
        let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.into_inner()?)
    }
}

fn repeats(texts: &StringArray) -> bool {
    let sample: Vec<&str> = texts.iter().take(ROWS_PER_BATCH).flatten().collect();
    sample.iter().collect::<foldhash::HashSet<_>>().len() as f64 <= MOSTLY_DISTINCT * sample.len() as f64
}

fn time_range(batches: &[RecordBatch], column: &str) -> Option<(Time, Time)> {
    let range = |batch: &RecordBatch| {
        let times = batch.column_by_name(column)?.as_primitive_opt::<TimestampMicrosecondType>()?;
        (times.null_count() == 0).then_some((Time(min(times)?), Time(max(times)?)))
    };
    let ranges: Option<Vec<_>> = batches.iter().filter(|batch| batch.num_rows() > 0).map(range).collect();
    ranges?.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
