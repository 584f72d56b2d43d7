//! Converts rows to Arrow batches and back.

use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;

use crate::column::Value;

/// One row of a table.
pub trait Row: Default + Send + 'static {
    /// What one row is.
    const DESCRIPTION: &'static str;
    /// Each column's name and description, in the schema's order.
    const COLUMNS: &'static [(&'static str, &'static str)];

    type Builder: BatchBuilder<Self>;

    fn schema() -> SchemaRef;

    /// The bytes that it takes, with its text.
    fn memory(&self) -> usize;

    fn builder(expected_rows: usize) -> Self::Builder;

    fn to_batch(rows: &[Self]) -> RecordBatch {
        let mut builder = Self::builder(rows.len());
        rows.iter().for_each(|row| builder.push(row));
        builder.finish()
    }

    /// Gives a function that adds one of the batch's rows, by its position, to a list. Columns that the batch lacks are
    /// left unknown, so a projection or an older file can be read.
    fn reader(
        batch: &RecordBatch,
    ) -> Result<impl Fn(usize, &mut Vec<Self>) -> Result<(), SchemaMismatch>, SchemaMismatch>;

    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, SchemaMismatch> {
        let (read, mut rows) = (Self::reader(batch)?, Vec::with_capacity(batch.num_rows()));
        (0..batch.num_rows()).try_for_each(|row| read(row, &mut rows))?;
        Ok(rows)
    }
}

/// Takes rows one by one. Rows are large, so it pays to hand each over while it is still in the processor's cache.
pub trait BatchBuilder<R>: Send {
    fn push(&mut self, row: &R);

    fn finish(self) -> RecordBatch;
}

#[derive(Debug, thiserror::Error)]
#[error("column `{0}` has a type or a value that tracelake does not write; was the table changed by another program?")]
pub struct SchemaMismatch(pub &'static str);

/// A field of a row: a [`Value`], or an optional one.
pub(crate) trait Field {
    type Value: Value;

    fn get(&self) -> Option<&Self::Value>;

    fn set(&mut self, value: Self::Value);
}

impl<V: Value> Field for V {
    type Value = V;

    fn get(&self) -> Option<&V> {
        Some(self)
    }

    fn set(&mut self, value: V) {
        *self = value;
    }
}

impl<V: Value> Field for Option<V> {
    type Value = V;

    fn get(&self) -> Option<&V> {
        self.as_ref()
    }

    fn set(&mut self, value: V) {
        *self = Some(value);
    }
}

/// `None` if the batch knows no value of the column.
pub(crate) fn array_of<'a, V: Value>(
    batch: &'a RecordBatch,
    name: &'static str,
) -> Result<Option<&'a V::Array>, SchemaMismatch> {
    let array = batch.column_by_name(name).filter(|array| array.null_count() < array.len());
    array.map(|array| array.as_any().downcast_ref().ok_or(SchemaMismatch(name))).transpose()
}

/// Declares a struct whose fields are a table's columns.
macro_rules! row {
    (#[doc = $about:literal] pub struct $name:ident { $(#[doc = $doc:literal] pub $field:ident: $type:ty,)* }) => {
        #[doc = $about]
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
        pub struct $name {
            $(#[doc = $doc] pub $field: $type,)*
        }

        const _: () = {
            use arrow_array::{Array, RecordBatch};
            use $crate::SchemaMismatch;
            use $crate::column::{Column, Value};
            use $crate::row::{Field, array_of};

            pub struct Builder {
                rows_so_far: usize,
                $($field: Column<<$type as Field>::Value>,)*
            }

            impl $crate::BatchBuilder<$name> for Builder {
                fn push(&mut self, row: &$name) {
                    $(self.$field.put(self.rows_so_far, Field::get(&row.$field));)*
                    self.rows_so_far += 1;
                }

                fn finish(self) -> RecordBatch {
                    RecordBatch::try_new(<$name as $crate::Row>::schema(), vec![$(self.$field.finish(self.rows_so_far),)*])
                        .expect("columns come from the same fields as the schema")
                }
            }

            impl $crate::Row for $name {
                type Builder = Builder;

                const DESCRIPTION: &'static str = $about.trim_ascii();
                const COLUMNS: &'static [(&'static str, &'static str)] = &[$((stringify!($field), $doc.trim_ascii()),)*];

                fn schema() -> arrow_schema::SchemaRef {
                    static SCHEMA: std::sync::LazyLock<arrow_schema::SchemaRef> = std::sync::LazyLock::new(|| {
                        arrow_schema::Schema::new(vec![
                            $(arrow_schema::Field::new(stringify!($field), <$type as Field>::Value::data_type(), true),)*
                        ])
                        .into()
                    });
                    SCHEMA.clone()
                }

                fn memory(&self) -> usize {
                    size_of::<Self>() $(+ Field::get(&self.$field).map_or(0, Value::length))*
                }

                fn builder(expected_rows: usize) -> Builder {
                    Builder { rows_so_far: 0, $($field: Column::new(expected_rows),)* }
                }

                fn reader(
                    batch: &RecordBatch,
                ) -> Result<impl Fn(usize, &mut Vec<Self>) -> Result<(), SchemaMismatch>, SchemaMismatch> {
                    $(let $field = array_of::<<$type as Field>::Value>(batch, stringify!($field))?;)*
                    Ok(move |position: usize, rows: &mut Vec<Self>| {
                        let row = rows.push_mut(Self::default());
                        $(if let Some(array) = $field.filter(|array| array.is_valid(position)) {
                            let value = Value::read(array, position).ok_or(SchemaMismatch(stringify!($field)))?;
                            <$type as Field>::set(&mut row.$field, value);
                        })*
                        Ok(())
                    })
                }
            }
        };
    };
}

pub(crate) use row;

#[cfg(test)]
mod tests {
    use crate::{Row, Span, SpanKind, Time};

    fn span() -> Span {
        Span {
            trace_id: "t".into(),
            kind: SpanKind::Llm,
            start_time: Some(Time(7)),
            input_tokens: Some(0),
            reported_cost_usd: Some(0.25),
            success: Some(false),
            ..Span::default()
        }
    }

    #[test]
    fn rows_survive_arrow_with_unknown_kept_apart_from_zero() {
        let rows = vec![span(), Span::default()];
        assert_eq!(Span::from_batch(&Span::to_batch(&rows)).unwrap(), rows);
    }

    #[test]
    fn columns_missing_from_a_batch_read_as_unknown() {
        let batch = Span::to_batch(&[span()]).project(&[0]).unwrap();
        assert_eq!(Span::from_batch(&batch).unwrap(), [Span { trace_id: "t".into(), ..Span::default() }]);
    }
}
