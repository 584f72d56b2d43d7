//! The functions that our SQL needs beyond DataFusion's own. `docs/sql.md` lists those that users may rely on.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udaf, create_udf,
};
use tracelake_assemble::{Assembler, Rules};
use tracelake_model::{Time, Usage};
use tracelake_stats::canary::Sums;
use tracelake_stats::interval;
use xxhash_rust::xxh3::xxh3_64;

use crate::arguments::timestamp;
use crate::error::QueryError;

/// Those that hold no data, and so are the same in every process.
pub(crate) fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    let bounds: [(&str, Finish); 4] = [
        ("rate_low", |sums| interval::rate(sums).map(|[low, _]| low).into()),
        ("rate_high", |sums| interval::rate(sums).map(|[_, high]| high).into()),
        ("ratio_low", |sums| interval::ratio(sums).map(|[low, _]| low).into()),
        ("ratio_high", |sums| interval::ratio(sums).map(|[_, high]| high).into()),
    ];
    for (name, finish) in bounds {
        registry.register_udaf(over_units(name, 2, DataType::Float64, finish).into())?;
    }
    for aggregate in crate::success::aggregates() {
        registry.register_udaf(aggregate.into())?;
    }
    registry.register_udaf(crate::mode::aggregate().into())?;
    for function in [
        of_numbers("p_value", |[statistic, freedom]| interval::p_value(statistic?, freedom)),
        of_numbers("chance_of_all", |[wanted, total, draws]| interval::chance_of_all(wanted?, total?, draws?)),
        of_numbers("wilson_low", |[hits, tries]| Some(interval::wilson(hits? / tries?, tries?)?[0])),
        of_numbers("wilson_high", |[hits, tries]| Some(interval::wilson(hits? / tries?, tries?)?[1])),
        hash_share(),
        insist(),
        crate::containment::jsonb_contains(),
        crate::conversation::conversation(),
        crate::search::mentions(),
    ] {
        registry.register_udf(function.into())?;
    }
    Ok(())
}

pub(crate) fn scalar(
    name: &str,
    arguments: Vec<DataType>,
    result: DataType,
    compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let call =
        move |values: &[ColumnarValue]| compute(&ColumnarValue::values_to_arrays(values)?).map(ColumnarValue::Array);
    create_udf(name, arguments, result, Volatility::Immutable, Arc::new(call))
}

fn of_numbers<const N: usize>(name: &str, compute: fn([Option<f64>; N]) -> Option<f64>) -> ScalarUDF {
    scalar(name, vec![DataType::Float64; N], DataType::Float64, move |columns| {
        let number =
            |column: &ArrayRef, row| column.is_valid(row).then(|| column.as_primitive::<Float64Type>().value(row));
        let rows = (0..columns[0].len()).map(|row| compute(std::array::from_fn(|index| number(&columns[index], row))));
        Ok(Arc::new(rows.collect::<Float64Array>()))
    })
}

/// `hash_share(text)`: a number from 0 up to 1 that looks random, and is always the same for the same text.
fn hash_share() -> ScalarUDF {
    scalar("hash_share", vec![DataType::Utf8], DataType::Float64, |columns| {
        let share = |text: &str| (xxh3_64(text.as_bytes()) >> 11) as f64 / (1_u64 << 53) as f64;
        Ok(Arc::new(columns[0].as_string::<i32>().iter().map(|text| text.map(share)).collect::<Float64Array>()))
    })
}

pub(crate) fn misuse(message: String) -> DataFusionError {
    DataFusionError::External(Box::new(QueryError::Usage(message)))
}

/// `insist(condition, message)`: true, or else the query fails with the message.
fn insist() -> ScalarUDF {
    scalar("insist", vec![DataType::Boolean, DataType::Utf8], DataType::Boolean, |columns| {
        match columns[0].as_boolean().iter().position(|holds| holds != Some(true)) {
            Some(row) => Err(misuse(columns[1].as_string::<i32>().value(row).into())),
            None => Ok(Arc::new(BooleanArray::from(vec![true; columns[0].len()]))),
        }
    })
}

/// `cost_on(model, time, calls, input, cache_read, cache_write, cache_write_1h, output, reasoning, web_searches,
/// audio_input, audio_cache_read, audio_output, image_input, image_output)`. It `insists` on a price. `known_cost_on` does not,
/// and is NULL for a model that has none.
pub(crate) fn cost_on(rules: &Rules, insists: bool) -> ScalarUDF {
    let assembler = Mutex::new(Assembler::new(rules.clone()));
    let arguments = [vec![DataType::Utf8, timestamp(None).data_type()], vec![DataType::Int64; 13]].concat();
    scalar(if insists { "cost_on" } else { "known_cost_on" }, arguments, DataType::Float64, move |columns| {
        let mut assembler = assembler.lock().unwrap_or_else(PoisonError::into_inner);
        let models = columns[0].as_string::<i32>().iter().zip(columns[1].as_primitive::<TimestampMicrosecondType>());
        let quote = |(row, (model, time)): (usize, (Option<&str>, Option<i64>))| {
            let [
                calls,
                input,
                cache_read,
                cache_write,
                cache_write_1h,
                output,
                reasoning,
                web_searches,
                audio_input,
                audio_cache_read,
                audio_output,
                image_input,
                image_output,
            ] = std::array::from_fn(|index| {
                let column = columns[index + 2].as_primitive::<Int64Type>();
                column.is_valid(row).then(|| column.value(row))
            });
            let usage = Usage {
                input,
                cache_read,
                cache_write,
                cache_write_1h,
                output,
                reasoning,
                web_searches,
                audio_input,
                audio_cache_read,
                audio_output,
                image_input,
                image_output,
            };
            let Some((model, time)) = model.zip(time).filter(|_| usage.is_reported()) else { return Ok(None) };
            let unknown = || {
                misuse(format!(
                    "no price is known for `{model}`; see `SELECT DISTINCT model FROM prices`, or add a [[price]]"
                ))
            };
            let usd = assembler.quote(model, usage, calls.unwrap_or(1), Time(time));
            if usd.is_none() && insists { Err(unknown()) } else { Ok(usd) }
        };
        Ok(Arc::new(models.enumerate().map(quote).collect::<Result<Float64Array>>()?))
    })
}

/// `price_catalogue()`: the name and the date of the catalogue in use.
pub(crate) fn price_catalogue(name: String) -> ScalarUDF {
    let call = move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(name.as_str().into()));
    create_udf("price_catalogue", Vec::new(), DataType::Utf8, Volatility::Immutable, Arc::new(call))
}

pub(crate) fn step_of(starts: Vec<Time>) -> ScalarUDF {
    scalar("step_of", vec![DataType::Int64], DataType::Int64, move |columns| {
        let step = |micros: i64| starts.partition_point(|start| start.0 <= micros).saturating_sub(1) as i64;
        let steps: Int64Array = columns[0].as_primitive::<Int64Type>().unary(step);
        Ok(Arc::new(steps))
    })
}

/// `not_among(id)`: true unless `ids` has it.
pub(crate) fn not_among(ids: Arc<foldhash::HashSet<String>>) -> ScalarUDF {
    scalar("not_among", vec![DataType::Utf8], DataType::Boolean, move |columns| {
        Ok(Arc::new(BooleanArray::from_unary(columns[0].as_string::<i32>(), |id| !ids.contains(id))))
    })
}

/// `moments(n, x, y)`: a [`Sums`] as a list. NULL counts as zero.
pub fn moments() -> AggregateUDF {
    over_units("moments", 3, DataType::new_list(DataType::Float64, true), as_list)
}

type Finish = fn(&Sums) -> ScalarValue;

fn as_list(sums: &Sums) -> ScalarValue {
    let numbers = <[f64; 10]>::from(*sums).map(ScalarValue::from);
    ScalarValue::List(ScalarValue::new_list_nullable(&numbers, &DataType::Float64))
}

/// An aggregate of `(n, x, y)`, or of `(y, x)` over the rows that have both.
fn over_units(name: &str, arguments: usize, result: DataType, finish: Finish) -> AggregateUDF {
    let accumulator =
        Arc::new(move |_: AccumulatorArgs<'_>| Ok(Box::new(Moments { sums: Sums::default(), finish }) as _));
    let state = vec![DataType::new_list(DataType::Float64, true)];
    create_udaf(
        name,
        vec![DataType::Float64; arguments],
        result.into(),
        Volatility::Immutable,
        accumulator,
        state.into(),
    )
}

#[derive(Debug)]
struct Moments {
    sums: Sums,
    finish: Finish,
}

impl Accumulator for Moments {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let numbers = |index: usize| columns[index].as_primitive::<Float64Type>().iter();
        if columns.len() == 2 {
            let units = numbers(0).zip(numbers(1)).filter_map(|(y, x)| y.zip(x));
            units.for_each(|(y, x)| self.sums.add_unit(1.0, x, y));
        } else {
            let [n, x, y] = [0, 1, 2].map(|index| numbers(index).map(Option::unwrap_or_default));
            n.zip(x).zip(y).for_each(|((n, x), y)| self.sums.add_unit(n, x, y));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            let sums = <[f64; 10]>::try_from(&state.as_primitive::<Float64Type>().values()[..]).unwrap_or_default();
            self.sums.add(&sums.into(), 1.0);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![as_list(&self.sums)])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok((self.finish)(&self.sums))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
