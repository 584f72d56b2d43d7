//! Says what changed along with a drifting series.

use std::collections::BTreeMap;

use serde::Deserialize;
use tracelake_model::figures::{DriftRemark, Remark, Wording};
use tracelake_query::{Arguments, Result, Session};
use tracelake_stats::attribution::{Cell, Contribution, leading_cause, split};
use tracelake_stats::drift::Assessment;

use super::metric::Metric;
use super::periods::{Periods, as_table};
use super::series::Series;
use crate::sql::query;

/// A row of `causes.sql`.
#[derive(Deserialize)]
struct PartRow {
    id: usize,
    dimension: String,
    name: Option<String>,
    tasks_before: f64,
    sum_before: f64,
    tasks_after: f64,
    sum_after: f64,
}

/// One value of a dimension; the name is `None` for the lesser values taken together.
struct Part {
    name: Option<String>,
    cells: (Cell, Cell),
}

/// A sentence for each firing series, by its position.
pub(super) async fn explain(
    session: &Session,
    assessed: &[(&Series, Assessment)],
    wording: Wording,
) -> Result<BTreeMap<usize, String>> {
    let firing: Vec<_> = assessed
        .iter()
        .enumerate()
        .filter_map(|(id, (series, assessment))| {
            let reference = assessment.reference.as_ref()?.windows.clone();
            Some(Periods { id, series, reference, onset: assessment.firing?.onset })
        })
        .collect();
    session.add_rows("drifting", as_table(&firing)?)?;

    let mut dimensions: BTreeMap<usize, BTreeMap<String, Vec<Part>>> = BTreeMap::new();
    for row in session.rows::<PartRow>(query!("drift/causes"), &Arguments::default()).await? {
        let before = Cell { tasks: row.tasks_before, sum: row.sum_before };
        let after = Cell { tasks: row.tasks_after, sum: row.sum_after };
        let part = Part { name: row.name, cells: (before, after) };
        dimensions.entry(row.id).or_default().entry(row.dimension).or_default().push(part);
    }
    let mut sentences = BTreeMap::new();
    for (id, dimensions) in &dimensions {
        sentences.insert(*id, wording(Remark::Drift(leading_part(&assessed[*id].0.metric, dimensions))));
    }
    Ok(sentences)
}

fn leading_part<'a>(metric: &Metric, dimensions: &'a BTreeMap<String, Vec<Part>>) -> DriftRemark<'a> {
    let leaders = dimensions.iter().filter_map(|(dimension, parts)| {
        let contributions = split(&parts.iter().map(|part| part.cells).collect::<Vec<_>>());
        let leader = leading_cause(&contributions)?;
        Some((dimension, parts[leader].name.as_ref()?, parts[leader].cells, contributions[leader]))
    });
    let Some((dimension, name, cells, contribution)) = leaders.max_by(|a, b| a.3.weight().total_cmp(&b.3.weight()))
    else {
        return DriftRemark::NoSingleCause;
    };
    let Contribution { mix, own_rate, share_before, share_after, .. } = contribution;
    if mix.abs() >= own_rate.abs() || cells.0.tasks == 0.0 || cells.1.tasks == 0.0 {
        return DriftRemark::ShareMoved { dimension, name, shares: [share_before, share_after] };
    }
    let values = [cells.0, cells.1].map(|cell| metric.shown(cell.sum / cell.tasks));
    DriftRemark::MovedWithin { dimension, name, is_amount: metric.is_amount(), values }
}
