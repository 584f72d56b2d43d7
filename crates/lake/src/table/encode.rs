//! Encodes one Parquet file.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{max, min};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tracelake_model::Time;

use super::Table;
use crate::error::Result;

/// A column of text gets no dictionary if more than this share of its first values are distinct.
const MOSTLY_DISTINCT: f64 = 0.5;
const SAMPLED_ROWS: usize = 1024;
/// The bytes of a column.
const LEAST_COMPRESSED: usize = 512;

/// What a table's files are encoded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Many rows, most of them seldom read.
    ForWriting,
    /// Few rows, which every query reads.
    ForReading,
}

pub(super) struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    time_column: &'static str,
    pub(super) rows: u64,
    /// `None` if there are no rows, or one has no time.
    pub(super) times: Option<(Time, Time)>,
}

impl Encoder {
    /// The file's first batches decide its encodings. They are yet to be written.
    pub(super) fn new(table: &Table, first: &[RecordBatch], expected_rows: usize) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let (schema, is_for_writing) = (table.schema(), table.0.layout == Layout::ForWriting);
        let is_whole_file = first.iter().map(RecordBatch::num_rows).sum::<usize>() == expected_rows;
        for (index, field) in schema.fields().iter().enumerate() {
            let column = || field.name().as_str().into();
            let is_time = matches!(field.data_type(), DataType::Timestamp(..));
            let has_dictionary = match field.data_type() {
                DataType::Utf8 => repeats(first, index),
                DataType::Int64 => !is_for_writing,
                _ => false,
            };
            properties = properties.set_column_dictionary_enabled(column(), has_dictionary);
            // Setting zstd up for a column costs more than all else in a small commit.
            if is_whole_file
                && first.iter().map(|batch| known_bytes(batch.column(index))).sum::<usize>() < LEAST_COMPRESSED
            {
                properties = properties.set_column_compression(column(), Compression::UNCOMPRESSED);
            }
            if is_for_writing && (is_time || *field.data_type() == DataType::Int64) {
                properties = properties.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
            // Files are in order of time, so the range of a text seldom rules one out.
            if is_for_writing && matches!(field.data_type(), DataType::Utf8 | DataType::Binary) {
                properties = properties.set_column_statistics_enabled(column(), EnabledStatistics::None);
            }
        }
        // Ids are random, so only a filter can tell which files to open for one trace.
        if is_for_writing && schema.column_with_name("trace_id").is_some() {
            properties = properties
                .set_column_bloom_filter_fpp("trace_id".into(), 0.01)
                .set_column_bloom_filter_max_ndv("trace_id".into(), expected_rows.max(1) as u64);
        }
        let writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
        Ok(Self { writer, time_column: table.0.time_column, rows: 0, times: None })
    }

    pub(super) fn write(mut self, batches: &[RecordBatch]) -> Result<Self> {
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            let own = time_range(batch, self.time_column);
            let widened = self.times.zip(own).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
            (self.times, self.rows) = (if self.rows == 0 { own } else { widened }, self.rows + batch.num_rows() as u64);
            self.writer.write(batch)?;
        }
        Ok(self)
    }

    pub(super) fn finish(self) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}

impl Table {
    pub(crate) fn encode(&self, rows: RecordBatch) -> Result<Vec<u8>> {
        let (count, batches) = (rows.num_rows(), [rows]);
        Encoder::new(self, &batches, count)?.write(&batches)?.finish()
    }
}

fn known_bytes(column: &dyn Array) -> usize {
    if column.null_count() == column.len() {
        0
    } else {
        column.to_data().get_slice_memory_size().unwrap_or(LEAST_COMPRESSED)
    }
}

fn repeats(batches: &[RecordBatch], column: usize) -> bool {
    let texts = batches.iter().flat_map(|batch| batch.column(column).as_string::<i32>());
    let sample: Vec<&str> = texts.take(SAMPLED_ROWS).flatten().collect();
    sample.iter().collect::<foldhash::HashSet<_>>().len() as f64 <= MOSTLY_DISTINCT * sample.len() as f64
}

fn time_range(batch: &RecordBatch, column: &str) -> Option<(Time, Time)> {
    let times = batch.column_by_name(column)?.as_primitive_opt::<TimestampMicrosecondType>()?;
    (times.null_count() == 0).then_some((Time(min(times)?), Time(max(times)?)))
}
