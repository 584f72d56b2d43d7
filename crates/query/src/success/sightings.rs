//! Reads the columns of `tasks` that say how each task ended and how it was labelled.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, TimestampMicrosecondType};
use tracelake_model::{Ending, SuccessSource, TaskState};
use tracelake_stats::success::{Marks, Sighting};

/// The columns, in the order in which [`sightings`] takes them. An outcome needs the first [`OF_AN_OUTCOME`].
pub(super) const COLUMNS: [&str; 14] = [
    "agent",
    "environment",
    "start_time",
    "state",
    "ending",
    "success",
    "success_source",
    "reported_success",
    "verdict",
    "verdict_share",
    "review",
    "verdict_by",
    "labelled_time",
    "weight",
];
pub(super) const OF_AN_OUTCOME: usize = 11;

/// One for each row; `None` for a task that is in no rate, because it is running or nothing has decided it.
pub(super) fn sightings(columns: &[ArrayRef]) -> impl Iterator<Item = Option<Sighting<'_>>> {
    let texts = |index: usize| {
        let column = columns.get(index).map(|column| column.as_string::<i32>());
        move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
    };
    let flags = |index: usize| {
        let column = columns[index].as_boolean();
        move |row| column.is_valid(row).then(|| column.value(row))
    };
    let numbers = |index: usize| {
        let column = columns.get(index).map(|column| column.as_primitive::<Float64Type>());
        move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
    };
    let times = |index: usize| {
        let column = columns.get(index).map(|column| column.as_primitive::<TimestampMicrosecondType>());
        move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
    };
    let [agent, environment, state, ending, source, judge] = [0, 1, 3, 4, 6, 11].map(texts);
    let [success, field, verdict, review] = [5, 7, 8, 10].map(flags);
    let [share, weight] = [9, 13].map(numbers);
    let [start, labelled_at] = [2, 12].map(times);

    (0..columns[0].len()).map(move |row| {
        let (ending, field, verdict) = match ending(row) {
            Some(ending) => (Ending::parse(ending)?, field(row), verdict(row)),
            None => match source(row).zip(success(row)) {
                Some((source, success)) => SuccessSource::parse(source)?.implies(success),
                None if state(row) == Some(TaskState::Finished.as_str()) => (Ending::Healthy, None, None),
                None => return None,
            },
        };
        let marks =
            Marks { ended_in_error: ending == Ending::Error, field, verdict, share: share(row), review: review(row) };
        (ending != Ending::Undecided || marks.has_label()).then(|| Sighting {
            agent: agent(row).unwrap_or_default(),
            environment: environment(row).unwrap_or_default(),
            start: start(row),
            weight: weight(row).unwrap_or(1.0),
            marks,
            judge: judge(row).unwrap_or_default(),
            labelled_at: labelled_at(row),
        })
    })
}
