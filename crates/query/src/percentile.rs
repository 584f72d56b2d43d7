//! The aggregate `weighted_percentile(value, weight, share)`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use tracelake_stats::percentile;

pub(crate) fn weighted_percentile() -> AggregateUDF {
    let accumulator = Arc::new(|_: AccumulatorArgs<'_>| Ok(Box::new(Values::default()) as _));
    let state = vec![DataType::new_list(DataType::Float64, true), DataType::Float64];
    let arguments = vec![DataType::Float64; 3];
    create_udaf(
        "weighted_percentile",
        arguments,
        DataType::Float64.into(),
        Volatility::Immutable,
        accumulator,
        state.into(),
    )
}

#[derive(Debug, Default)]
struct Values {
    /// Each value with its weight.
    pairs: Vec<(f64, f64)>,
    share: Option<f64>,
}

impl Values {
    fn note_share(&mut self, shares: &dyn Array) {
        self.share = self.share.or_else(|| shares.as_primitive::<Float64Type>().iter().flatten().next());
    }
}

impl Accumulator for Values {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let [values, weights] = [0, 1].map(|index| columns[index].as_primitive::<Float64Type>());
        self.pairs.extend(
            values.iter().zip(weights).filter_map(|(value, weight)| value.zip(weight.filter(|weight| *weight > 0.0))),
        );
        self.note_share(&columns[2]);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for numbers in states[0].as_list::<i32>().iter().flatten() {
            let (pairs, _) = numbers.as_primitive::<Float64Type>().values().as_chunks();
            self.pairs.extend(pairs.iter().map(|[value, weight]| (*value, *weight)));
        }
        self.note_share(&states[1]);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let numbers = Float64Array::from_iter_values(
            self.pairs.iter().flat_map(|(value, weight)| [*value, *weight]).collect::<Vec<_>>(),
        );
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(numbers)).build_list_scalar(), self.share.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self.share {
            Some(share) if !(0.0..=1.0).contains(&share) => {
                exec_err!("a percentile's share is from 0 to 1, not {share}")
            }
            share => Ok(share.and_then(|share| percentile::weighted_percentile(&mut self.pairs, share)).into()),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.pairs.capacity() * size_of::<(f64, f64)>()
    }
}
