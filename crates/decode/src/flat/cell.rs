//! One value of a flat record, and how it is read as each type.

use std::borrow::Cow;

use chrono_tz::Tz;
use tracelake_model::Time;

use crate::parse::{parse_count, parse_number, parse_time};
use crate::usage::count_from;
use crate::{Cause, DateOrder, DecimalMark, Mapping, Refusal};

pub(super) type Entry<'a> = (Cow<'a, str>, Cell<'a>);

#[derive(Debug, Clone)]
pub(super) enum Cell<'a> {
    Missing,
    Text(Cow<'a, str>),
    /// A JSON number, boolean, array or object, as it was written.
    Json(&'a str),
}

/// How one source writes times and numbers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Conventions {
    pub(super) zone: Tz,
    pub(super) date_order: Option<DateOrder>,
    pub(super) decimal: Option<DecimalMark>,
}

impl Conventions {
    pub(super) fn stated(mapping: &Mapping) -> Self {
        let decimal = mapping.decimal.or(Some(DecimalMark::Point));
        Self { zone: mapping.timezone.unwrap_or(Tz::UTC), date_order: mapping.date_order, decimal }
    }
}

impl Cell<'_> {
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Missing => "",
            Self::Text(text) => text,
            Self::Json(json) => json,
        }
    }

    pub(super) fn number(&self, conventions: Conventions) -> Result<f64, Refusal> {
        match self {
            Self::Json(json) => json
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .ok_or_else(|| Cause::BadValue.because("is not a number")),
            _ => parse_number(self.text(), conventions.decimal),
        }
    }

    pub(super) fn count(&self, conventions: Conventions) -> Result<i64, Refusal> {
        match self {
            Self::Json(json) if let Ok(count) = json.parse::<u32>() => Ok(count.into()),
            Self::Json(_) => count_from(self.number(conventions)?)
                .ok_or_else(|| Cause::BadValue.because("is not a whole number from 0 to a trillion")),
            _ => parse_count(self.text(), conventions.decimal),
        }
    }

    pub(super) fn time(&self, conventions: Conventions) -> Result<Time, Refusal> {
        parse_time(self.text(), conventions.zone, conventions.date_order)
    }
}
