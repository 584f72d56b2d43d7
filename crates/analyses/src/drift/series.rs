use std::collections::BTreeMap;

use serde::Deserialize;
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::drift::{Assessment, WINDOWS_PER_DAY, Window};

use super::metric::Metric;
use crate::sql::query;

pub(super) struct Series {
    pub(super) agent: Option<String>,
    pub(super) task_type: Option<String>,
    pub(super) metric: Metric,
    pub(super) windows: Vec<Window>,
}

impl Series {
    /// The current figure is since the onset if the series is firing, else over its last day.
    pub(super) fn first_current_window(&self, assessment: &Assessment) -> i64 {
        let last_day = self.windows.last().map_or(0, |window| window.index + 1 - WINDOWS_PER_DAY);
        assessment.firing.map_or(last_day, |alert| alert.onset)
    }
}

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

/// Every series that is watched, in the order of their agents, their task types and their metrics' names.
pub(super) async fn read(session: &Session) -> Result<Vec<Series>> {
    let mut found = BTreeMap::new();
    let note = |row: WindowRow| {
        let WindowRow {
            agent,
            task_type,
            metric,
            window_index,
            tasks,
            unseen,
            sum,
            sum_of_squares,
            unit_nn,
            unit_ny,
            unit_yy,
        } = row;
        let (_, windows) =
            found.entry((agent, task_type, metric.name().to_owned())).or_insert((metric, BTreeMap::new()));
        let window = Window { index: window_index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy };
        windows.insert(window_index, window);
    };
    session.for_each_row(query!("drift/windows"), &Arguments::default(), note).await?;

    let mut all = Vec::new();
    for ((agent, task_type, _), (metric, own)) in &found {
        if *metric == Metric::Tasks {
            continue;
        }
        // A category has rows only where it occurred, and is zero in its type's other windows.
        let denominator = found.get(&(agent.clone(), task_type.clone(), metric.denominator().name().into()));
        let counted = denominator.map_or(own, |(_, windows)| windows);
        let fill = |every_task: &Window| Window {
            index: every_task.index,
            tasks: every_task.tasks,
            unseen: every_task.unseen,
            unit_nn: every_task.unit_nn,
            ..own.get(&every_task.index).copied().unwrap_or_default()
        };
        let windows = counted.values().map(fill).collect();
        all.push(Series { agent: agent.clone(), task_type: task_type.clone(), metric: metric.clone(), windows });
    }
    Ok(all)
}
