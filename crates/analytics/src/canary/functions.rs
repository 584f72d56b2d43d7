//! The two functions that `queries/canary/sums.sql` needs beyond SQL's own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udaf, create_udf,
};
use tracelake_model::Time;
use tracelake_stats::canary::Sums;

/// `step_of(microseconds)`: the position of the last of `starts` that is not later.
pub(super) fn step_of(starts: Vec<Time>) -> ScalarUDF {
    let find = move |arguments: &[ColumnarValue]| {
        // The query keeps times to the millisecond.
        let step =
            |micros: i64| starts.partition_point(|start| start.0 / 1000 * 1000 <= micros).saturating_sub(1) as i64;
        let steps: Int64Array = ColumnarValue::values_to_arrays(arguments)?[0].as_primitive::<Int64Type>().unary(step);
        Ok(ColumnarValue::Array(Arc::new(steps)))
    };
    create_udf("step_of", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(find))
}

/// `moments(n, x, y)`: a [`Sums`] as a list. NULL counts as zero.
pub(super) fn moments() -> AggregateUDF {
    let list = DataType::new_list(DataType::Float64, true);
    let accumulator =
        Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs<'_>| Ok(Box::new(Moments::default()) as _));
    create_udaf(
        "moments",
        vec![DataType::Float64; 3],
        list.clone().into(),
        Volatility::Immutable,
        accumulator,
        vec![list].into(),
    )
}

#[derive(Debug, Default)]
struct Moments(Sums);

impl Accumulator for Moments {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let [n, x, y] =
            [0, 1, 2].map(|index| columns[index].as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default));
        n.zip(x).zip(y).for_each(|((n, x), y)| self.0.add_unit(n, x, y));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            let sums = <[f64; 10]>::try_from(&state.as_primitive::<Float64Type>().values()[..]).unwrap_or_default();
            self.0.add(&sums.into(), 1.0);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(
            &<[f64; 10]>::from(self.0).map(ScalarValue::from),
            &DataType::Float64,
        )))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
