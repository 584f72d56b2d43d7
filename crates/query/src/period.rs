//! The stretch of time that a query covers, as users write it.

use std::time::Duration;

use chrono::{NaiveDate, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use datafusion::logical_expr::{Expr, ident, lit};
use tracelake_model::Time;

use crate::arguments::timestamp;
use crate::error::{QueryError, Result};

/// `[since, until)`, by the time that tasks started. The default is all time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Period {
    /// Those that a time in this column meets if it is within the period.
    pub fn conditions_on(self, column: &str) -> Vec<Expr> {
        self.conditions(&ident(column))
    }

    pub(crate) fn conditions(self, time: &Expr) -> Vec<Expr> {
        let since = self.since.map(|since| time.clone().gt_eq(lit(timestamp(Some(since)))));
        let until = self.until.map(|until| time.clone().lt(lit(timestamp(Some(until)))));
        since.into_iter().chain(until).collect()
    }
}

/// Reads a time, a date in UTC, `now`, or an age such as `24h`.
pub fn parse_moment(text: &str, now: Time) -> Result<Time> {
    parse_local_moment(text, now, chrono_tz::UTC)
}

/// As [`parse_moment`], with a date or a time that names no offset read in `zone`.
pub fn parse_local_moment(text: &str, now: Time, zone: Tz) -> Result<Time> {
    if let Ok(date) = text.parse() {
        return Ok(start_of(date, zone));
    }
    let age = if text == "now" { Some(Duration::ZERO) } else { humantime::parse_duration(text).ok() };
    let time = age.map(|age| now.minus(age)).or_else(|| tracelake_decode::parse_time(text, zone, None).ok());
    time.ok_or_else(|| {
        QueryError::Usage(format!("`{text}` is not a time (2026-11-02T09:00:00Z), a date (2026-11-02) or an age (24h)"))
    })
}

/// The first instant of a local day, which is not midnight where the clocks skip that.
pub fn start_of(date: NaiveDate, zone: Tz) -> Time {
    let midnight = date.and_time(NaiveTime::MIN);
    let quarters = (0..200).filter_map(|quarter| midnight.checked_add_signed(TimeDelta::minutes(15 * quarter)));
    quarters
        .filter_map(|local| zone.from_local_datetime(&local).earliest())
        .next()
        .map_or_else(|| midnight.and_utc().into(), Into::into)
}
