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

/// Adds rows of an aggregate's arguments to a tally.
type Add = fn(&mut Tally, &[ArrayRef]) -> Result<()>;

/// `tally_of(outcome, weight, session, usd, start)`, `tally_of_sums(outcome, count, weights, squared_weights, start)`,
/// and `merged(tally)`.
pub(crate) fn aggregates() -> [AggregateUDF; 3] {
    use DataType::{Float64, Int64, Utf8};
    let time = || timestamp(None).data_type();
    let kinds: [(_, _, Add); 3] = [
        ("tally_of", vec![Int64, Float64, Utf8, Float64, time()], add_tasks),
        ("tally_of_sums", vec![Int64, Float64, Float64, Float64, time()], add_sums),
        ("merged", vec![TALLY], add_tallies),
    ];
    kinds.map(|(name, arguments, add)| {
        let accumulator =
            Arc::new(move |_: AccumulatorArgs<'_>| Ok(Box::new(Tallying { tally: Tally::default(), add }) as _));
        create_udaf(name, arguments, TALLY.into(), Volatility::Immutable, accumulator, vec![TALLY].into())
    })
}

/// NULL reads as an empty tally.
pub(super) fn tallies(column: &ArrayRef) -> impl Iterator<Item = Result<Tally>> {
    column.as_binary::<i64>().iter().map(|bytes| {
        bytes.map_or(Some(Tally::default()), Tally::from_bytes).ok_or_else(|| exec_datafusion_err!("that is no tally"))
    })
}

fn add_tasks(tally: &mut Tally, columns: &[ArrayRef]) -> Result<()> {
    for (outcome, weight, session, usd, start) in izip!(
        columns[0].as_primitive::<Int64Type>(),
        columns[1].as_primitive::<Float64Type>(),
        columns[2].as_string::<i32>(),
        columns[3].as_primitive::<Float64Type>(),
        columns[4].as_primitive::<TimestampMicrosecondType>(),
    ) {
        if let Some((outcome, weight)) = outcome.zip(weight) {
            tally.add(Outcome(outcome), weight, session.map(|id| xxh3_64(id.as_bytes())), usd, start);
        }
    }
    Ok(())
}

fn add_sums(tally: &mut Tally, columns: &[ArrayRef]) -> Result<()> {
    let [counts, weights, squares] = [1, 2, 3].map(|index| columns[index].as_primitive::<Float64Type>());
    let starts = columns[4].as_primitive::<TimestampMicrosecondType>();
    for row in izip!(columns[0].as_primitive::<Int64Type>(), counts, weights, squares, starts) {
        if let (Some(outcome), Some(count), Some(weight), Some(square), start) = row {
            tally.add_sums(Outcome(outcome), count, [weight, square], start);
        }
    }
    Ok(())
}

fn add_tallies(tally: &mut Tally, columns: &[ArrayRef]) -> Result<()> {
    for other in tallies(&columns[0]) {
        tally.merge(&other?);
    }
    Ok(())
}

#[derive(Debug)]
struct Tallying {
    tally: Tally,
    add: Add,
}

impl Accumulator for Tallying {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        (self.add)(&mut self.tally, columns)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        add_tallies(&mut self.tally, states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::LargeBinary(Some(self.tally.to_bytes())))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.tally.memory()
    }
}
