//! Encodes one Parquet file. The `parquet` crate writes the headers and the footer, and the values are encoded here: its
//! writer serves nested data, and took a third of a load's time over these flat columns.

mod bits;
mod chunk;
mod column;
mod dictionary;
mod grouping;
mod numbers;
#[cfg(test)]
mod tests;
mod texts;

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{interleave, max, min};
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use parquet::arrow::ArrowSchemaConverter;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use tracelake_model::{TextColumn, Time};

use self::chunk::{Chunk, Compressor};
use self::column::Column;
use self::grouping::grouped_by;
use self::texts::{Style, Texts};
use super::checksum::END_BYTES;
use super::file::widen;
use crate::error::Result;

const SAMPLED_ROWS: usize = 1024;
/// Rows are grouped about this many at a time, so that they stay in the processor's cache.
const GROUPED_ROWS: usize = 4096;
const FOOTER_ROOM: usize = 64 << 10;

/// How a table's files are laid out.
#[derive(Clone)]
pub(super) struct Layout {
    pub(super) schema: SchemaRef,
    /// The column whose range each file's statistics give.
    pub(super) time_column: &'static str,
    /// Ids are random, so only a bloom filter can tell which files to open for one. The rows of one id are stored together.
    pub(super) filtered_column: Option<&'static str>,
}

pub(super) struct Encoder {
    layout: Layout,
    columns: Vec<Column>,
    compressor: Compressor,
    /// Whether it expects so few rows that their bloom filter takes little room.
    is_small: bool,
    pub(super) rows: u64,
    /// `None` if there are no rows, or one has no time.
    pub(super) times: Option<(Time, Time)>,
}

impl Encoder {
    /// The file's first batches decide its encodings. They are yet to be written.
    pub(super) fn new(layout: &Layout, first: &[RecordBatch], expected_rows: usize) -> Result<Self> {
        let column = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
            let filtered = (layout.filtered_column == Some(field.name())).then_some(expected_rows);
            Column::new(field.data_type(), || Texts::new(style_of(first, index), filtered))
        };
        let columns = layout.schema.fields().iter().enumerate().map(column).collect::<parquet::errors::Result<_>>()?;
        Ok(Self {
            layout: layout.clone(),
            columns,
            compressor: Compressor::new()?,
            is_small: expected_rows <= SAMPLED_ROWS,
            rows: 0,
            times: None,
        })
    }

    pub(super) fn write(mut self, batches: &[RecordBatch]) -> Result<Self> {
        let mut waiting = Vec::new();
        let mut waiting_since = self.rows;
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            if batch.schema_ref().fields() != self.layout.schema.fields() {
                return Err(ParquetError::General("the rows have other columns than their table".into()).into());
            }
            let own = time_range(batch, self.layout.time_column);
            self.times = if self.rows == 0 { own } else { widen(self.times, own) };
            self.rows += batch.num_rows() as u64;
            waiting.push(batch.clone());
            if self.rows - waiting_since >= GROUPED_ROWS as u64 {
                self.write_grouped(&std::mem::take(&mut waiting))?;
                waiting_since = self.rows;
            }
        }
        self.write_grouped(&waiting)?;
        Ok(self)
    }

    fn write_grouped(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let id = self.layout.filtered_column.filter(|_| !self.is_small);
        let order = id.and_then(|id| grouped_by(id, batches));
        for (position, column) in self.columns.iter_mut().enumerate() {
            let arrays: Vec<&dyn Array> = batches.iter().map(|batch| &**batch.column(position)).collect();
            match &order {
                Some(order) if arrays.iter().any(|array| array.null_count() < array.len()) => {
                    column.write(&interleave(&arrays, order)?, &mut self.compressor)?;
                }
                _ => arrays.iter().try_for_each(|array| column.write(*array, &mut self.compressor))?,
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, note: Option<KeyValue>) -> Result<Vec<u8>> {
        let schema = ArrowSchemaConverter::new().convert(&self.layout.schema)?;
        let columns = self.columns.into_iter().map(|column| column.finish(&mut self.compressor));
        let columns = columns.collect::<parquet::errors::Result<Vec<_>>>()?;
        let fits_in_end = self.is_small && columns.iter().map(Chunk::size).sum::<usize>() <= END_BYTES / 2;
        let mut chunks = Vec::new();
        for (column, descriptor) in columns.into_iter().zip(schema.columns()) {
            let column = if fits_in_end { column } else { column.with_checksums(&mut self.compressor)? };
            chunks.push(column.serialise(Arc::clone(descriptor))?);
        }
        let room = chunks.iter().map(|(bytes, _)| bytes.len()).sum::<usize>() + FOOTER_ROOM;
        let mut file = SerializedFileWriter::new(Vec::with_capacity(room), schema.root_schema_ptr(), Arc::default())?;
        if self.rows > 0 {
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
            group.close()?;
        }
        if let Some(note) = note {
            file.append_key_value_metadata(note);
        }
        Ok(file.into_inner()?)
    }
}

impl super::Table {
    pub(super) fn encode(&self, batches: &[RecordBatch], note: KeyValue) -> Result<Vec<u8>> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Encoder::new(&self.0.layout, batches, rows)?.write(batches)?.finish(Some(note))
    }
}

fn style_of(batches: &[RecordBatch], column: usize) -> Style {
    let texts =
        batches.iter().filter_map(|batch| TextColumn::of(batch.columns().get(column)?)).flat_map(TextColumn::iter);
    Style::suiting(&Vec::from_iter(texts.take(SAMPLED_ROWS).flatten()))
}

fn time_range(batch: &RecordBatch, column: &str) -> Option<(Time, Time)> {
    let times = batch.column_by_name(column)?.as_primitive_opt::<TimestampMicrosecondType>()?;
    (times.null_count() == 0).then_some((Time(min(times)?), Time(max(times)?)))
}
