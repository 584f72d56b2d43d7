use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use tracelake_stats::drift::{Scale, Window};

use crate::error::Result;
use crate::records::for_each_row;

/// The metric that counts every task, and is a category's denominator.
const ALL_TASKS: &str = "tasks";

/// Agent, task type and metric.
type Key = (Option<String>, Option<String>, String);

pub(super) struct Series {
    pub(super) agent: Option<String>,
    pub(super) task_type: Option<String>,
    pub(super) metric: String,
    pub(super) windows: Vec<Window>,
}

impl Series {
    pub(super) fn scale(&self) -> Scale {
        if ["cost", "latency", "reasoning_ratio"].contains(&self.metric.as_str()) { Scale::Log } else { Scale::Rate }
    }

    /// The metric whose rows count this series' tasks.
    pub(super) fn denominator(&self) -> &str {
        if self.metric.contains(':') { ALL_TASKS } else { &self.metric }
    }

    /// A mean as a rate, or as an amount in its own unit.
    pub(super) fn shown(&self, mean: f64) -> f64 {
        if self.scale() == Scale::Log { mean.exp() } else { mean }
    }
}

pub(super) fn read(batches: &[RecordBatch]) -> Result<Vec<Series>> {
    let mut found: BTreeMap<Key, BTreeMap<i64, Window>> = BTreeMap::new();
    for_each_row(batches, |row| {
        let key = (
            row.text("agent").map(Into::into),
            row.text("task_type").map(Into::into),
            row.text("metric").unwrap_or_default().into(),
        );
        let window = Window {
            index: row.sum("window_index") as i64,
            tasks: row.sum("tasks"),
            sum: row.sum("sum"),
            sum_of_squares: row.sum("sum_of_squares"),
            unit_nn: row.sum("unit_nn"),
            unit_ny: row.sum("unit_ny"),
            unit_yy: row.sum("unit_yy"),
        };
        found.entry(key).or_default().insert(window.index, window);
    })?;
    let complete = |((agent, task_type, metric), windows): (&Key, &BTreeMap<i64, Window>)| {
        let series =
            Series { agent: agent.clone(), task_type: task_type.clone(), metric: metric.clone(), windows: Vec::new() };
        // A category has rows only where it occurred, and is zero in its type's other windows.
        let counted = found.get(&(agent.clone(), task_type.clone(), series.denominator().into())).unwrap_or(windows);
        let fill = |all: &Window| Window {
            index: all.index,
            tasks: all.tasks,
            unit_nn: all.unit_nn,
            ..windows.get(&all.index).copied().unwrap_or_default()
        };
        Series { windows: counted.values().map(fill).collect(), ..series }
    };
    Ok(found.iter().filter(|((_, _, metric), _)| metric != ALL_TASKS).map(complete).collect())
}
