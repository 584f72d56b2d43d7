//! The cost report's figures: `queries/report/` gives the sums, `change` splits the difference between the periods
//! into causes, and the `explain` module finds the slices behind it.

mod change;
mod request;
mod savings;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use serde::Deserialize;
use tracelake_derive::Freshness;
use tracelake_model::Time;
use tracelake_model::figures::{
    CalendarUnit, Conditions, CostFigures, Coverage, Day, Projection, SpendBy, Totals, Wording,
};
use tracelake_query::{Arguments, Engine, Period, Result, Scope, Session, step_of, task_text};
use tracelake_store::Marker;

use self::request::extent;
pub use self::request::{ReportRequest, period};
use crate::calendar::{LocalPeriod, date_of};
use crate::explain::{Measure, Question, Side, answer};
use crate::sql::query;

/// A report warns once the data is further behind than this.
const TOLERATED_LAG: Duration = Duration::from_secs(120);
/// Too little of a period says nothing about the rest of the month.
const SHORTEST_BASIS: Duration = Duration::from_secs(24 * 3600);
const ATTEMPTS: usize = 3;

#[derive(Deserialize)]
struct DayRow {
    is_current: Option<bool>,
    is_in_month: bool,
    date: String,
    tasks: u64,
    usd: Option<f64>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Price,
    Success,
    Unpriced,
}

/// A row of `sources.sql`.
#[derive(Deserialize)]
struct Source {
    subject: Subject,
    source: String,
    amount: f64,
}

/// Each dimension in `by` gets a table of its own.
pub async fn figures(
    engine: &Engine,
    period: LocalPeriod,
    by: &[String],
    wording: Wording,
) -> Result<(CostFigures, Coverage)> {
    engine.check_dimensions(by).await?;
    // `calls` is committed just before `tasks`, and a report that began between the two would not add up.
    for _ in 1..ATTEMPTS {
        let (figures, coverage) = report_once(engine, period, by, wording).await?;
        if figures.current.calls_agree() && figures.previous.calls_agree() {
            return Ok((figures, coverage));
        }
    }
    report_once(engine, period, by, wording).await
}

async fn report_once(
    engine: &Engine,
    period: LocalPeriod,
    by: &[String],
    wording: Wording,
) -> Result<(CostFigures, Coverage)> {
    let lake = engine.lake();
    let now = lake.now();
    let zone = period.zone;
    let before = period.previous();
    let freshness = Freshness::of(lake, engine.rules()).await?;
    let as_of = freshness.complete_until().clamp(period.since, period.until);
    let month = LocalPeriod::containing(Time(as_of.0 - 1).max(period.since), CalendarUnit::Month, zone);
    let whole = LocalPeriod { since: before.since.min(month.since), ..period };

    let both = engine.session(Period::from(whole).into())?;
    let tasks_version = both.pin(&lake.tasks).await?.version;
    both.pin(&lake.calls).await?;
    let current = engine.session(Period::from(period).into())?.pinned_like(&both);
    add_days(&both, whole, [before, period, month])?;
    let arguments = &Arguments::of(period.into())
        .with_time("previous_since", Some(before.since))
        .with_time("previous_until", Some(before.until));
    both.add_result("daily", query!("report/daily"), arguments).await?;
    both.add_result("billed", query!("report/billed"), arguments).await?;

    let totals = async |is_current: bool| {
        let rows =
            both.rows::<Totals>(query!("report/totals"), &arguments.clone().with("is_current", is_current)).await?;
        Result::Ok(rows.into_iter().next().unwrap_or_default())
    };
    let days = both.rows::<DayRow>(query!("report/days"), arguments).await?;
    let extent = extent(engine).await?;
    let days_of = |is_current| {
        days.iter()
            .filter(|row| row.is_current == Some(is_current))
            .map(|row| Day { date: row.date.clone(), tasks: row.tasks, usd: row.usd })
            .collect()
    };
    let sources = both.rows::<Source>(query!("report/sources"), arguments).await?;
    let sources_of = |subject: Subject| {
        sources.iter().filter(|row| row.subject == subject).map(|row| (row.source.clone(), row.amount.into())).collect()
    };
    let this = totals(true).await?;
    let previous = totals(false).await?;
    let month_to_date = days.iter().filter(|row| row.is_in_month).filter_map(|row| row.usd).sum();
    let covered_from = extent.first.filter(|first| period.is_well_under_way_at(*first)).unwrap_or(period.since);
    let projection = this
        .total_usd
        .filter(|_| this.tasks > 0)
        .and_then(|spent| project(month, month_to_date, spent, covered_from, as_of));
    let rest_of_month = projection.as_ref().map(|_| as_of.millis_since(month.until) / covered_from.millis_since(as_of));
    let spend_by = async |session: &Session, column: &str| {
        session
            .rows(
                &query!("report/spend_by").replace("{column}", column),
                &Arguments::default().with("rest_of_month", rest_of_month),
            )
            .await
    };
    let mut by_dimension = Vec::new();
    for dimension in by.iter().unique() {
        let scope = Scope { computed: vec![task_text(dimension)?.alias("dimension")], ..Period::from(whole).into() };
        let session = engine.session(scope)?.pinned_like(&both);
        add_days(&session, whole, [before, period, month])?;
        session.add_result("daily", query!("report/by_dimension"), arguments).await?;
        by_dimension.push(SpendBy { dimension: dimension.clone(), rows: spend_by(&session, "dimension").await? });
    }
    let mut explanation = None;
    if this.tasks > 0 && previous.tasks > 0 {
        let sides = [before, period].map(|period| Side::during(period.name(), period.into()));
        let question = Question::new(
            Measure::parse("spend")?,
            sides,
            Period { since: Some(before.since), until: Some(period.until) },
        );
        explanation = Some(answer(engine, &both, &question, wording).await?);
    }

    let figures = CostFigures {
        by: by_dimension,
        explanation,
        savings: savings::find(&current, arguments, this.total_usd.unwrap_or_default()).await?,
        previous_total_usd: previous.total_usd,
        change: match this.total_usd.and(previous.total_usd) {
            Some(_) => Some(change::explain(
                both.rows(query!("report/groups"), arguments).await?,
                both.rows(query!("report/purchases"), arguments).await?,
            )),
            None => None,
        },
        projection,
        distribution: current.rows(query!("report/distribution"), arguments).await?.pop().unwrap_or_default(),
        histogram: current.rows(&query!("cost_histogram").replace("{by}", ""), arguments).await?,
        days: days_of(true),
        previous_days: days_of(false),
        by_agent: spend_by(&both, "agent").await?,
        by_task_type: spend_by(&both, "task_type").await?,
        by_model: both.rows(query!("report/models"), arguments).await?,
        by_release: spend_by(&both, "release").await?,
        top_users: both.rows(query!("report/users"), arguments).await?,
        losses: current.rows(query!("report/losses"), arguments).await?,
        costliest_tasks: current.rows(query!("report/costliest"), arguments).await?,
        judges: current.rows(query!("report/judges"), arguments).await?,
        conditions: Conditions {
            period: period.name(),
            dates: period.dates(),
            previous_period: before.name(),
            timezone: zone.to_string(),
            since: period.since.to_string(),
            until: period.until.to_string(),
            previous_since: before.since.to_string(),
            previous_until: Some(before.until.to_string()),
            generated_at: now.floor(Duration::from_secs(1)).to_string(),
            price_catalogue: engine.rules().catalogue.to_string(),
            user_prices: engine.rules().prices.len(),
            tasks_version,
            spend_by_price_source: sources_of(Subject::Price),
            tasks_by_success_source: sources_of(Subject::Success),
            unpriced_calls_by_model: sources_of(Subject::Unpriced),
            untimed_tasks: extent.untimed_tasks,
        },
        current: this,
        previous,
    };
    let begins_within = |span: LocalPeriod| {
        let first = extent.first.filter(|first| span.is_well_under_way_at(*first))?;
        Some(first.to_utc().with_timezone(&zone).naive_local())
    };
    let coverage = Coverage {
        unit: period.unit(),
        is_month_to_date: period.is_month_to_date,
        is_period_open: now < period.until,
        is_behind: as_of.plus(TOLERATED_LAG) < now.min(period.until),
        begins_within_period: begins_within(period),
        begins_within_previous: begins_within(before),
        begins_within_month: begins_within(month).is_some(),
        has_other_rules: !freshness.follows_rules,
        lacks_calls: lake.calls.snapshot().await?.marker(&Marker::ExpiredBefore) > Some(before.since.0),
    };
    Ok((figures, coverage))
}

/// The table `days`, and the function that finds a time's row in it. A day that a period's edge cuts has two rows.
fn add_days(session: &Session, whole: LocalPeriod, [before, period, month]: [LocalPeriod; 3]) -> Result<()> {
    let mut starts: Vec<Time> = whole.day_starts().chain([before.since, before.until, period.since]).collect();
    starts.sort_unstable();
    starts.dedup();
    let flags = |flag: &dyn Fn(Time) -> Option<bool>| {
        Arc::new(starts.iter().map(|start| flag(*start)).collect::<BooleanArray>()) as ArrayRef
    };
    let dates = starts.iter().map(|start| date_of(*start, whole.zone).to_string());
    let days = RecordBatch::try_from_iter([
        ("day", Arc::new(Int64Array::from_iter_values(0..starts.len() as i64)) as ArrayRef),
        ("date", Arc::new(StringArray::from_iter_values(dates))),
        (
            "is_current",
            flags(&|start| {
                (start >= period.since || (before.since..before.until).contains(&start))
                    .then_some(start >= period.since)
            }),
        ),
        ("is_in_month", flags(&|start| Some((month.since..month.until).contains(&start)))),
    ])?;
    session.context().register_udf(step_of(starts));
    session.add_rows("days", days)
}

/// The month so far, and the rest of it at the rate of `spent` between `from` and `as_of`.
fn project(month: LocalPeriod, month_to_date_usd: f64, spent: f64, from: Time, as_of: Time) -> Option<Projection> {
    let days = |from: Time, to: Time| to.millis_since(from) / 86_400_000.0;
    // A day on which the clocks go forward is still a day.
    let is_long_enough = from.plus(SHORTEST_BASIS - Duration::from_secs(3600)) <= as_of;
    let daily_usd = spent / days(from, as_of);
    let days_left = days(as_of, month.until);
    is_long_enough.then(|| Projection {
        month: month.name(),
        month_to_date_usd,
        daily_usd,
        days_left,
        month_end_usd: month_to_date_usd + daily_usd * days_left,
    })
}
