//! Drift is tested on labels as they stand. What is shown is the estimate of success, as everywhere else.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use serde::Deserialize;
use tracelake_query::{Engine, Period, Result, Session};
use tracelake_stats::drift::Assessment;

use super::series::Series;
use super::{Metric, Observing, start_of};
use crate::sql::query;

/// A row of `success.sql`.
#[derive(Deserialize)]
pub(super) struct Estimates {
    id: usize,
    /// `None` if it rests on another basis than `current`.
    pub(super) reference: Option<f64>,
    pub(super) current: Option<f64>,
    pub(super) low: Option<f64>,
    pub(super) high: Option<f64>,
    pub(super) basis: Option<String>,
}

/// One task type of a series, with the windows that are to be compared.
struct Rated<'a> {
    id: usize,
    series: &'a Series,
    task_type: Option<&'a str>,
    reference: Option<std::ops::Range<i64>>,
    onset: i64,
}

/// For each series of the success rate, by its position.
pub(super) async fn estimate(
    engine: &Engine,
    pinned: &Session,
    assessed: &[(&Series, Assessment)],
    within: Period,
) -> Result<BTreeMap<usize, Estimates>> {
    let mut all = Vec::new();
    for (id, (series, assessment)) in
        assessed.iter().enumerate().filter(|(_, (series, _))| series.metric == Metric::SuccessRate)
    {
        all.extend(series.own_types.iter().map(|task_type| Rated {
            id,
            series,
            task_type: task_type.as_deref(),
            reference: assessment.reference.as_ref().map(|reference| reference.windows.clone()),
            onset: assessment.first_current_window(&series.windows),
        }));
    }
    let mut estimates = BTreeMap::new();
    for rated in all.chunk_by(|a, b| a.series.division == b.series.division) {
        let first = rated
            .iter()
            .map(|row| row.reference.as_ref().map_or(row.onset, |windows| windows.start.min(row.onset)))
            .min();
        let period = Period { since: first.map(start_of).max(within.since), ..within };
        let session = rated[0].series.division.session(engine, period.into(), pinned).await?;
        session.add_rows("rated", as_table(rated)?)?;
        let rows = session.rows::<Estimates>(query!("drift/success"), &Observing::default().arguments()).await?;
        estimates.extend(rows.into_iter().map(|row| (row.id, row)));
    }
    Ok(estimates)
}

fn as_table(rows: &[Rated<'_>]) -> Result<RecordBatch> {
    let integers = |part: fn(&Rated<'_>) -> Option<i64>| {
        Arc::new(Int64Array::from(rows.iter().map(part).collect_vec())) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("id", integers(|row| Some(row.id as i64))),
        ("agent", Arc::new(rows.iter().map(|row| row.series.agent.as_deref()).collect::<StringArray>())),
        ("task_type", Arc::new(rows.iter().map(|row| row.task_type).collect::<StringArray>())),
        ("onset", integers(|row| Some(row.onset))),
        ("reference_start", integers(|row| Some(row.reference.as_ref()?.start))),
        ("reference_end", integers(|row| Some(row.reference.as_ref()?.end))),
    ])?)
}
