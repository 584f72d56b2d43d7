//! The cost report: `queries/report/` gives the sums, `change` explains them, `summary` puts them into sentences, and
//! `document` lays them out for `render`.

mod change;
mod chart;
mod document;
mod figures;
mod render;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use chrono_tz::Tz;
use serde::Deserialize;
use tracelake_assemble::CATALOGUE_VERSION;
use tracelake_model::Time;

pub use self::figures::CostReport;
use self::figures::{Conditions, Day, Projection, Row, Totals};
use crate::calendar::{CalendarUnit, LocalPeriod, date_of};
use crate::error::Result;
use crate::queries::query;
use crate::recipe::Recipe;
use crate::session::Session;
use crate::statement::Arguments;
use crate::{AnalyticsError, Engine, Period, parse_local_moment};

/// Too little of a period says nothing about the rest of the month.
const SHORTEST_BASIS: Duration = Duration::from_secs(24 * 3600);
const ATTEMPTS: usize = 3;

/// Which period to report on, as a user writes it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportRequest {
    pub week: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub timezone: Option<Tz>,
}

#[derive(Default, Deserialize)]
struct Extent {
    first: Option<Time>,
    last: Option<Time>,
    untimed_tasks: u64,
}

#[derive(Deserialize)]
struct DayRow {
    is_current: Option<bool>,
    is_in_month: bool,
    #[serde(flatten)]
    day: Day,
}

#[derive(Deserialize)]
struct Source {
    subject: String,
    source: String,
    amount: f64,
}

impl Engine {
    /// With no week or range, the last whole week; or the week of the newest task, if the lake has none in that one.
    pub async fn report_period(&self, request: &ReportRequest) -> Result<LocalPeriod> {
        let (zone, now) = (request.timezone.unwrap_or(Tz::UTC), self.lake.now());
        let moment =
            |text: &Option<String>| text.as_deref().map(|text| parse_local_moment(text, now, zone)).transpose();
        match (&request.week, moment(&request.since)?, moment(&request.until)?) {
            (Some(week), None, None) => LocalPeriod::week(week, zone),
            (Some(_), ..) => Err(AnalyticsError::Usage("give either a week or a range, not both".into())),
            (None, Some(since), until) => LocalPeriod::between(since, until.unwrap_or(now), zone),
            (None, None, Some(until)) => {
                let first = self.extent().await?.first.unwrap_or(until).min(Time(until.0.saturating_sub(1)));
                LocalPeriod::between(LocalPeriod::containing(first, CalendarUnit::Day, zone).since, until, zone)
            }
            (None, None, None) => {
                let week = |time| LocalPeriod::containing(time, CalendarUnit::Week, zone);
                let (usual, Extent { first, last, .. }) = (week(now).previous(), self.extent().await?);
                Ok(first
                    .zip(last)
                    .filter(|(first, last)| *last < usual.since || *first >= usual.until)
                    .map_or(usual, |(_, last)| week(last)))
            }
        }
    }

    pub async fn report(&self, period: LocalPeriod) -> Result<CostReport> {
        // `calls` is committed just before `tasks`, and a report that began between the two would not add up.
        for _ in 1..ATTEMPTS {
            let report = self.report_once(period).await?;
            if report.current.calls_agree() && report.previous.calls_agree() {
                return Ok(report);
            }
        }
        self.report_once(period).await
    }

    async fn extent(&self) -> Result<Extent> {
        let arguments = Arguments::default().with_time("now", Some(self.lake.now()));
        Ok(self
            .session(Period::default(), Vec::new())?
            .rows(query!("report/extent"), &arguments)
            .await?
            .pop()
            .unwrap_or_default())
    }

    async fn report_once(&self, period: LocalPeriod) -> Result<CostReport> {
        let (now, zone, before) = (self.lake.now(), period.zone, period.previous());
        let freshness = self.lake.freshness(&self.rules).await?;
        let as_of = freshness.complete_until().clamp(period.since, period.until);
        let month = LocalPeriod::containing(Time(as_of.0 - 1).max(period.since), CalendarUnit::Month, zone);
        let whole = LocalPeriod { since: before.since.min(month.since), ..period };

        let both = self.session(Period { since: Some(whole.since), until: Some(period.until) }, Vec::new())?;
        both.pin(&["tasks", "calls"]).await?;
        let current = both.narrowed(self, Period { since: Some(period.since), until: Some(period.until) })?;
        add_days(&both, whole, [before, period, month])?;
        let arguments = &Arguments::default()
            .with_time("since", Some(period.since))
            .with_time("previous_since", Some(before.since));
        both.add_result("daily", query!("report/daily"), arguments).await?;
        both.add_result("billed", query!("report/billed"), arguments).await?;

        let totals = async |is_current: bool| {
            let rows =
                both.rows::<Totals>(query!("report/totals"), &arguments.clone().with("is_current", is_current)).await?;
            Result::Ok(rows.into_iter().next().unwrap_or_default())
        };
        let spend_by = async |column: &str| {
            both.rows::<Row>(&query!("report/spend_by").replace("{column}", column), arguments).await
        };
        let (days, extent) = (both.rows::<DayRow>(query!("report/days"), arguments).await?, self.extent().await?);
        let days_of = |is_current| {
            days.iter().filter(|row| row.is_current == Some(is_current)).map(|row| row.day.clone()).collect()
        };
        let sources = both.rows::<Source>(query!("report/sources"), arguments).await?;
        let sources_of = |subject: &str| {
            sources
                .iter()
                .filter(|row| row.subject == subject)
                .map(|row| (row.source.clone(), row.amount.into()))
                .collect()
        };
        let (this, previous) = (totals(true).await?, totals(false).await?);
        let month_to_date = days.iter().filter(|row| row.is_in_month).filter_map(|row| row.day.usd).sum();
        let covered_from = extent.first.filter(|first| period.is_well_under_way_at(*first)).unwrap_or(period.since);

        let mut report = CostReport {
            title: format!("Agent spend, {}", period.name()),
            summary: Vec::new(),
            warnings: Vec::new(),
            previous_total_usd: previous.total_usd,
            change: match this.total_usd.and(previous.total_usd) {
                Some(_) => Some(change::explain(
                    both.rows(query!("report/groups"), arguments).await?,
                    both.rows(query!("report/purchases"), arguments).await?,
                )),
                None => None,
            },
            projection: this
                .total_usd
                .filter(|_| this.tasks > 0)
                .and_then(|spent| project(month, month_to_date, spent, covered_from, as_of)),
            distribution: current.rows(query!("report/distribution"), arguments).await?.pop().unwrap_or_default(),
            histogram: current.rows(&query!("cost_histogram").replace("{by}", ""), arguments).await?,
            days: days_of(true),
            previous_days: days_of(false),
            by_agent: spend_by("agent").await?,
            by_task_type: spend_by("task_type").await?,
            by_model: both.rows(query!("report/models"), arguments).await?,
            by_release: spend_by("release").await?,
            top_users: both.rows(query!("report/users"), arguments).await?,
            losses: current.rows(query!("report/losses"), arguments).await?,
            costliest_tasks: current.rows(query!("report/costliest"), arguments).await?,
            conditions: Conditions {
                period: period.name(),
                dates: period.dates(),
                previous_period: before.name(),
                timezone: zone.to_string(),
                since: period.since.to_string(),
                until: period.until.to_string(),
                previous_since: before.since.to_string(),
                generated_at: now.floor(Duration::from_secs(1)).to_string(),
                price_catalogue: format!("genai-prices {CATALOGUE_VERSION}"),
                user_prices: self.rules.prices.len(),
                tasks_version: both.version_of("tasks").unwrap_or(0),
                spend_by_price_source: sources_of("price"),
                tasks_by_success_source: sources_of("success"),
                unpriced_calls_by_model: sources_of("unpriced"),
                untimed_tasks: extent.untimed_tasks,
            },
            current: this,
            previous,
        };
        report.summary = summary::sentences(&report, period.unit());
        let coverage = summary::Coverage {
            period,
            month,
            now,
            as_of,
            first_task: extent.first,
            follows_rules: freshness.follows_rules,
            lacks_calls: self.lake.calls.snapshot().await?.expired_before() > Some(before.since),
        };
        report.warnings = summary::warnings(&report, &coverage);
        Ok(report)
    }
}

/// The table `days`, and the function that finds a time's row in it. A day that a period's edge cuts has two rows.
fn add_days(session: &Session, whole: LocalPeriod, [before, period, month]: [LocalPeriod; 3]) -> Result<()> {
    let mut starts: Vec<Time> = whole.day_starts().chain([before.since, period.since]).collect();
    starts.sort_unstable();
    starts.dedup();
    let flags = |flag: &dyn Fn(Time) -> Option<bool>| {
        Arc::new(starts.iter().map(|start| flag(*start)).collect::<BooleanArray>()) as ArrayRef
    };
    let dates = starts.iter().map(|start| date_of(*start, whole.zone).to_string());
    let days = RecordBatch::try_from_iter([
        ("day", Arc::new(Int64Array::from_iter_values(0..starts.len() as i64)) as ArrayRef),
        ("date", Arc::new(StringArray::from_iter_values(dates))),
        ("is_current", flags(&|start| (start >= before.since).then_some(start >= period.since))),
        ("is_in_month", flags(&|start| Some((month.since..month.until).contains(&start)))),
    ])?;
    session.context.register_udf(Recipe::StepOf(starts).into_function());
    session.add_rows("days", days)
}

/// The month so far, and the rest of it at the rate of `spent` between `from` and `as_of`.
fn project(month: LocalPeriod, month_to_date_usd: f64, spent: f64, from: Time, as_of: Time) -> Option<Projection> {
    let days = |from: Time, to: Time| to.millis_since(from) / 86_400_000.0;
    // A day on which the clocks go forward is still a day.
    let is_long_enough = from.plus(SHORTEST_BASIS - Duration::from_secs(3600)) <= as_of;
    let (daily_usd, days_left) = (spent / days(from, as_of), days(as_of, month.until));
    is_long_enough.then(|| Projection {
        month: month.name(),
        month_to_date_usd,
        daily_usd,
        days_left,
        month_end_usd: month_to_date_usd + daily_usd * days_left,
    })
}
