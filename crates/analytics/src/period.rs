//! The stretch of time that a query covers, as users write it.

use std::time::Duration;

use tracelake_model::Time;

use crate::AnalyticsError;
use crate::error::Result;

/// `[since, until)`, by the time that tasks started. The default is all time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Reads a time, a date in UTC, `now`, or an age such as `24h`.
pub fn parse_moment(text: &str, now: Time) -> Result<Time> {
    parse_local_moment(text, now, chrono_tz::UTC)
}

/// As [`parse_moment`], with a date or a time that names no offset read in `zone`.
pub fn parse_local_moment(text: &str, now: Time, zone: chrono_tz::Tz) -> Result<Time> {
    if let Ok(date) = text.parse() {
        return Ok(crate::calendar::start_of(date, zone));
    }
    let age = if text == "now" { Some(Duration::ZERO) } else { humantime::parse_duration(text).ok() };
    let time = age.map(|age| now.minus(age)).or_else(|| tracelake_decode::parse_time(text, zone, None).ok());
    time.ok_or_else(|| {
        AnalyticsError::Usage(format!(
            "`{text}` is not a time (2026-11-02T09:00:00Z), a date (2026-11-02) or an age (24h)"
        ))
    })
}
