//! Query results as plain values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use serde_json::{Map, Value};
use tracelake_model::Time;

use crate::error::Result;

/// A whole result in memory.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Records {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Records {
    pub async fn collect(stream: SendableRecordBatchStream) -> Result<Self> {
        Self::collect_at_most(stream, usize::MAX).await
    }

    /// Fails, where a part of the result could be taken for the whole.
    pub async fn collect_at_most(mut stream: SendableRecordBatchStream, rows: usize) -> Result<Self> {
        let mut records = Self { columns: Self::columns_of(&stream.schema()), rows: Vec::new() };
        while let Some(batch) = stream.try_next().await? {
            if records.rows.len() + batch.num_rows() > rows {
                return Err(crate::AnalyticsError::Usage(format!(
                    "the result has more than {rows} rows; narrow it, or add a LIMIT"
                )));
            }
            records.rows.extend(json_rows(&batch)?);
        }
        Ok(records)
    }

    pub fn of(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        let rows = batches.iter().map(json_rows).collect::<Result<Vec<_>>>()?;
        Ok(Self { columns: Self::columns_of(schema), rows: rows.into_iter().flatten().collect() })
    }

    /// A join can give two columns one name; the later is numbered, so that an object loses neither.
    pub fn columns_of(schema: &Schema) -> Vec<String> {
        let name = |(index, field): (usize, &Arc<Field>)| match schema.fields()[..index]
            .iter()
            .filter(|earlier| earlier.name() == field.name())
            .count()
        {
            0 => field.name().clone(),
            earlier => format!("{}_{}", field.name(), earlier + 1),
        };
        schema.fields().iter().enumerate().map(name).collect()
    }

    pub fn objects(&self) -> impl Iterator<Item = Map<String, Value>> {
        self.rows.iter().map(|row| self.columns.iter().cloned().zip(row.iter().cloned()).collect())
    }
}

pub fn json_rows(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
    let (mut rows, options) = (
        vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()],
        EncoderOptions::default().with_explicit_nulls(true),
    );
    let batch = without_unions(batch)?;
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (mut encoder, nulls, mut json) =
            (make_encoder(field, column, &options)?, column.logical_nulls(), Vec::new());
        for (index, row) in rows.iter_mut().enumerate() {
            json.clear();
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)) {
                encoder.encode(index, &mut json);
            }
            row.push(serde_json::from_slice(&json).unwrap_or_default());
        }
    }
    Ok(rows)
}

/// JSON functions give a union of the JSON types, which no output format has. Such columns become text.
pub fn without_unions(batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (batch.schema_ref().fields().to_vec(), batch.columns().to_vec());
    for (field, column) in
        fields.iter_mut().zip(&mut columns).filter(|(field, _)| matches!(field.data_type(), DataType::Union(..)))
    {
        (*field, *column) = (Field::new(field.name(), DataType::Utf8, true).into(), union_as_text(column)?);
    }
    let rows = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &rows)?)
}

fn union_as_text(column: &ArrayRef) -> Result<ArrayRef> {
    let text = |index| {
        let value = column.as_union().value(index);
        (value.logical_null_count() == 0).then(|| arrow::util::display::array_value_to_string(&value, 0)).transpose()
    };
    Ok(Arc::new((0..column.len()).map(text).collect::<std::result::Result<arrow::array::StringArray, _>>()?))
}

/// One row of the result of one of our own queries, whose columns are known.
#[derive(Clone, Copy)]
pub(crate) struct ResultRow<'a> {
    batch: &'a RecordBatch,
    row: usize,
}

/// Visits each row, with every column read as a number, a time or text.
pub(crate) fn for_each_row(batches: &[RecordBatch], mut visit: impl FnMut(ResultRow<'_>)) -> Result<()> {
    for batch in batches {
        let plain = |(field, column): (&Arc<Field>, &ArrayRef)| {
            let column = match field.data_type() {
                DataType::Timestamp(..) => {
                    cast(&cast(column, &crate::catalogue::timestamp(None).data_type())?, &DataType::Int64)?
                }
                DataType::List(_) => column.clone(),
                other if other.is_numeric() || *other == DataType::Boolean => cast(column, &DataType::Float64)?,
                _ => cast(column, &DataType::Utf8)?,
            };
            Ok((field.name().clone(), column))
        };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(plain).collect::<Result<Vec<_>>>()?;
        let batch = RecordBatch::try_from_iter(columns)?;
        (0..batch.num_rows()).for_each(|row| visit(ResultRow { batch: &batch, row }));
    }
    Ok(())
}

impl<'a> ResultRow<'a> {
    fn known(&self, name: &str) -> Option<&'a ArrayRef> {
        debug_assert!(self.batch.column_by_name(name).is_some(), "the query has no column {name}");
        self.batch.column_by_name(name).filter(|column| column.is_valid(self.row))
    }

    pub(crate) fn optional(&self, name: &str) -> Option<f64> {
        Some(self.known(name)?.as_primitive_opt::<Float64Type>()?.value(self.row))
    }

    /// The sum of no rows is zero.
    pub(crate) fn sum(&self, name: &str) -> f64 {
        self.optional(name).unwrap_or(0.0)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        Some(self.known(name)?.as_string_opt::<i32>()?.value(self.row))
    }

    pub(crate) fn numbers<const N: usize>(&self, name: &str) -> Option<[f64; N]> {
        let list = self.known(name)?.as_list_opt::<i32>()?.value(self.row);
        list.as_primitive_opt::<Float64Type>()?.values()[..].try_into().ok()
    }

    pub(crate) fn time(&self, name: &str) -> Option<Time> {
        Some(Time(self.known(name)?.as_primitive_opt::<Int64Type>()?.value(self.row)))
    }
}
