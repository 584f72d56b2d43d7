//! The aggregates that make a tally, which SQL carries as bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimestampMicrosecondType};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use itertools::izip;
use tracelake_stats::success::{Outcome, Tally};
use xxhash_rust::xxh3::xxh3_64;

use crate::arguments::timestamp;

pub(super) const TALLY: DataType = DataType::LargeBinary;

/// `tally_of(outcome, weight, session, usd, start)`, and `merged(tally)`.
pub(crate) fn aggregates() -> [AggregateUDF; 2] {
    let of_tasks =
        vec![DataType::Int64, DataType::Float64, DataType::Utf8, DataType::Float64, timestamp(None).data_type()];
    [("tally_of", of_tasks), ("merged", vec![TALLY])].map(|(name, arguments)| {
        let accumulator = Arc::new(|_: AccumulatorArgs<'_>| Ok(Box::new(Tallying::default()) as _));
        create_udaf(name, arguments, TALLY.into(), Volatility::Immutable, accumulator, vec![TALLY].into())
    })
}

/// NULL reads as an empty tally.
pub(super) fn tallies(column: &ArrayRef) -> impl Iterator<Item = Result<Tally>> {
    column.as_binary::<i64>().iter().map(|bytes| {
        bytes.map_or(Some(Tally::default()), Tally::from_bytes).ok_or_else(|| exec_datafusion_err!("that is no tally"))
    })
}

#[derive(Debug, Default)]
struct Tallying(Tally);

impl Accumulator for Tallying {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let [outcomes, weights, sessions, costs, starts] = columns else { return self.merge_batch(columns) };
        for (outcome, weight, session, usd, start) in izip!(
            outcomes.as_primitive::<Int64Type>(),
            weights.as_primitive::<Float64Type>(),
            sessions.as_string::<i32>(),
            costs.as_primitive::<Float64Type>(),
            starts.as_primitive::<TimestampMicrosecondType>(),
        ) {
            if let Some((outcome, weight)) = outcome.zip(weight) {
                self.0.add(Outcome(outcome), weight, session.map(|id| xxh3_64(id.as_bytes())), usd, start);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for tally in tallies(&states[0]) {
            self.0.merge(&tally?);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::LargeBinary(Some(self.0.to_bytes())))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.memory()
    }
}
