//! Converts the values of one column to an Arrow array and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::texts::{Strings, dimension_type};
use crate::{Text, TextColumn, Time};

/// A type that one Arrow column holds.
pub(crate) trait Value: Sized + 'static {
    type Store: Store;
    /// An array of such values.
    type Array<'a>: Copy;
    /// The value, with any text left where it is.
    type Lent<'a>: Copy + Default;

    fn data_type() -> DataType;

    fn lend(&self) -> Self::Lent<'_>;

    fn keep(value: Self::Lent<'_>) -> Self;

    /// The bytes of text.
    fn length(&self) -> usize {
        0
    }

    fn put(value: Self::Lent<'_>, store: &mut Self::Store, row: usize);

    fn to_array(store: Self::Store, nulls: Option<NullBuffer>) -> ArrayRef;

    /// `None` if the array has another type.
    fn array(array: &dyn Array) -> Option<Self::Array<'_>>;

    /// `None` if the row holds something that is no such value.
    fn read<'a>(array: Self::Array<'a>, row: usize) -> Option<Self::Lent<'a>>;
}

/// A column's values while it is built. They come in the order of their rows, and unknown ones do not come.
pub(crate) trait Store: Default {
    fn of_dimension() -> Self {
        Self::default()
    }

    fn resize(&mut self, rows: usize);
}

impl<T: Default + Clone> Store for Vec<T> {
    fn resize(&mut self, rows: usize) {
        self.resize(rows, T::default());
    }
}

pub(crate) fn data_type<V: Value>(is_dimension: bool) -> DataType {
    if is_dimension { dimension_type() } else { V::data_type() }
}

/// Builds an array. Most columns of most rows are unknown, so those cost nothing.
pub(crate) struct Column<V: Value> {
    expected_rows: usize,
    is_dimension: bool,
    /// A bit for each row that there is room for. Empty until a value comes.
    is_known: Vec<u64>,
    values: V::Store,
}

impl<V: Value> Column<V> {
    pub(crate) fn new(expected_rows: usize, is_dimension: bool) -> Self {
        let values = if is_dimension { V::Store::of_dimension() } else { V::Store::default() };
        Self { expected_rows, is_dimension, is_known: Vec::new(), values }
    }

    // A call for each column of each row would cost more than the work.
    #[inline(always)]
    pub(crate) fn put(&mut self, row: usize, value: Option<V::Lent<'_>>) {
        let Some(value) = value else { return };
        if row / 64 >= self.is_known.len() {
            let rows = if row < self.expected_rows { self.expected_rows } else { row + row / 2 + 1 };
            self.resize(rows.next_multiple_of(64));
        }
        self.is_known[row / 64] |= (1_u64 << (row % 64)).to_le();
        V::put(value, &mut self.values, row);
    }

    #[cold]
    fn resize(&mut self, rows: usize) {
        self.is_known.resize(rows.div_ceil(64), 0);
        self.values.resize(rows);
    }

    /// The columns of a batch that know no value share the arrays in `unknown`, or their zeros would be most of its memory.
    pub(crate) fn finish(mut self, rows: usize, unknown: &mut Vec<ArrayRef>) -> ArrayRef {
        if self.is_known.is_empty() {
            let data_type = data_type::<V>(self.is_dimension);
            let made = unknown.iter().find(|array| *array.data_type() == data_type).cloned();
            return made.unwrap_or_else(|| unknown.push_mut(new_null_array(&data_type, rows)).clone());
        }
        self.resize(rows);
        let nulls = NullBuffer::new(BooleanBuffer::new(self.is_known.into(), 0, rows));
        V::to_array(self.values, Some(nulls).filter(|nulls| nulls.null_count() > 0))
    }
}

impl Value for Text {
    type Store = Strings;
    type Array<'a> = TextColumn<'a>;
    type Lent<'a> = &'a str;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    #[inline(always)]
    fn lend(&self) -> &str {
        self
    }

    #[inline]
    fn keep(text: &str) -> Self {
        Self::new(text)
    }

    fn length(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn put(text: &str, store: &mut Strings, row: usize) {
        store.put(row, text.as_bytes());
    }

    fn to_array(store: Strings, nulls: Option<NullBuffer>) -> ArrayRef {
        store.into_texts(nulls)
    }

    fn array(array: &dyn Array) -> Option<TextColumn<'_>> {
        TextColumn::of(array)
    }

    #[inline(always)]
    fn read<'a>(array: Self::Array<'a>, row: usize) -> Option<Self::Lent<'a>> {
        Some(array.text(row))
    }
}

impl Value for Vec<u8> {
    type Store = Strings;
    type Array<'a> = &'a BinaryArray;
    type Lent<'a> = &'a [u8];

    fn data_type() -> DataType {
        DataType::Binary
    }

    fn lend(&self) -> &[u8] {
        self
    }

    fn keep(bytes: &[u8]) -> Self {
        bytes.into()
    }

    fn length(&self) -> usize {
        self.len()
    }

    fn put(bytes: &[u8], store: &mut Strings, row: usize) {
        store.put(row, bytes);
    }

    fn to_array(store: Strings, nulls: Option<NullBuffer>) -> ArrayRef {
        store.into_bytes(nulls)
    }

    fn array(array: &dyn Array) -> Option<&BinaryArray> {
        array.as_binary_opt()
    }

    fn read<'a>(array: Self::Array<'a>, row: usize) -> Option<Self::Lent<'a>> {
        Some(array.value(row))
    }
}

/// The part of a [`Value`] that is as cheap to copy as to borrow.
macro_rules! lent_as_itself {
    () => {
        type Lent<'a> = Self;

        #[inline(always)]
        fn lend(&self) -> Self {
            *self
        }

        #[inline(always)]
        fn keep(value: Self) -> Self {
            value
        }
    };
}

/// A value of a fixed size, stored as `$native`.
macro_rules! fixed {
    ($type:ty as $native:ty, $array:ty, $data_type:expr, $store:expr, $load:expr, $build:expr) => {
        impl Value for $type {
            type Store = Vec<$native>;
            type Array<'a> = &'a $array;

            lent_as_itself!();

            fn data_type() -> DataType {
                $data_type
            }

            #[inline(always)]
            fn put(value: Self, store: &mut Self::Store, row: usize) {
                store[row] = $store(value);
            }

            fn to_array(store: Self::Store, nulls: Option<NullBuffer>) -> ArrayRef {
                Arc::new($build(<$array>::new(store.into(), nulls)))
            }

            fn array(array: &dyn Array) -> Option<&$array> {
                array.as_any().downcast_ref()
            }

            #[inline(always)]
            fn read<'a>(array: Self::Array<'a>, row: usize) -> Option<Self::Lent<'a>> {
                Some($load(array.value(row)))
            }
        }
    };
}

fixed!(bool as bool, BooleanArray, DataType::Boolean, bool::from, bool::from, std::convert::identity);
fixed!(i64 as i64, PrimitiveArray<Int64Type>, DataType::Int64, i64::from, i64::from, std::convert::identity);
fixed!(f64 as f64, PrimitiveArray<Float64Type>, DataType::Float64, f64::from, f64::from, std::convert::identity);
fixed!(
    Time as i64,
    PrimitiveArray<TimestampMicrosecondType>,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    |time: Time| time.0,
    Time,
    |times: PrimitiveArray<TimestampMicrosecondType>| times.with_timezone("UTC")
);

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

            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $first_text => Some(Self::$first),
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        $crate::packed::packed_as_bytes!($name, |value| [value as u8], |[number]: [u8; 1]| {
            [$name::$first, $($name::$variant,)*][usize::from(number)]
        });

        impl $crate::column::Value for $name {
            type Store = $crate::texts::Strings;
            type Array<'a> = $crate::TextColumn<'a>;

            $crate::column::lent_as_itself!();

            fn data_type() -> arrow_schema::DataType {
                arrow_schema::DataType::Utf8
            }

            #[inline(always)]
            fn put(value: Self, store: &mut Self::Store, row: usize) {
                store.put(row, value.as_str().as_bytes());
            }

            fn to_array(store: Self::Store, nulls: Option<arrow_buffer::NullBuffer>) -> arrow_array::ArrayRef {
                store.into_texts(nulls)
            }

            fn array(array: &dyn arrow_array::Array) -> Option<Self::Array<'_>> {
                $crate::TextColumn::of(array)
            }

            #[inline]
            fn read<'a>(array: Self::Array<'a>, row: usize) -> Option<Self::Lent<'a>> {
                match array.text(row) {
                    $first_text => Some(Self::$first),
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use {lent_as_itself, text_enum};
