//! The scalar functions that know the lake's eras.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, StringArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDF;
use itertools::izip;
use serde::{Deserialize, Serialize};
use tracelake_model::{Row, Task};
use tracelake_stats::success::{Discernment, Eras, Line, Outcome, ReviewPlan, Success, Tally, Windows};

use super::figures;
use super::sightings::{COLUMNS, OF_AN_OUTCOME, sightings};
use super::tally::{TALLY, tallies};
use crate::functions::{misuse, scalar};
use crate::nested::lists_of;

/// In SQL each has its name in snake case.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Estimator {
    OutcomeOf,
    EraOf,
    IsCurrent,
    IsSuperseded,
    BasisOf,
    JudgesOf,
    LabelOf,
    IsHealthy,
    ShareOf,
    SuccessOf,
    InWindows,
    LineOf,
    EstimateOf,
    StandsFor,
    CorrectedLabel,
    ReviewPlan,
    DiscernmentOf,
}

/// More windows than this for one group would not fit in memory.
const MOST_WINDOWS: usize = 2_000_000;

impl Estimator {
    pub(crate) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub(crate) fn function(self, eras: Arc<Eras>) -> ScalarUDF {
        let name = serde_json::json!(self);
        let name = name.as_str().unwrap_or_default();
        let numbers = DataType::new_list(DataType::Float64, true);
        let figure = figures::successes(&[]).data_type().clone();
        let make = |arguments, result, compute: fn(&Eras, &[ArrayRef]) -> Result<ArrayRef>| {
            let eras = eras.clone();
            scalar(name, arguments, result, move |columns| compute(&eras, columns))
        };
        let of_outcome = |result, compute| make(vec![DataType::Int64], result, compute);
        let on_a_line = |compute| make(vec![DataType::Int64, numbers.clone()], DataType::Float64, compute);
        match self {
            Self::OutcomeOf => {
                let schema = Task::schema();
                let fields = COLUMNS[..OF_AN_OUTCOME].iter().filter_map(|name| schema.field_with_name(name).ok());
                make(fields.map(|field| field.data_type().clone()).collect(), DataType::Int64, |eras, columns| {
                    let mut outcome_of = eras.outcomes();
                    Ok(Arc::new(sightings(columns).map(|task| Some(outcome_of(&task?).0)).collect::<Int64Array>()))
                })
            }
            Self::EraOf => of_outcome(DataType::Int64, |_, columns| {
                each::<Int64Array, _>(columns, |outcome| Some(outcome.era() as i64))
            }),
            Self::IsCurrent => of_outcome(DataType::Boolean, |eras, columns| {
                each::<BooleanArray, _>(columns, |outcome| Some(eras.era(outcome).is_current))
            }),
            Self::BasisOf => of_outcome(DataType::Utf8, |eras, columns| {
                each::<StringArray, _>(columns, |outcome| Some(eras.era(outcome).basis.as_str()))
            }),
            Self::JudgesOf => of_outcome(DataType::Utf8, |eras, columns| {
                each::<StringArray, _>(columns, |outcome| eras.era(outcome).uncorrected_judges())
            }),
            Self::IsSuperseded => of_outcome(DataType::Boolean, |eras, columns| {
                each::<BooleanArray, _>(columns, |outcome| Some(eras.era(outcome).is_superseded))
            }),
            Self::LabelOf => of_outcome(DataType::Boolean, |eras, columns| {
                each::<BooleanArray, _>(columns, |outcome| eras.era(outcome).label(outcome))
            }),
            Self::IsHealthy => of_outcome(DataType::Boolean, |_, columns| {
                each::<BooleanArray, _>(columns, |outcome| Some(outcome.is_healthy()))
            }),
            Self::ShareOf => of_outcome(DataType::Float64, |_, columns| {
                each::<Float64Array, _>(columns, |outcome| Some(outcome.share()))
            }),
            Self::SuccessOf => make(vec![TALLY], figure, |eras, columns| {
                let rows = tallies(&columns[0]).map(|tally| Ok((None, Success::of(&tally?, eras))));
                Ok(figures::successes(&rows.collect::<Result<Vec<_>>>()?))
            }),
            Self::InWindows => {
                let arguments =
                    vec![DataType::new_list(TALLY, true), DataType::Int64, DataType::Int64, DataType::Int64];
                make(arguments, DataType::new_list(figure, true), in_windows)
            }
            Self::LineOf => make(vec![TALLY], numbers.clone(), |eras, columns| {
                let line = |tally: Tally| Line::of(&tally, eras).map(|line| <[f64; 5]>::from(line).map(Some));
                let lines = tallies(&columns[0]).map(|tally| tally.map(line)).collect::<Result<Vec<_>>>()?;
                Ok(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lines)))
            }),
            Self::EstimateOf => on_a_line(|_, columns| each_on_its_line(columns, Line::estimate)),
            Self::StandsFor => on_a_line(|_, columns| each_on_its_line(columns, Line::stands_for)),
            Self::CorrectedLabel => on_a_line(|_, columns| each_on_its_line(columns, Line::corrected_label)),
            Self::ReviewPlan => {
                make(vec![TALLY, DataType::Float64], figures::plans(&[]).data_type().clone(), |eras, columns| {
                    Ok(figures::plans(&with_number(columns, |tally, width| ReviewPlan::of(tally, eras, width))?))
                })
            }
            Self::DiscernmentOf => {
                make(vec![TALLY, DataType::Float64], figures::discernments(&[]).data_type().clone(), |eras, columns| {
                    Ok(figures::discernments(&with_number(columns, |tally, margin| {
                        Discernment::of(tally, eras, margin)
                    })?))
                })
            }
        }
    }
}

fn each<A, T>(columns: &[ArrayRef], value: impl Fn(Outcome) -> Option<T>) -> Result<ArrayRef>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    let outcomes = columns[0].as_primitive::<Int64Type>().iter();
    Ok(Arc::new(outcomes.map(|outcome| value(Outcome(outcome?))).collect::<A>()))
}

fn each_on_its_line(columns: &[ArrayRef], value: fn(&Line, Outcome) -> Option<f64>) -> Result<ArrayRef> {
    let lines = columns[1].as_list::<i32>();
    let numbers = lines.values().as_primitive::<Float64Type>().values();
    let of_row = |(row, outcome): (usize, Option<i64>)| {
        let first = lines.is_valid(row).then(|| lines.value_offsets()[row] as usize)?;
        value(&Line::from(*numbers[first..].first_chunk()?), Outcome(outcome?))
    };
    Ok(Arc::new(columns[0].as_primitive::<Int64Type>().iter().enumerate().map(of_row).collect::<Float64Array>()))
}

fn with_number<T>(columns: &[ArrayRef], compute: impl Fn(&Tally, f64) -> T) -> Result<Vec<T>> {
    let rows = tallies(&columns[0]).zip(columns[1].as_primitive::<Float64Type>());
    rows.map(|(tally, number)| Ok(compute(&tally?, number.unwrap_or(f64::NAN)))).collect()
}

/// `in_windows(tallies, length, step, last_second)`. No window's edge may cut through a tally's tasks. Tasks that have
/// no time give a figure without an end, and so do all the tasks if there is no length.
fn in_windows(eras: &Eras, columns: &[ArrayRef]) -> Result<ArrayRef> {
    let [lengths, steps, lasts] = [1, 2, 3].map(|index| columns[index].as_primitive::<Int64Type>());
    let mut rows = Vec::new();
    let mut counts = Vec::new();
    for (slices, length, step, last_second) in izip!(columns[0].as_list::<i32>().iter(), lengths, steps, lasts) {
        let windows = length.zip(step).zip(last_second).filter(|((length, step), _)| *length > 0 && *step > 0);
        let mut timed = Vec::new();
        let mut untimed = Tally::default();
        for slice in slices.iter().flat_map(tallies) {
            let slice = slice?;
            if windows.is_some() && slice.times.is_some() { timed.push(slice) } else { untimed.merge(&slice) }
        }
        let before = rows.len();
        if let Some(((length, step), last_second)) = windows {
            let is_whole = Windows { length, step, last_second }.visit(timed, |end, tally| {
                rows.push((Some(end), Success::of(tally, eras)));
                rows.len() - before < MOST_WINDOWS
            });
            if !is_whole {
                return Err(misuse(format!("that makes over {MOST_WINDOWS} windows; take a longer step")));
            }
        }
        if !untimed.is_empty() {
            rows.push((None, Success::of(&untimed, eras)));
        }
        counts.push(rows.len() - before);
    }
    lists_of(figures::successes(&rows), counts)
}
