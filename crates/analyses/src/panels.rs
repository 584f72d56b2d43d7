//! The dashboard's figures. Each comes with SQL that gives it again.

use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tracelake_model::{Row, Task, Time};
use tracelake_query::{Arguments, Engine, Period, Result, Session, task_text_as_sql, unknown};
use tracelake_stats::drift::WINDOW_SECONDS;
use tracelake_store::Lake;
use utoipa::ToSchema;

use crate::drift::{Metric, Observing};
use crate::selection::{Selection, check_is_text};
use crate::sql::query;

const STEPS: [i64; 12] = [10, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400];
const MOST_POINTS: i64 = 100;
/// `series.sql` has the same number.
const STEPS_IN_A_WINDOW: i64 = 4;
/// The pages that examine every task open on the longest of these ranges that has about this many tasks at most.
const QUICK_RANGES: [(&str, u64); 5] = [("30d", 720), ("7d", 168), ("24h", 24), ("6h", 6), ("1h", 1)];
const MOST_QUICK_TASKS: u64 = 300_000;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Panel {
    /// Gives the same rows through `/api/v1/sql`.
    sql: String,
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Map<String, Value>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Overview {
    step_seconds: i64,
    window_seconds: i64,
    totals: Panel,
    groups: Option<Panel>,
    series: Panel,
    histogram: Panel,
}

/// A row of `metrics.sql`. An agent or a release that is unknown has an empty name.
#[derive(Debug, Clone, Deserialize)]
pub struct AgentFigures {
    pub agent: String,
    pub release: String,
    pub tasks: f64,
    pub success_rate: Option<f64>,
    pub success_low: Option<f64>,
    pub success_high: Option<f64>,
    pub basis: Option<String>,
    pub cost_usd: Option<f64>,
    pub cost_per_success_usd: Option<f64>,
    pub reasoning_ratio: Option<f64>,
    pub p95_seconds: Option<f64>,
}

/// What the lake holds, as far as its log tells without a query.
pub struct Holdings {
    pub has_tasks: bool,
    pub newest_task: Option<Time>,
    /// One of the dashboard's ranges, such as `7d`.
    pub quick_range: &'static str,
}

impl Holdings {
    pub async fn of(lake: &Lake, now: Time) -> Result<Self> {
        let tasks = lake.tasks.snapshot().await?;
        let is_quick = |(_, hours): &(&str, u64)| {
            let since = now.minus(Duration::from_secs(3600 * hours));
            let files = tasks.files().iter().filter(|file| file.may_hold(Some(since), None));
            files.map(|file| file.rows).sum::<u64>() <= MOST_QUICK_TASKS
        };
        Ok(Self {
            has_tasks: !tasks.files().is_empty(),
            newest_task: tasks.newest(now),
            quick_range: QUICK_RANGES.into_iter().find(is_quick).map_or("1h", |(range, _)| range),
        })
    }
}

/// Runs a query under the limits that a user's own SQL has.
pub type Sandbox = Box<dyn Fn(String, Period) -> BoxFuture<'static, Result<Vec<Map<String, Value>>>> + Send + Sync>;

/// Makes panels of the same selection, from the same version of `tasks`.
pub struct Panels {
    engine: Engine,
    session: Session,
    selection: Selection,
    sandbox: Sandbox,
}

/// The seconds between points, such that the period has not too many.
async fn step(lake: &Lake, period: Period) -> Result<i64> {
    let now = lake.now();
    let (first, last) = match period.since {
        Some(since) => (Some(since), period.until.or(Some(now))),
        None => {
            let snapshot = lake.tasks.snapshot().await?;
            let newest = snapshot.newest(now);
            (snapshot.files().iter().filter_map(|file| file.oldest()).min(), period.until.or(newest))
        }
    };
    // A file with an untimed task has no range of times, and so says nothing.
    let seconds = first
        .zip(last)
        .map_or(MOST_POINTS * 86_400, |(first, last)| (last.min(now).millis_since(first) / 1000.0) as i64);
    Ok(STEPS.into_iter().find(|step| seconds / step <= MOST_POINTS).unwrap_or(seconds / MOST_POINTS))
}

impl Panels {
    pub async fn of(engine: Engine, selection: Selection, sandbox: Sandbox) -> Result<Self> {
        Ok(Self { session: selection.session(&engine).await?, engine, selection, sandbox })
    }

    async fn run(&self, query: &str, arguments: &Arguments) -> Result<Panel> {
        let Selection { filter, among, period, .. } = &self.selection;
        let sql = filter.written_into(&arguments.spelled_out(query), among)?;
        // A search may read any amount of text.
        let rows = if among.is_empty() {
            self.session.records(query, arguments).await?.objects().collect()
        } else {
            (self.sandbox)(sql.clone(), *period).await?
        };
        Ok(Panel { rows, sql })
    }

    pub async fn overview(&self, by: Option<&str>) -> Result<Overview> {
        if let Some(by) = by {
            check_is_text("grouping", by)?;
            self.engine.check_dimensions(&[by]).await?;
        }
        let by = by.map(task_text_as_sql).transpose()?;
        let by = by.as_deref();
        let lake = self.engine.lake();
        self.session.pin(&lake.tasks).await?;
        let step = step(lake, self.selection.period).await?;
        let arguments = Arguments::default().with("step", step).with_time("now", Some(lake.now()));
        let run = async |sql: &str, by: Option<&str>| {
            self.run(&sql.replace("{by}", "").replace("{name}", by.unwrap_or("'all'")), &arguments).await
        };
        let groups = async { Ok(if by.is_some() { Some(run(query!("dashboard/totals"), by).await?) } else { None }) };
        let (totals, groups, series, histogram) = futures::try_join!(
            run(query!("dashboard/totals"), None),
            groups,
            run(query!("dashboard/series"), by),
            run(query!("cost_histogram"), None)
        )?;
        Ok(Overview { step_seconds: step, window_seconds: STEPS_IN_A_WINDOW * step, totals, groups, series, histogram })
    }

    pub async fn facets(&self) -> Result<Panel> {
        self.run(query!("dashboard/facets"), &Arguments::default()).await
    }

    pub async fn count(&self) -> Result<Panel> {
        self.run(query!("dashboard/count"), &Arguments::default()).await
    }

    /// `sort` is a column, with `-` before it for descending.
    pub async fn task_page(&self, sort: Option<&str>, offset: u16) -> Result<Panel> {
        let sort = sort.unwrap_or("-start_time");
        let (column, direction) = sort.strip_prefix('-').map_or((sort, "ASC"), |column| (column, "DESC"));
        let columns: Vec<_> = Task::COLUMNS.iter().map(|(name, _)| *name).collect();
        if !columns.contains(&column) {
            return Err(unknown("task column", column, &columns));
        }
        let sql = query!("dashboard/tasks")
            .replace("{order}", &format!("{column} {direction}"))
            .replace("{offset}", &offset.to_string());
        self.run(&sql, &Arguments::default()).await
    }

    /// Without a task type, it is the series of the tasks that have none. `(all types)` takes every task.
    pub async fn drift_series(&self, task_type: Option<&str>, metric: &str) -> Result<Panel> {
        let metric = Metric::try_from(metric.to_owned())?;
        let arguments = Observing::default()
            .arguments()
            .with("step", step(self.engine.lake(), self.selection.period).await?.max(WINDOW_SECONDS))
            .with("task_type", task_type)
            .with("metric", metric.name())
            .with("denominator", metric.denominator().name())
            .with("is_amount", metric.is_amount());
        let series = query!("dashboard/drift_series")
            .replace("{inputs}", query!("drift/inputs"))
            .replace("{day_shares}", query!("drift/day_shares"))
            .replace("{sampled}", query!("drift/sampled"))
            .replace("{observations}", query!("drift/observations"));
        self.run(&series, &arguments).await
    }

    pub async fn latest_results(&self) -> Result<Panel> {
        self.run(query!("dashboard/results"), &Arguments::default()).await
    }

    pub async fn judges(&self) -> Result<Panel> {
        let Period { since, until } = self.selection.period;
        let arguments = Arguments::default()
            .with_time("since", since.or(Some(Time(0))))
            .with_time("until", until.or(Some(self.engine.lake().now())));
        self.run(query!("report/judges"), &arguments).await
    }
}

/// It covers a few agents and releases, however many there are.
pub async fn agent_figures(engine: &Engine, since: Time, longest_name: usize) -> Result<Vec<AgentFigures>> {
    let session = engine.session(Period { since: Some(since), until: None }.into())?;
    session.rows(query!("dashboard/metrics"), &Arguments::default().with("longest_name", longest_name as i64)).await
}
