//! Brings the rows of each trace together. Traces arrive interleaved, and their ids take far less room in runs.

use arrow::array::{AsArray, RecordBatch};
use foldhash::HashMap;

/// Each row's batch and its place in that, with the groups in the order that they first appear and the rows of each in
/// their own. `None` if that is the order they have, or if the groups are too small to repay the copying.
pub(super) fn grouped_by(column: &str, batches: &[RecordBatch]) -> Option<Vec<(usize, usize)>> {
    let mut numbers = HashMap::default();
    let mut previous = None;
    let mut rows = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
    for (position, batch) in batches.iter().enumerate() {
        for (row, key) in batch.column_by_name(column)?.as_string_opt::<i32>()?.iter().enumerate() {
            let unused = numbers.len();
            let group = match previous {
                Some((previous_key, group)) if previous_key == key => group,
                _ => *numbers.entry(key).or_insert(unused),
            };
            previous = Some((key, group));
            rows.push((group, (position, row)));
        }
    }
    if 2 * numbers.len() > rows.len() || rows.is_sorted_by_key(|(group, _)| *group) {
        return None;
    }
    let mut next_places = vec![0; numbers.len() + 1];
    rows.iter().for_each(|(group, _)| next_places[group + 1] += 1);
    (1..next_places.len()).for_each(|group| next_places[group] += next_places[group - 1]);
    let mut order = vec![(0, 0); rows.len()];
    for (group, row) in rows {
        order[next_places[group]] = row;
        next_places[group] += 1;
    }
    Some(order)
}
