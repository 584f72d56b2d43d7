//! Converts rows to Arrow columns and back.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow_schema::{DataType, SchemaRef, TimeUnit};

use crate::{Text, Time};

/// One row of a table.
pub trait Row: Default + Send + 'static {
    /// What one row is.
    const DESCRIPTION: &'static str;
    /// Each column's name and description, in the schema's order.
    const COLUMNS: &'static [(&'static str, &'static str)];

    fn schema() -> SchemaRef;

    /// The bytes that it takes, with its text.
    fn memory(&self) -> usize;

    fn to_batch(rows: &[Self]) -> RecordBatch;

    /// Columns that the batch lacks are left unknown, so a projection or an older file can be read.
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, SchemaMismatch>;
}

#[derive(Debug, thiserror::Error)]
#[error("column `{0}` has a type or a value that tracelake does not write; was the table changed by another program?")]
pub struct SchemaMismatch(pub &'static str);

/// A type that one Arrow column holds.
pub(crate) trait Value: Sized + 'static {
    fn data_type() -> DataType;

    /// The bytes of text.
    fn length(&self) -> usize {
        0
    }

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef;

    /// Hands over each value that is not NULL. `None` means that the array holds something else.
    fn read(array: &dyn Array, store: impl FnMut(usize, Self)) -> Option<()>;
}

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

pub(crate) fn each_known<T>(values: impl IntoIterator<Item = Option<T>>, mut visit: impl FnMut(usize, T)) {
    for (row, value) in values.into_iter().enumerate() {
        if let Some(value) = value {
            visit(row, value);
        }
    }
}

/// Sized first, since growing would copy the text several times. Many columns have none at all.
fn strings<'a>(values: impl Iterator<Item = Option<&'a Text>> + Clone) -> StringArray {
    let (rows, known, bytes) = values.clone().fold((0, 0, 0), |(rows, known, bytes), text| {
        (rows + 1, known + usize::from(text.is_some()), bytes + text.map_or(0, Text::len))
    });
    if known == 0 {
        return StringArray::new_null(rows);
    }
    let mut builder = StringBuilder::with_capacity(rows, bytes);
    builder.extend(values);
    builder.finish()
}

macro_rules! value {
    ($type:ty, $data_type:expr, |$values:ident| $build:expr, |$array:ident| $cast:expr, $convert:expr $(, $length:expr)?) => {
        impl Value for $type {
            fn data_type() -> DataType {
                $data_type
            }

            $(fn length(&self) -> usize {
                $length(self)
            })?

            fn to_array<'a>($values: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
                Arc::new($build)
            }

            fn read($array: &dyn Array, mut store: impl FnMut(usize, Self)) -> Option<()> {
                each_known($cast?, |row, value| store(row, $convert(value)));
                Some(())
            }
        }
    };
}

value!(Text, DataType::Utf8, |values| strings(values), |array| array.as_string_opt::<i32>(), Text::new, Text::len);
value!(
    Vec<u8>,
    DataType::Binary,
    |values| BinaryArray::from_iter(values),
    |array| array.as_binary_opt::<i32>(),
    Vec::from,
    Vec::len
);
value!(
    bool,
    DataType::Boolean,
    |values| BooleanArray::from_iter(values.map(|value| value.copied())),
    |array| array.as_boolean_opt(),
    bool::from
);
value!(
    i64,
    DataType::Int64,
    |values| Int64Array::from_iter(values.map(|value| value.copied())),
    |array| array.as_primitive_opt::<Int64Type>(),
    i64::from
);
value!(
    f64,
    DataType::Float64,
    |values| Float64Array::from_iter(values.map(|value| value.copied())),
    |array| array.as_primitive_opt::<Float64Type>(),
    f64::from
);
value!(
    Time,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    |values| TimestampMicrosecondArray::from_iter(values.map(|time| time.map(|time| time.0))).with_timezone("UTC"),
    |array| array.as_primitive_opt::<TimestampMicrosecondType>(),
    Time
);

/// Declares a struct whose fields are a table's columns.
macro_rules! row {
    (#[doc = $about:literal] pub struct $name:ident { $(#[doc = $doc:literal] pub $field:ident: $type:ty,)* }) => {
        #[doc = $about]
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
        pub struct $name {
            $(#[doc = $doc] pub $field: $type,)*
        }

        impl $crate::Row for $name {
            const DESCRIPTION: &'static str = $about.trim_ascii();
            const COLUMNS: &'static [(&'static str, &'static str)] = &[$((stringify!($field), $doc.trim_ascii()),)*];

            fn schema() -> arrow_schema::SchemaRef {
                use $crate::column::{Field, Value};
                static SCHEMA: std::sync::LazyLock<arrow_schema::SchemaRef> = std::sync::LazyLock::new(|| {
                    arrow_schema::Schema::new(vec![
                        $(arrow_schema::Field::new(stringify!($field), <$type as Field>::Value::data_type(), true),)*
                    ])
                    .into()
                });
                SCHEMA.clone()
            }

            fn memory(&self) -> usize {
                use $crate::column::{Field, Value};
                size_of::<Self>() $(+ Field::get(&self.$field).map_or(0, Value::length))*
            }

            fn to_batch(rows: &[Self]) -> arrow_array::RecordBatch {
                use $crate::column::{Field, Value};
                let columns = vec![$(<$type as Field>::Value::to_array(rows.iter().map(|row| Field::get(&row.$field))),)*];
                arrow_array::RecordBatch::try_new(Self::schema(), columns).expect("columns come from the same fields as the schema")
            }

            fn from_batch(batch: &arrow_array::RecordBatch) -> Result<Vec<Self>, $crate::SchemaMismatch> {
                use $crate::column::{Field, Value};
                let mut rows: Vec<Self> = std::iter::repeat_with(Self::default).take(batch.num_rows()).collect();
                $(if let Some(array) = batch.column_by_name(stringify!($field)).filter(|array| array.null_count() < array.len()) {
                    <$type as Field>::Value::read(array, |row, value| Field::set(&mut rows[row].$field, value))
                        .ok_or($crate::SchemaMismatch(stringify!($field)))?;
                })*
                Ok(rows)
            }
        }
    };
}

/// Declares an enum that is stored as text. The first variant is the default.
macro_rules! text_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $first:ident = $first_text:literal, $($variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub enum $name {
            #[default]
            #[serde(rename = $first_text)]
            $first,
            $(#[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_text,
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl $crate::column::Value for $name {
            fn data_type() -> arrow_schema::DataType {
                arrow_schema::DataType::Utf8
            }

            fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>> + Clone) -> arrow_array::ArrayRef {
                std::sync::Arc::new(arrow_array::StringArray::from_iter(values.map(|value| value.map(|value| value.as_str()))))
            }

            fn read(array: &dyn arrow_array::Array, mut store: impl FnMut(usize, Self)) -> Option<()> {
                let mut understood = true;
                $crate::column::each_known(arrow_array::cast::AsArray::as_string_opt::<i32>(array)?, |row, text| match text {
                    $first_text => store(row, Self::$first),
                    $($text => store(row, Self::$variant),)*
                    _ => understood = false,
                });
                understood.then_some(())
            }
        }
    };
}

pub(crate) use {row, text_enum};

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
