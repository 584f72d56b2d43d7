//! The aggregates `weighted_percentile(value, weight, share)` and `weighted_percentiles(value, weight, [share, ...])`.
//! The second gives a list, and holds the values once for all of it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use tracelake_stats::percentile;

pub(crate) fn aggregates() -> [AggregateUDF; 2] {
    let list = DataType::new_list(DataType::Float64, true);
    [("weighted_percentile", DataType::Float64), ("weighted_percentiles", list.clone())].map(|(name, shares)| {
        let gives_list = shares == list;
        let accumulator =
            Arc::new(move |_: AccumulatorArgs<'_>| Ok(Box::new(Values { gives_list, ..Values::default() }) as _));
        let arguments = vec![DataType::Float64, DataType::Float64, shares.clone()];
        create_udaf(name, arguments, shares.into(), Volatility::Immutable, accumulator, vec![list.clone(); 2].into())
    })
}

#[derive(Debug, Default)]
struct Values {
    /// Each value with its weight.
    pairs: Vec<(f64, f64)>,
    shares: Vec<f64>,
    gives_list: bool,
}

impl Values {
    /// They are those of the first row that has any.
    fn note_shares(&mut self, column: &ArrayRef) {
        if !self.shares.is_empty() {
            return;
        }
        let numbers = |array: &ArrayRef| array.as_primitive::<Float64Type>().iter().flatten().collect();
        self.shares = match column.as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().find(|list| !list.is_empty()).as_ref().map_or_else(Vec::new, numbers),
            None => column.as_primitive::<Float64Type>().iter().flatten().take(1).collect(),
        };
    }
}

fn as_list(numbers: Float64Array) -> ScalarValue {
    SingleRowListArrayBuilder::new(Arc::new(numbers)).build_list_scalar()
}

impl Accumulator for Values {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let [values, weights] = [0, 1].map(|index| columns[index].as_primitive::<Float64Type>());
        self.pairs.extend(
            values.iter().zip(weights).filter_map(|(value, weight)| value.zip(weight.filter(|weight| *weight > 0.0))),
        );
        self.note_shares(&columns[2]);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for numbers in states[0].as_list::<i32>().iter().flatten() {
            let (pairs, _) = numbers.as_primitive::<Float64Type>().values().as_chunks();
            self.pairs.extend(pairs.iter().map(|[value, weight]| (*value, *weight)));
        }
        self.note_shares(&states[1]);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let numbers: Vec<f64> = self.pairs.iter().flat_map(|(value, weight)| [*value, *weight]).collect();
        Ok(vec![as_list(numbers.into()), as_list(self.shares.clone().into())])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(share) = self.shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            return exec_err!("a percentile's share is from 0 to 1, not {share}");
        }
        let mut found = self.shares.iter().map(|share| percentile::weighted_percentile(&mut self.pairs, *share));
        Ok(if self.gives_list { as_list(found.collect()) } else { found.next().flatten().into() })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.pairs.capacity() * size_of::<(f64, f64)>()
    }
}
