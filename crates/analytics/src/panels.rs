//! The dashboard's figures. Each comes with SQL that gives it again.

use serde::Serialize;
use serde_json::{Map, Value};
use tracelake_model::{ColumnDescription, Row, Task, Time};
use tracelake_stats::drift::LEAST_TASKS;
use utoipa::ToSchema;

use crate::error::{Result, unknown};
use crate::queries::query;
use crate::session::Session;
use crate::statement::Arguments;
use crate::{Engine, Period, Selection};

const GROUPINGS: [&str; 5] = ["agent", "task_type", "release", "model", "environment"];
const STEPS: [i64; 12] = [10, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400];
const MOST_POINTS: i64 = 100;
/// `series.sql` has the same number.
const STEPS_IN_A_WINDOW: i64 = 4;
const DRIFT_WINDOW_SECONDS: i64 = 900;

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

async fn panel(session: &Session, sql: &str, arguments: &Arguments) -> Result<Panel> {
    Ok(Panel { rows: session.rows(sql, arguments).await?, sql: arguments.spelled_out(sql) })
}

impl Engine {
    pub fn columns(&self) -> Vec<ColumnDescription> {
        crate::catalogue::descriptions(&self.lake)
    }

    /// Seconds between points, such that the selection has not too many.
    async fn step(&self, period: Period) -> Result<i64> {
        let (now, snapshot) = (self.lake.now(), self.lake.tasks.snapshot().await?);
        let (mut first, mut last) = (period.since, period.until.or(period.since.map(|_| now)));
        if first.is_none() {
            let files = snapshot.files();
            (first, last) = (
                files.iter().filter_map(|file| file.oldest()).min(),
                last.or(files.iter().filter_map(|file| file.newest()).max()),
            );
        }
        // A file with an untimed task has no range of times, and so says nothing.
        let seconds = first
            .zip(last)
            .map_or(MOST_POINTS * 86_400, |(first, last)| (last.min(now).millis_since(first) / 1000.0) as i64);
        Ok(STEPS.into_iter().find(|step| seconds / step <= MOST_POINTS).unwrap_or(seconds / MOST_POINTS))
    }

    pub async fn overview(&self, selection: &Selection, by: Option<&str>) -> Result<Overview> {
        by.iter().try_for_each(|by| {
            GROUPINGS.contains(by).then_some(()).ok_or_else(|| unknown("grouping", by, &GROUPINGS))
        })?;
        let (session, step) = (self.session(selection.period, Vec::new())?, self.step(selection.period).await?);
        session.pin(&["tasks"]).await?;
        let arguments = selection.arguments.clone().with("step", step).with_time("now", Some(self.lake.now()));
        let run = async |sql: &str, by: Option<&str>| {
            let sql = sql.replace("{name}", by.unwrap_or("'all'")).replace("{by}", "");
            panel(&session, &selection.narrow(&sql), &arguments).await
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

    pub async fn facets(&self, selection: &Selection) -> Result<Panel> {
        panel(
            &self.session(selection.period, Vec::new())?,
            &selection.narrow(query!("dashboard/facets")),
            &selection.arguments,
        )
        .await
    }

    /// `sort` is a column, with `-` before it for descending.
    pub async fn task_page(&self, selection: &Selection, sort: Option<&str>, offset: u16) -> Result<Panel> {
        let sort = sort.unwrap_or("-start_time");
        let (column, direction) = sort.strip_prefix('-').map_or((sort, "ASC"), |column| (column, "DESC"));
        let columns: Vec<_> = Task::COLUMNS.iter().map(|(name, _)| *name).collect();
        columns.contains(&column).then_some(()).ok_or_else(|| unknown("task column", column, &columns))?;
        let sql = query!("dashboard/tasks")
            .replace("{order}", &format!("{column} {direction}"))
            .replace("{offset}", &offset.to_string());
        panel(&self.session(selection.period, Vec::new())?, &selection.narrow(&sql), &selection.arguments).await
    }

    /// Without a task type, the series of the tasks that have none.
    pub async fn drift_series(&self, selection: &Selection, task_type: Option<&str>, metric: &str) -> Result<Panel> {
        let step = self.step(selection.period).await?.max(DRIFT_WINDOW_SECONDS);
        let arguments = selection.arguments.clone().with("least_tasks", LEAST_TASKS as i64).with("step", step);
        let sql =
            query!("dashboard/drift_series").replace("{observations}", &selection.narrow(query!("drift/observations")));
        panel(
            &self.session(selection.period, Vec::new())?,
            &sql,
            &arguments.with("task_type", task_type).with("metric", metric),
        )
        .await
    }

    pub async fn latest_results(&self) -> Result<Panel> {
        panel(&self.session(Period::default(), Vec::new())?, query!("dashboard/results"), &Arguments::default()).await
    }

    /// For a few agents and releases, however many there are.
    pub async fn agent_figures(&self, since: Time, longest_name: usize) -> Result<Vec<Map<String, Value>>> {
        let session = self.session(Period { since: Some(since), until: None }, Vec::new())?;
        session.rows(query!("dashboard/metrics"), &Arguments::default().with("longest_name", longest_name as i64)).await
    }
}
