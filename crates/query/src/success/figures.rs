//! The structs that the functions give to SQL.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, StringArray};
use itertools::Itertools;
use tracelake_stats::success::{Discernment, ReviewPlan, Success};

use crate::nested::structs_of;

/// The columns of one struct, over some rows.
struct Columns<'a, T> {
    rows: &'a [T],
    columns: Vec<(&'static str, ArrayRef)>,
}

impl<'a, T> Columns<'a, T> {
    fn of(rows: &'a [T]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    fn with(mut self, name: &'static str, column: ArrayRef) -> Self {
        self.columns.push((name, column));
        self
    }

    fn number(self, name: &'static str, value: impl Fn(&T) -> Option<f64>) -> Self {
        let numbers: Float64Array =
            self.rows.iter().map(|row| value(row).filter(|number| number.is_finite())).collect();
        self.with(name, Arc::new(numbers))
    }

    fn text(self, name: &'static str, value: impl Fn(&T) -> String) -> Self {
        let texts: StringArray = self.rows.iter().map(|row| Some(value(row)).filter(|text| !text.is_empty())).collect();
        self.with(name, Arc::new(texts))
    }

    fn finish(self) -> ArrayRef {
        structs_of(self.columns)
    }
}

/// A window's end in seconds since 1970, if the figure is of one.
pub(super) type Windowed = (Option<i64>, Success);

pub(super) fn successes(rows: &[Windowed]) -> ArrayRef {
    Columns::of(rows)
        .number("end_second", |(end, _)| end.map(|second| second as f64))
        .number("tasks", |(_, success)| Some(success.tasks))
        .number("rate", |(_, success)| Some(success.rate?.value))
        .number("low", |(_, success)| Some(success.rate?.low))
        .number("high", |(_, success)| Some(success.rate?.high))
        .text("basis", |(_, success)| success.bases.iter().map(|basis| basis.as_str()).join("+"))
        .text("judged_by", |(_, success)| success.judges.iter().join(", "))
        .number("raw_rate", |(_, success)| success.raw_rate)
        .number("raw_worth", |(_, success)| success.raw_worth)
        .number("labelled", |(_, success)| Some(success.labelled))
        .number("reviews", |(_, success)| Some(success.reviews))
        .number("usd_per_success", |(_, success)| success.purchase.map(|bought| bought.usd / bought.successes))
        .number("usd_low", |(_, success)| success.purchase.and_then(|bought| Some(bought.usd / bought.bounds?[1])))
        .number("usd_high", |(_, success)| success.purchase.and_then(|bought| Some(bought.usd / bought.bounds?[0])))
        .number("per_usd", |(_, success)| success.purchase.map(|bought| bought.successes / bought.usd))
        .number("per_usd_low", |(_, success)| success.purchase.and_then(|bought| Some(bought.bounds?[0] / bought.usd)))
        .number("per_usd_high", |(_, success)| success.purchase.and_then(|bought| Some(bought.bounds?[1] / bought.usd)))
        .finish()
}

pub(super) fn plans(rows: &[Option<ReviewPlan>]) -> ArrayRef {
    Columns::of(rows)
        .number("reviews_needed", |plan| (*plan)?.reviews_needed)
        .number("is_by_verdict", |plan| Some(f64::from((*plan)?.is_by_verdict)))
        .number("fail_reviews", |plan| Some((*plan)?.reviews[0]))
        .number("pass_reviews", |plan| Some((*plan)?.reviews[1]))
        .number("fail_claim", |plan| Some((*plan)?.claims[0]))
        .number("pass_claim", |plan| Some((*plan)?.claims[1]))
        .finish()
}

pub(super) fn discernments(rows: &[Discernment]) -> ArrayRef {
    Columns::of(rows)
        .number("response", |judge| Some(judge.response))
        .number("least_of_margin", |judge| Some(judge.least_of_margin))
        .finish()
}
