//! Reads the rows of a result into structs, with serde. Unlike a way through JSON, it knows a column that is missing
//! from one that is NULL, so a misspelt name is an error and never an unknown value or a zero.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, Schema};
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::arguments::timestamp;
use crate::error::Result;

pub(crate) fn check_columns<T: DeserializeOwned>(schema: &Schema) -> Result<()> {
    let mut fields = None;
    // The probe only listens for the names of the fields, and then fails.
    let _ = T::deserialize(FieldProbe(&mut fields));
    let name = std::any::type_name::<T>();
    let fields = fields.ok_or_else(|| Error::custom(format!("{name} is not a struct of plain, named fields")))?;
    match fields.iter().find(|field| schema.column_with_name(field).is_none()) {
        Some(field) => Err(Error::custom(format!("the query has no column `{field}` for {name}")).into()),
        None => Ok(()),
    }
}

pub(crate) fn read<T: DeserializeOwned>(batch: &RecordBatch, visit: &mut impl FnMut(T)) -> Result<()> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push((field.name().as_str(), in_plain_type(column)?));
    }
    for row in 0..batch.num_rows() {
        let cells = columns.iter().map(|(name, column)| (*name, Cell { name, column: column.as_ref(), row }));
        visit(T::deserialize(MapDeserializer::new(cells))?);
    }
    Ok(())
}

/// A time becomes its microseconds, and a list one of numbers.
fn in_plain_type(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Boolean => column.clone(),
        DataType::Timestamp(..) => cast(&cast(column, &timestamp(None).data_type())?, &DataType::Int64)?,
        DataType::List(item) if item.data_type().is_integer() => {
            cast(column, &DataType::new_list(DataType::Int64, true))?
        }
        DataType::List(_) => cast(column, &DataType::new_list(DataType::Float64, true))?,
        other if other.is_integer() => cast(column, &DataType::Int64)?,
        other if other.is_numeric() => cast(column, &DataType::Float64)?,
        _ => cast(column, &DataType::Utf8)?,
    })
}

/// One value of a column that is in a plain type.
struct Cell<'a> {
    name: &'a str,
    column: &'a dyn Array,
    row: usize,
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> std::result::Result<V::Value, Error> {
        let Self { name, column, row } = self;
        let value = match column.data_type() {
            _ if column.is_null(row) => visitor.visit_unit(),
            DataType::Boolean => visitor.visit_bool(column.as_boolean().value(row)),
            DataType::Int64 => visitor.visit_i64(column.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => visitor.visit_f64(column.as_primitive::<Float64Type>().value(row)),
            DataType::List(_) => {
                let numbers = column.as_list::<i32>().value(row);
                match numbers.as_primitive_opt::<Int64Type>() {
                    Some(whole) => SeqDeserializer::new(whole.values().iter().copied()).deserialize_any(visitor),
                    None => SeqDeserializer::new(numbers.as_primitive::<Float64Type>().values().iter().copied())
                        .deserialize_any(visitor),
                }
            }
            _ => visitor.visit_str(column.as_string::<i32>().value(row)),
        };
        value.map_err(|error: Error| Error::custom(format!("in the column `{name}`: {error}")))
    }

    /// A number that is not finite, such as zero over zero, is unknown too.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> std::result::Result<V::Value, Error> {
        let number = self.column.as_primitive_opt::<Float64Type>().map(|numbers| numbers.value(self.row));
        if self.column.is_null(self.row) || number.is_some_and(|number| !number.is_finite()) {
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> std::result::Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> std::result::Result<V::Value, Error> {
        match self.column.as_string_opt::<i32>() {
            Some(names) if names.is_valid(self.row) => visitor.visit_enum(names.value(self.row).into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct FieldProbe<'a>(&'a mut Option<&'static [&'static str]>);

impl<'de> Deserializer<'de> for FieldProbe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> std::result::Result<V::Value, Error> {
        Err(Error::custom("a probe has no values"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> std::result::Result<V::Value, Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
