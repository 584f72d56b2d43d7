//! Makes the columns of structs and of lists that our functions give.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use datafusion::error::Result;

pub(crate) fn structs_of(columns: Vec<(&str, ArrayRef)>) -> ArrayRef {
    let with_field =
        |(name, column): (&str, ArrayRef)| (Field::new(name, column.data_type().clone(), true).into(), column);
    Arc::new(StructArray::from(columns.into_iter().map(with_field).collect::<Vec<_>>()))
}

pub(crate) fn lists_of(items: ArrayRef, lengths: impl IntoIterator<Item = usize>) -> Result<ArrayRef> {
    let item = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), OffsetBuffer::from_lengths(lengths), items, None)?))
}
