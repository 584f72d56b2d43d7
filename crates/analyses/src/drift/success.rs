//! Drift is tested on labels as they stand. What is shown is the estimate of success, as everywhere else.

use std::collections::BTreeMap;

use serde::Deserialize;
use tracelake_query::{Result, Session};
use tracelake_stats::drift::Assessment;

use super::periods::{Periods, as_table};
use super::series::Series;
use super::{Metric, Observing};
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

/// For each series of the success rate, by its position.
pub(super) async fn estimate(
    session: &Session,
    assessed: &[(&Series, Assessment)],
) -> Result<BTreeMap<usize, Estimates>> {
    let mut rated = Vec::new();
    for (id, (series, assessment)) in assessed.iter().enumerate() {
        if series.metric == Metric::SuccessRate {
            let reference = assessment.reference.as_ref().map_or(0..0, |reference| reference.windows.clone());
            rated.push(Periods { id, series, reference, onset: series.first_current_window(assessment) });
        }
    }
    if rated.is_empty() {
        return Ok(BTreeMap::new());
    }
    session.add_rows("rated", as_table(&rated)?)?;
    let rows = session.rows::<Estimates>(query!("drift/success"), &Observing::default().arguments()).await?;
    Ok(rows.into_iter().map(|row| (row.id, row)).collect())
}
