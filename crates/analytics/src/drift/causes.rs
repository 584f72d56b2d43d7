//! Says what changed along with a drifting series.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use tracelake_stats::attribution::{Cell, Contribution, leading_cause, split};
use tracelake_stats::drift::{Assessment, Scale};

use super::series::Series;
use crate::error::Result;
use crate::queries::query;
use crate::records::for_each_row;
use crate::session::Session;
use crate::statement::Arguments;

/// One value of a dimension; the name is `None` for the lesser values taken together.
struct Part {
    name: Option<String>,
    cells: (Cell, Cell),
}

/// A sentence for each firing series, by its position.
pub(super) async fn explain(session: &Session, assessed: &[(&Series, Assessment)]) -> Result<BTreeMap<usize, String>> {
    let firing: Vec<_> = assessed
        .iter()
        .enumerate()
        .filter_map(|(id, (series, assessment))| {
            Some((id, *series, assessment.firing?.onset, assessment.reference.as_ref()?.windows.clone()))
        })
        .collect();
    if firing.is_empty() {
        return Ok(BTreeMap::new());
    }
    let text = |part: fn(&Series) -> Option<&str>| {
        Arc::new(firing.iter().map(|row| part(row.1)).collect::<StringArray>()) as ArrayRef
    };
    let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let drifting = RecordBatch::try_from_iter([
        ("id", integers(firing.iter().map(|row| row.0 as i64).collect())),
        ("agent", text(|series| series.agent.as_deref())),
        ("task_type", text(|series| series.task_type.as_deref())),
        ("metric", text(|series| Some(&series.metric))),
        ("denominator", text(|series| Some(series.denominator()))),
        ("onset", integers(firing.iter().map(|row| row.2).collect())),
        ("reference_start", integers(firing.iter().map(|row| row.3.start).collect())),
        ("reference_end", integers(firing.iter().map(|row| row.3.end).collect())),
    ])?;
    session.add_rows("drifting", drifting)?;

    let mut dimensions: BTreeMap<usize, BTreeMap<String, Vec<Part>>> = BTreeMap::new();
    for_each_row(&session.collect(query!("drift/causes"), &Arguments::default()).await?, |row| {
        let cell = |tasks, sum| Cell { tasks: row.sum(tasks), sum: row.sum(sum) };
        let part = Part {
            name: row.text("name").map(Into::into),
            cells: (cell("tasks_before", "sum_before"), cell("tasks_after", "sum_after")),
        };
        dimensions
            .entry(row.sum("id") as usize)
            .or_default()
            .entry(row.text("dimension").unwrap_or_default().into())
            .or_default()
            .push(part);
    })?;
    Ok(dimensions.iter().map(|(id, dimensions)| (*id, summarise(assessed[*id].0, dimensions))).collect())
}

fn summarise(series: &Series, dimensions: &BTreeMap<String, Vec<Part>>) -> String {
    let leaders = dimensions.iter().filter_map(|(dimension, parts)| {
        let contributions = split(&parts.iter().map(|part| part.cells).collect::<Vec<_>>());
        let leader = leading_cause(&contributions)?;
        Some((dimension, parts[leader].name.as_ref()?, parts[leader].cells, contributions[leader]))
    });
    let Some((dimension, name, cells, contribution)) = leaders.max_by(|a, b| a.3.weight().total_cmp(&b.3.weight()))
    else {
        return "no one release, model, environment or user".into();
    };
    let Contribution { mix, own_rate, share_before, share_after, .. } = contribution;
    let shown = |cell: Cell| match (series.scale(), series.shown(cell.sum / cell.tasks)) {
        (Scale::Rate, rate) => format!("{:.1}%", 100.0 * rate),
        (Scale::Log, amount) => format!("{amount:.*}", (2.0 - amount.log10().floor()).clamp(0.0, 8.0) as usize),
    };
    if mix.abs() >= own_rate.abs() || cells.0.tasks == 0.0 || cells.1.tasks == 0.0 {
        format!("{dimension} {name} went from {:.0}% to {:.0}% of tasks", 100.0 * share_before, 100.0 * share_after)
    } else {
        format!("within {dimension} {name} it went from {} to {}", shown(cells.0), shown(cells.1))
    }
}
