//! How many tasks a stretch of time has, as far as the table's log tells without a query.

use tracelake_model::Time;
use tracelake_store::Snapshot;

/// It takes each file's tasks to be spread evenly over its times, and leaves out the files that give none.
pub(crate) fn tasks_between(tasks: &Snapshot, from: Time, to: Time) -> f64 {
    let mut count = 0.0;
    for file in tasks.files().iter().filter(|file| file.may_hold(Some(from), Some(to))) {
        if let Some((first, last)) = file.oldest().zip(file.newest()) {
            count += file.rows as f64 * (last.min(to).millis_since(first.max(from)) + 1.0)
                / (last.millis_since(first) + 1.0);
        }
    }
    count
}

/// The tasks in the files that give no times, because some of their tasks have none.
pub(crate) fn tasks_of_any_time(tasks: &Snapshot) -> f64 {
    tasks.files().iter().filter(|file| file.oldest().is_none()).map(|file| file.rows as f64).sum()
}
