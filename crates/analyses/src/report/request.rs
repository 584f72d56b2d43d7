//! Which period a report is on.

use chrono_tz::Tz;
use serde::Deserialize;
use tracelake_model::Time;
use tracelake_model::figures::CalendarUnit;
use tracelake_query::{Arguments, Engine, QueryError, Result, Scope, parse_local_moment};

use crate::calendar::LocalPeriod;
use crate::sql::query;

/// Which period to report on, as a user writes it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportRequest {
    pub week: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    #[serde(skip)]
    pub month_to_date: bool,
    pub timezone: Option<Tz>,
}

#[derive(Default, Deserialize)]
pub(super) struct Extent {
    pub(super) first: Option<Time>,
    last: Option<Time>,
    pub(super) untimed_tasks: u64,
}

/// With no week or range, the last whole week; or the week of the newest task, if the lake has none in that one.
pub async fn period(engine: &Engine, request: &ReportRequest) -> Result<LocalPeriod> {
    let zone = request.timezone.unwrap_or(Tz::UTC);
    let now = engine.lake().now();
    let moment = |text: &Option<String>| text.as_deref().map(|text| parse_local_moment(text, now, zone)).transpose();
    match (&request.week, moment(&request.since)?, moment(&request.until)?) {
        (None, None, until) if request.month_to_date => Ok(LocalPeriod::month_up_to(until.unwrap_or(now), zone)),
        _ if request.month_to_date => Err(QueryError::Usage("a month to date takes no week and no start".into())),
        (Some(week), None, None) => LocalPeriod::week(week, zone),
        (Some(_), ..) => Err(QueryError::Usage("give either a week or a range, not both".into())),
        (None, Some(since), until) => LocalPeriod::between(since, until.unwrap_or(now), zone),
        (None, None, Some(until)) => {
            let first = extent(engine).await?.first.unwrap_or(until).min(Time(until.0.saturating_sub(1)));
            LocalPeriod::between(LocalPeriod::containing(first, CalendarUnit::Day, zone).since, until, zone)
        }
        (None, None, None) => {
            let week = |time| LocalPeriod::containing(time, CalendarUnit::Week, zone);
            let usual = week(now).previous();
            let Extent { first, last, .. } = extent(engine).await?;
            Ok(first
                .zip(last)
                .filter(|(first, last)| *last < usual.since || *first >= usual.until)
                .map_or(usual, |(_, last)| week(last)))
        }
    }
}

pub(super) async fn extent(engine: &Engine) -> Result<Extent> {
    let arguments = Arguments::default().with_time("now", Some(engine.lake().now()));
    let session = engine.session(Scope::default())?;
    Ok(session.rows(query!("report/extent"), &arguments).await?.pop().unwrap_or_default())
}
