//! Runs the queries that add up some hours' tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::drift::Window;

use super::Observing;
use super::division::Division;
use super::metric::Metric;
use super::present::{MOST_TASKS_AT_ONCE, Present, day_of, hour_of, hours_in};
use crate::sql::query;

/// Of an agent's tools, and of its error types. Far fewer are watched, so those are always among them.
const MOST_CATEGORIES_KEPT: i64 = 100;

/// One bin of `costs.sql` in one window: the window, the bin, and its `tasks`, `unit_ny` and `unit_yy`.
pub(super) type CostBin = (i64, i64, [f64; 3]);

/// An agent, and a task type or whatever else the division is by.
pub(super) type Kind = (Option<String>, Option<String>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sums {
    /// Each metric's windows are in order.
    pub(super) windows: BTreeMap<String, Vec<Window>>,
    pub(super) costs: Vec<CostBin>,
}

/// By hour.
pub(super) type Found = BTreeMap<i64, BTreeMap<Kind, Sums>>;

/// A row of `windows.sql`.
#[derive(Deserialize)]
struct WindowRow {
    agent: Option<String>,
    task_type: Option<String>,
    metric: Metric,
    window_index: i64,
    tasks: f64,
    unseen: f64,
    sum: f64,
    sum_of_squares: f64,
    unit_nn: f64,
    unit_ny: f64,
    unit_yy: f64,
}

/// A row of `sparse_days.sql`.
#[derive(Deserialize)]
struct DayRow {
    day: i64,
}

/// A row of `costs.sql`.
#[derive(Deserialize)]
struct CostRow {
    agent: Option<String>,
    task_type: Option<String>,
    window_index: i64,
    bin: i64,
    tasks: f64,
    unit_ny: f64,
    unit_yy: f64,
}

pub(super) async fn of_every_metric(
    present: &Present<'_>,
    hours: &BTreeSet<i64>,
    division: &Division,
) -> Result<Found> {
    if hours.is_empty() {
        return Ok(Found::new());
    }
    let is_by_type = *division == Division::TaskType;
    let most_categories = if is_by_type { MOST_CATEGORIES_KEPT } else { 0 };
    let arguments = Observing { least_tasks: 0, most_categories }.arguments();
    let session = present.session_of(hours, division).await?;
    session.narrow("calls", present.is_within("task_start_time", hours)).await?;
    session.add_view("inputs", query!("drift/inputs"), &arguments).await?;
    add_sampled(present, hours, division, &session).await?;
    if !is_by_type {
        // Within one hour, a value near the cut would make it only when it was busy.
        let whole_days = hours.iter().flat_map(|hour| hours_in(day_of(*hour))).collect();
        let whole_days = present.session_of(&whole_days, division).await?;
        session.add_frame("commonest", whole_days.plan(query!("drift/commonest"), &arguments).await?).await?;
        session.add_view("inputs", query!("drift/common_inputs"), &arguments).await?;
    }
    session.add_view("observations", query!("drift/observations"), &arguments).await?;

    let mut found = windows_in(&session).await?;
    let note = |row: CostRow| {
        let sums = found.entry(hour_of(row.window_index)).or_default().entry((row.agent, row.task_type)).or_default();
        sums.costs.push((row.window_index, row.bin, [row.tasks, row.unit_ny, row.unit_yy]));
    };
    session.for_each_row(query!("drift/costs"), &arguments, note).await?;
    Ok(found)
}

pub(super) async fn of_success(present: &Present<'_>, hours: &BTreeSet<i64>, division: &Division) -> Result<Found> {
    if hours.is_empty() {
        return Ok(Found::new());
    }
    let arguments = Observing::default().arguments();
    let session = present.session_of(hours, division).await?;
    session.add_view("inputs", query!("drift/inputs"), &arguments).await?;
    add_sampled(present, hours, division, &session).await?;
    session.add_view("observations", query!("drift/outcomes"), &arguments).await?;
    windows_in(&session).await
}

async fn add_sampled(
    present: &Present<'_>,
    hours: &BTreeSet<i64>,
    division: &Division,
    session: &Session,
) -> Result<()> {
    let none = Arguments::default();
    // The queries read their inputs many times, but one hour of a flood may be too large to keep.
    if present.task_count_in(hours) <= MOST_TASKS_AT_ONCE {
        session.add_frame("inputs", session.context().table("inputs").await?).await?;
    }
    // The rest of a day is read only if it is needed, since it is many times the hour.
    let mut sparse = BTreeSet::new();
    session.for_each_row(query!("drift/sparse_days"), &none, |row: DayRow| sparse.extend(hours_in(row.day))).await?;
    let whole_days = present.session_of(&sparse, division).await?;
    session.add_frame("day_shares", whole_days.plan(query!("drift/day_shares"), &none).await?).await?;
    session.add_view("sampled", query!("drift/sampled"), &none).await
}

async fn windows_in(session: &Session) -> Result<Found> {
    let mut found = Found::new();
    let note = |row: WindowRow| {
        let WindowRow { window_index: index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy, .. } = row;
        let sums = found.entry(hour_of(index)).or_default().entry((row.agent, row.task_type)).or_default();
        let windows = sums.windows.entry(row.metric.name().into()).or_default();
        windows.push(Window { index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy });
        windows.sort_by_key(|window| window.index);
    };
    session.for_each_row(query!("drift/windows"), &Arguments::default(), note).await?;
    Ok(found)
}
