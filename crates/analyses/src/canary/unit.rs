use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{AsArray, BooleanArray, Int64Array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

pub(super) fn number_of(key: &str) -> i64 {
    (xxh3_64(key.as_bytes()) as i64) << 1
}

/// `unit_number(key)`: the same even number for the same key, and a new one for each row that has none. Numbers are far
/// quicker to group by than text, and among a million units two collide about once in ten million queries.
pub(super) fn unit_number() -> ScalarUDF {
    let last = AtomicI64::new(0);
    let number = move |values: &[ColumnarValue]| {
        let keys = ColumnarValue::values_to_arrays(values)?.remove(0);
        let first = last.fetch_add(keys.len() as i64, Ordering::Relaxed);
        let number = |(key, row): (Option<&str>, i64)| key.map_or(row << 1, number_of);
        Ok(ColumnarValue::Array(Arc::new(Int64Array::from_iter_values(
            keys.as_string::<i32>().iter().zip(first..).map(number),
        ))))
    };
    create_udf("unit_number", vec![DataType::Utf8], DataType::Int64, Volatility::Volatile, Arc::new(number))
}

/// `is_to_divide(key, is_candidate)`: whether that unit is among these. In the candidate's arm a unit's number is odd.
pub(super) fn is_to_divide(units: HashSet<i64>) -> ScalarUDF {
    let is_among = move |values: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(values)?;
        let tasks = columns[0].as_string::<i32>().iter().zip(columns[1].as_boolean());
        let found =
            tasks.map(|(key, is_candidate)| Some(units.contains(&(number_of(key?) + i64::from(is_candidate?)))));
        Ok(ColumnarValue::Array(Arc::new(found.collect::<BooleanArray>())))
    };
    let arguments = vec![DataType::Utf8, DataType::Boolean];
    create_udf("is_to_divide", arguments, DataType::Boolean, Volatility::Immutable, Arc::new(is_among))
}
