//! Converts rows to Arrow batches and back.

use arrow_array::{Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::SchemaRef;

use crate::Packed;
use crate::column::Value;

type Checked<T> = Result<T, SchemaMismatch>;

/// One row of a table.
pub trait Row: Default + Send + 'static {
    /// What one row is.
    const DESCRIPTION: &'static str;
    /// Each column's name and description, in the schema's order.
    const COLUMNS: &'static [(&'static str, &'static str)];

    type Builder: BatchBuilder<Self>;

    /// That of its batches, in which a dimension is a dictionary array.
    fn schema() -> SchemaRef;

    /// The bytes that it takes, with its text.
    fn memory(&self) -> usize;

    fn builder(expected_rows: usize) -> Self::Builder;

    fn to_batch(rows: &[Self]) -> RecordBatch {
        let mut builder = Self::builder(rows.len());
        rows.iter().for_each(|row| builder.push(row));
        builder.finish()
    }

    /// Columns that the batch lacks are left unknown, so a projection or an older file can be read.
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, SchemaMismatch>;
}

/// A row that has a form whose text stays where it is, such as in a [`Packed`]. Copying and freeing text would otherwise be
/// much of the cost of assembling tasks.
pub trait Lend: Row {
    type Lent<'a>;

    fn lend(&self) -> Self::Lent<'_>;

    fn keep(row: &Self::Lent<'_>) -> Self;

    fn push_lent(builder: &mut Self::Builder, row: &Self::Lent<'_>);

    /// Gives a function that adds one of the batch's rows, by its position, to a packed list.
    fn packer(batch: &RecordBatch) -> Checked<impl Fn(usize, &mut Packed) -> Checked<()>>;

    /// The rows must have been packed as this type.
    fn unpack(packed: &Packed) -> Vec<Self::Lent<'_>>;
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
    type Lent<'a>;

    fn get(&self) -> Option<&Self::Value>;

    fn keep(field: Self::Lent<'_>) -> Self;

    /// A field that cannot be unknown takes its default.
    fn from_value(value: Option<<Self::Value as Value>::Lent<'_>>) -> Self::Lent<'_>;

    fn to_value(field: Self::Lent<'_>) -> Option<<Self::Value as Value>::Lent<'_>>;
}

impl<V: Value> Field for V {
    type Value = V;
    type Lent<'a> = V::Lent<'a>;

    fn get(&self) -> Option<&V> {
        Some(self)
    }

    fn keep(field: V::Lent<'_>) -> V {
        <V as Value>::keep(field)
    }

    fn from_value(value: Option<<Self::Value as Value>::Lent<'_>>) -> Self::Lent<'_> {
        value.unwrap_or_default()
    }

    fn to_value(field: Self::Lent<'_>) -> Option<<Self::Value as Value>::Lent<'_>> {
        Some(field)
    }
}

impl<V: Value> Field for Option<V> {
    type Value = V;
    type Lent<'a> = Option<V::Lent<'a>>;

    fn get(&self) -> Option<&V> {
        self.as_ref()
    }

    fn keep(field: Self::Lent<'_>) -> Self {
        field.map(<V as Value>::keep)
    }

    fn from_value(value: Option<<Self::Value as Value>::Lent<'_>>) -> Self::Lent<'_> {
        value
    }

    fn to_value(field: Self::Lent<'_>) -> Option<<Self::Value as Value>::Lent<'_>> {
        field
    }
}

/// One column of a batch.
pub(crate) struct Source<'a, V: Value> {
    name: &'static str,
    /// `None` if the batch knows no value of the column.
    values: Option<V::Array<'a>>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a, V: Value> Source<'a, V> {
    pub(crate) fn new(batch: &'a RecordBatch, name: &'static str) -> Checked<Self> {
        let array = batch.column_by_name(name).filter(|array| array.null_count() < array.len());
        let values = array.map(|array| V::array(array).ok_or(SchemaMismatch(name))).transpose()?;
        Ok(Self { name, values, nulls: array.and_then(|array| array.nulls()) })
    }

    #[inline(always)]
    pub(crate) fn read(&self, row: usize) -> Checked<Option<V::Lent<'a>>> {
        match self.values {
            Some(values) if self.nulls.is_none_or(|nulls| nulls.is_valid(row)) => {
                V::read(values, row).ok_or(SchemaMismatch(self.name)).map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// Declares a struct whose fields are a table's columns. With `as`, it is generic over its text, and can be lent.
/// Such rows are many, so the columns of text that are their dimensions are named too.
macro_rules! row {
    (
        #[doc = $about:literal] pub struct $generic:ident as $name:ident { $(#[doc = $doc:literal] pub $field:ident: $type:ty,)* }
        dimensions: $($dimension:ident),*
    ) => {
        #[doc = $about]
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
        pub struct $generic<Text> {
            $(#[doc = $doc] pub $field: $type,)*
        }

        #[doc = $about]
        pub type $name = $generic<Text>;

        row!(@columns $about $name [$($dimension)*] { $($doc $field: $type,)* }
            impl $crate::Lend for $name {
                type Lent<'a> = $generic<&'a str>;

                fn lend(&self) -> Self::Lent<'_> {
                    $generic { $($field: <$type as Field>::from_value(Field::get(&self.$field).map(Value::lend)),)* }
                }

                fn keep(row: &Self::Lent<'_>) -> Self {
                    Self { $($field: <$type as Field>::keep(row.$field),)* }
                }

                fn push_lent(builder: &mut Builder, row: &Self::Lent<'_>) {
                    $(builder.$field.put(builder.rows_so_far, <$type as Field>::to_value(row.$field));)*
                    builder.rows_so_far += 1;
                }

                fn packer(
                    batch: &RecordBatch,
                ) -> Result<impl Fn(usize, &mut $crate::Packed) -> Result<(), SchemaMismatch>, SchemaMismatch> {
                    use $crate::packed::Pack;
                    const { assert!(<$name as $crate::Row>::COLUMNS.len() <= u128::BITS as usize) };
                    $(let $field = Source::<<$type as Field>::Value>::new(batch, stringify!($field))?;)*
                    Ok(move |position: usize, packed: &mut $crate::Packed| packed.add_row(|packed| {
                        let (mut known, mut number) = (0_u128, 0);
                        $(
                            if let Some(value) = $field.read(position)? {
                                <<$type as Field>::Value>::pack(value, packed);
                                known |= 1 << number;
                            }
                            number += 1;
                        )*
                        let _ = number;
                        Ok(known)
                    }))
                }

                fn unpack(packed: &$crate::Packed) -> Vec<Self::Lent<'_>> {
                    use $crate::packed::Pack;
                    let mut rows = Vec::with_capacity(packed.row_count());
                    let mut unread = packed.unread();
                    while let Some(known) = unread.take().map(u128::from_le_bytes) {
                        let row = rows.push_mut($generic::default());
                        let mut number = 0;
                        $(
                            if known & 1 << number != 0 {
                                row.$field = <$type as Field>::from_value(<<$type as Field>::Value>::unpack(&mut unread));
                            }
                            number += 1;
                        )*
                        let _ = number;
                    }
                    rows
                }
            }
        );
    };
    (#[doc = $about:literal] pub struct $name:ident { $(#[doc = $doc:literal] pub $field:ident: $type:ty,)* }) => {
        #[doc = $about]
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
        pub struct $name {
            $(#[doc = $doc] pub $field: $type,)*
        }

        row!(@columns $about $name [] { $($doc $field: $type,)* });
    };
    (@columns $about:literal $name:ident [$($dimension:ident)*] { $($doc:literal $field:ident: $type:ty,)* } $($more:item)?) => {
        const _: () = {
            use arrow_array::RecordBatch;
            use $crate::SchemaMismatch;
            use $crate::column::{Column, Value, data_type};
            use $crate::row::{Field, Source};

            const fn is_dimension(_name: &str) -> bool {
                false $(|| _name.eq_ignore_ascii_case(stringify!($dimension)))*
            }

            $($more)?

            pub struct Builder {
                rows_so_far: usize,
                $($field: Column<<$type as Field>::Value>,)*
            }

            impl $crate::BatchBuilder<$name> for Builder {
                fn push(&mut self, row: &$name) {
                    $(self.$field.put(self.rows_so_far, Field::get(&row.$field).map(Value::lend));)*
                    self.rows_so_far += 1;
                }

                fn finish(self) -> RecordBatch {
                    let mut unknown = Vec::new();
                    let columns = vec![$(self.$field.finish(self.rows_so_far, &mut unknown),)*];
                    RecordBatch::try_new(<$name as $crate::Row>::schema(), columns)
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
                            $(arrow_schema::Field::new(
                                stringify!($field),
                                data_type::<<$type as Field>::Value>(is_dimension(stringify!($field))),
                                true,
                            ),)*
                        ])
                        .into()
                    });
                    SCHEMA.clone()
                }

                fn memory(&self) -> usize {
                    size_of::<Self>() $(+ Field::get(&self.$field).map_or(0, Value::length))*
                }

                fn builder(expected_rows: usize) -> Builder {
                    Builder { rows_so_far: 0, $($field: Column::new(expected_rows, const { is_dimension(stringify!($field)) }),)* }
                }

                fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, SchemaMismatch> {
                    $(let $field = Source::<<$type as Field>::Value>::new(batch, stringify!($field))?;)*
                    let mut all_rows = Vec::with_capacity(batch.num_rows());
                    for position in 0..batch.num_rows() {
                        all_rows.push(Self {
                            $($field: <$type as Field>::keep(<$type as Field>::from_value($field.read(position)?)),)*
                        });
                    }
                    Ok(all_rows)
                }
            }
        };
    };
}

pub(crate) use row;

#[cfg(test)]
mod tests {
    use crate::{BatchBuilder, Lend, Packed, Row, Span, SpanKind, Time};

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
    fn a_lent_row_is_the_same_row() {
        let with_text = |length: usize| Span {
            name: Some("é".repeat(length / 2).into()),
            input: Some("x".repeat(length).into()),
            resource: Some("r".repeat(100 + length / 100).into()),
            ..span()
        };
        let rows: Vec<_> = (0..300).map(|row| if row % 3 == 0 { with_text(row) } else { Span::default() }).collect();
        let batch = Span::to_batch(&rows);
        let mut packed = Packed::default();
        let mut builder = Span::builder(0);
        (0..rows.len()).for_each(|row| Span::packer(&batch).unwrap()(row, &mut packed).unwrap());
        let lent = Span::unpack(&packed);
        lent.iter().for_each(|row| Span::push_lent(&mut builder, row));
        assert_eq!(lent, rows.iter().map(Span::lend).collect::<Vec<_>>());
        assert_eq!(lent.iter().map(Span::keep).collect::<Vec<_>>(), rows);
        assert_eq!(builder.finish(), batch);
    }

    #[test]
    fn columns_missing_from_a_batch_read_as_unknown() {
        let batch = Span::to_batch(&[span()]).project(&[0]).unwrap();
        assert_eq!(Span::from_batch(&batch).unwrap(), [Span { trace_id: "t".into(), ..Span::default() }]);
    }
}
