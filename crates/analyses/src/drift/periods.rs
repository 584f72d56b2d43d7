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

/// For a query to join to. A series has a row for each of its task types.
pub(super) fn as_table(all: &[Periods<'_>]) -> Result<RecordBatch> {
    let rows = || all.iter().flat_map(|row| std::iter::repeat_n(row, row.series.own_types.len()));
    let text = |part: fn(&Series) -> Option<&str>| {
        Arc::new(rows().map(|row| part(row.series)).collect::<StringArray>()) as ArrayRef
    };
    let integers = |part: fn(&Periods<'_>) -> i64| Arc::new(rows().map(part).collect::<Int64Array>()) as ArrayRef;
    let types: StringArray = all.iter().flat_map(|row| &row.series.own_types).map(Option::as_deref).collect();
    Ok(RecordBatch::try_from_iter([
        ("id", integers(|row| row.id as i64)),
        ("agent", text(|series| series.agent.as_deref())),
        ("task_type", Arc::new(types)),
        ("metric", text(|series| Some(series.metric.name()))),
        ("denominator", text(|series| Some(series.metric.denominator().name()))),
        ("onset", integers(|row| row.onset)),
        ("reference_start", integers(|row| row.reference.start)),
        ("reference_end", integers(|row| row.reference.end)),
    ])?)
}
