use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use tracelake_query::Result;

use super::series::Series;

/// A series, with the two stretches of windows that are to be compared.
pub(super) struct Periods<'a> {
    pub(super) id: usize,
    pub(super) series: &'a Series,
    pub(super) reference: Range<i64>,
    pub(super) onset: i64,
}

/// For a query to join to.
pub(super) fn as_table(rows: &[Periods<'_>]) -> Result<RecordBatch> {
    let text = |part: fn(&Series) -> Option<&str>| {
        Arc::new(rows.iter().map(|row| part(row.series)).collect::<StringArray>()) as ArrayRef
    };
    let integers = |part: fn(&Periods<'_>) -> i64| Arc::new(rows.iter().map(part).collect::<Int64Array>()) as ArrayRef;
    Ok(RecordBatch::try_from_iter([
        ("id", integers(|row| row.id as i64)),
        ("agent", text(|series| series.agent.as_deref())),
        ("task_type", text(|series| series.task_type.as_deref())),
        ("metric", text(|series| Some(series.metric.name()))),
        ("denominator", text(|series| Some(series.metric.denominator().name()))),
        ("onset", integers(|row| row.onset)),
        ("reference_start", integers(|row| row.reference.start)),
        ("reference_end", integers(|row| row.reference.end)),
    ])?)
}
