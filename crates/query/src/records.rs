//! Query results as plain values, for passing on to people.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use serde_json::Value;
use tracelake_model::figures::Records;

use crate::error::{QueryError, Result};

pub async fn collect(stream: SendableRecordBatchStream) -> Result<Records> {
    collect_at_most(stream, usize::MAX).await
}

/// Fails on more rows, since a part of the result could be taken for the whole.
pub async fn collect_at_most(mut stream: SendableRecordBatchStream, rows: usize) -> Result<Records> {
    let mut records = Records { columns: column_names(&stream.schema()), rows: Vec::new() };
    while let Some(batch) = stream.try_next().await? {
        if records.rows.len() + batch.num_rows() > rows {
            return Err(QueryError::Usage(format!("the result has more than {rows} rows; narrow it, or add a LIMIT")));
        }
        records.rows.extend(json_rows(&batch)?);
    }
    Ok(records)
}

pub fn from_batches(schema: &Schema, batches: &[RecordBatch]) -> Result<Records> {
    let mut records = Records { columns: column_names(schema), rows: Vec::new() };
    for batch in batches {
        records.rows.extend(json_rows(batch)?);
    }
    Ok(records)
}

/// A join can give two columns one name; the later is numbered, so that an object loses neither.
pub fn column_names(schema: &Schema) -> Vec<String> {
    let mut names = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let namesakes = schema.fields()[..index].iter().filter(|earlier| earlier.name() == field.name()).count();
        names.push(if namesakes == 0 { field.name().clone() } else { format!("{}_{}", field.name(), namesakes + 1) });
    }
    names
}

/// For a result that is written as Parquet.
pub fn parquet_properties() -> WriterProperties {
    WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build()
}

pub fn json_rows(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let batch = without_unions(batch)?;
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let mut encoder = make_encoder(field, column, &options)?;
        let nulls = column.logical_nulls();
        let mut json = Vec::new();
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
    let mut fields = batch.schema_ref().fields().to_vec();
    let mut columns = batch.columns().to_vec();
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
