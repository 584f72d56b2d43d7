//! The lake as one check sees it, hour by hour. Hours and days are numbered from 1970.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::logical_expr::{Expr, lit};
use futures::TryStreamExt;
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use tracelake_model::{Row, Task, Time};
use tracelake_query::{Engine, Period, Result, Scope, Session, TaskFilter};
use tracelake_stats::drift::WINDOW_SECONDS;
use tracelake_stats::success::Eras;
use tracelake_store::{DataFile, Lake, Shards, Snapshot};
use xxhash_rust::xxh3::xxh3_64;

use super::division::Division;
use super::{DAY, Observing, start_of, window_at};
use crate::sql::query;
use crate::volume::{tasks_between, tasks_of_any_time};

const WINDOWS_IN_AN_HOUR: i64 = 3600 / WINDOW_SECONDS;
pub(super) const HOURS_IN_A_DAY: i64 = 24;
/// One query adds up about this many tasks at most, which bounds its memory.
pub(super) const MOST_TASKS_AT_ONCE: f64 = 250_000.0;
/// Each stretch of hours is a condition in that query.
const MOST_STRETCHES_AT_ONCE: usize = 48;

pub(super) fn hour_of(window: i64) -> i64 {
    window.div_euclid(WINDOWS_IN_AN_HOUR)
}

pub(super) fn day_of(hour: i64) -> i64 {
    hour.div_euclid(HOURS_IN_A_DAY)
}

pub(super) fn hours_in(day: i64) -> Range<i64> {
    day * HOURS_IN_A_DAY..(day + 1) * HOURS_IN_A_DAY
}

fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).unwrap_or_default())
}

fn stretches(hours: &BTreeSet<i64>) -> impl Iterator<Item = Range<i64>> {
    let each = hours.iter().map(|hour| *hour..hour + 1);
    each.coalesce(|run, next| if run.end == next.start { Ok(run.start..next.end) } else { Err((run, next)) })
}

/// The first hour, and the others in turn while their files have at most that many rows together. Each comes with its
/// files' names and rows. A file is read whole for any of its hours, so the rest of them then cost no more reading.
fn within_rows<'a>(hours: impl Iterator<Item = (i64, Vec<(&'a str, u64)>)>, most_rows: u64) -> Vec<i64> {
    let mut read = HashSet::new();
    let mut rows = 0;
    let mut taken = Vec::new();
    for (hour, files) in hours {
        let more: u64 = files.iter().filter(|(name, _)| !read.contains(name)).map(|(_, rows)| rows).sum();
        if taken.is_empty() || more == 0 || rows + more <= most_rows {
            read.extend(files.into_iter().map(|(name, _)| name));
            rows += more;
            taken.push(hour);
        }
    }
    taken
}

/// Digests of an hour's tasks.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Digests {
    /// Of what only the success rate depends on.
    pub(super) outcomes: u64,
    pub(super) rest: u64,
}

pub(super) struct Present<'a> {
    engine: &'a Engine,
    session: &'a Session,
    tasks: Snapshot,
    /// Each hour's share of the files that give no times.
    tasks_of_any_hour: f64,
    eras: Arc<Eras>,
    /// A digest of each hour's pending rows.
    revisions: BTreeMap<i64, u64>,
    /// The end of the last window that counts.
    as_of: Time,
}

impl<'a> Present<'a> {
    pub(super) async fn of(engine: &'a Engine, session: &'a Session, hours: &Range<i64>, as_of: Time) -> Result<Self> {
        let lake = engine.lake();
        let tasks = session.pin(&lake.tasks).await?;
        session.pin(&lake.calls).await?;
        let revisions = revisions_in(lake, &tasks).await?;
        let tasks_of_any_hour = tasks_of_any_time(&tasks) / (hours.end - hours.start).max(1) as f64;
        Ok(Self { engine, session, tasks, tasks_of_any_hour, eras: session.eras().await?, revisions, as_of })
    }

    fn times_of(&self, hours: Range<i64>) -> (Time, Time) {
        let [from, to] = [hours.start, hours.end].map(|hour| start_of(hour * WINDOWS_IN_AN_HOUR));
        (from, to.min(self.as_of))
    }

    pub(super) fn now(&self) -> Time {
        self.engine.lake().now()
    }

    pub(super) fn first_hour(&self) -> i64 {
        let first = self.tasks.files().iter().map(|file| file.oldest().unwrap_or_default()).min();
        hour_of(window_at(first.unwrap_or(self.as_of)))
    }

    pub(super) fn task_count(&self, hours: Range<i64>) -> f64 {
        let of_any_time = self.tasks_of_any_hour * (hours.end - hours.start) as f64;
        let (from, to) = self.times_of(hours);
        tasks_between(&self.tasks, from, to) + of_any_time
    }

    pub(super) fn task_count_in(&self, hours: &BTreeSet<i64>) -> f64 {
        stretches(hours).map(|stretch| self.task_count(stretch)).sum()
    }

    fn files_in(&self, hour: i64) -> impl Iterator<Item = &Arc<DataFile>> {
        let (from, to) = self.times_of(hour..hour + 1);
        self.tasks.files().iter().filter(move |file| !file.holds_running && file.may_hold(Some(from), Some(to)))
    }

    /// A digest of the names of the files that reach into the hour, and of its pending rows. `None` if there are neither.
    pub(super) fn files_of(&self, hour: i64) -> Option<u64> {
        let names = self.files_in(hour).map(|file| xxh3_64(file.name().as_bytes()));
        let parts = names.chain(self.revisions.get(&hour).copied());
        let Digests { outcomes, rest } = self.extent_of(hour);
        Some(parts.reduce(u64::wrapping_add)? ^ outcomes ^ rest)
    }

    /// Its share of labels may be its whole day's, so an hour's outcomes are added up once more when that is over.
    fn extent_of(&self, hour: i64) -> Digests {
        let (from, to) = self.times_of(hour..hour + 1);
        Digests { outcomes: u64::from(from.floor(DAY).plus(DAY) <= self.as_of), rest: to.0.unsigned_abs() }
    }

    /// A file is rewritten for one late score, and most of its hours then stay the same.
    pub(super) async fn tasks_of(&self, hours: &BTreeSet<i64>, division: &Division) -> Result<BTreeMap<i64, Digests>> {
        let mut digests: BTreeMap<i64, Digests> = hours.iter().map(|hour| (*hour, self.extent_of(*hour))).collect();
        let session = self.session_of(hours, division).await?;
        let inputs = session.plan(query!("drift/inputs"), &Observing::default().arguments()).await?;
        let mut batches = inputs.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            let outcomes = hashes_of(&batch, |name| ["trace_id", "outcome"].contains(&name))?;
            let rest = hashes_of(&batch, |name| name != "outcome")?;
            for (hour, outcome, rest) in izip!(batch.column(0).as_primitive::<Int64Type>().values(), outcomes, rest) {
                if let Some(sums) = digests.get_mut(hour) {
                    sums.outcomes = sums.outcomes.wrapping_add(outcome);
                    sums.rest = sums.rest.wrapping_add(rest);
                }
            }
        }
        Ok(digests)
    }

    /// A digest of the way in which these agents' tasks of the hour are added up.
    pub(super) fn method_of(&self, hour: i64, agents: BTreeSet<&str>) -> u64 {
        let (from, to) = self.times_of(hour..hour + 1);
        let readings: Vec<_> = agents.into_iter().map(|agent| self.eras.readings(agent, from.0..to.0)).collect();
        let queries = [
            query!("drift/observations"),
            query!("drift/windows"),
            query!("drift/costs"),
            query!("drift/commonest"),
            query!("drift/day_shares"),
            query!("drift/sampled"),
        ];
        digest(&(readings, queries.map(|text| xxh3_64(text.as_bytes()))))
    }

    /// Divides the hours among queries, in the order in which they come.
    pub(super) fn portions(&self, hours: impl IntoIterator<Item = i64>) -> Vec<BTreeSet<i64>> {
        let mut portions = Vec::<BTreeSet<i64>>::new();
        let mut tasks = 0.0;
        for hour in hours {
            let own = self.task_count(hour..hour + 1);
            match portions.last_mut() {
                Some(last) if tasks + own <= MOST_TASKS_AT_ONCE && stretches(last).count() < MOST_STRETCHES_AT_ONCE => {
                    last.insert(hour);
                    tasks += own;
                }
                _ => {
                    portions.push([hour].into());
                    tasks = own;
                }
            }
        }
        portions
    }

    /// The first of the hours, and as many others as one query can take with it.
    pub(super) fn first_few(&self, hours: impl Iterator<Item = i64>) -> BTreeSet<i64> {
        let with_files = |hour| (hour, self.files_in(hour).map(|file| (file.name(), file.rows)).collect());
        let taken = within_rows(hours.map(with_files), MOST_TASKS_AT_ONCE as u64);
        self.portions(taken).into_iter().next().unwrap_or_default()
    }

    /// The condition that the column's time is in one of the hours.
    pub(super) fn is_within(&self, column: &str, hours: &BTreeSet<i64>) -> Expr {
        let is_in = |stretch| {
            let (from, to) = self.times_of(stretch);
            Period { since: Some(from), until: Some(to) }.conditions_on(column).into_iter().reduce(Expr::and)
        };
        stretches(hours).filter_map(is_in).reduce(Expr::or).unwrap_or(lit(false))
    }

    /// The division's session, over the tasks of the hours.
    pub(super) async fn session_of(&self, hours: &BTreeSet<i64>, division: &Division) -> Result<Session> {
        let filter = TaskFilter { on_task: vec![self.is_within("start_time", hours)] };
        division.session(self.engine, Scope { filter, ..Scope::default() }, self.session).await
    }
}

/// One for each row.
fn hashes_of(batch: &RecordBatch, is_hashed: impl Fn(&str) -> bool) -> Result<Vec<u64>> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.filter(|(field, _)| is_hashed(field.name())).map(|(_, column)| column);
    let mut hashes = vec![0; batch.num_rows()];
    create_hashes(columns, &RandomState::default(), &mut hashes)?;
    // A row's hash is linear in its columns', so two changes could otherwise cancel out.
    Ok(hashes.into_iter().map(|hash| xxh3_64(&hash.to_le_bytes())).collect())
}

async fn revisions_in(lake: &Lake, tasks: &Snapshot) -> Result<BTreeMap<i64, u64>> {
    let mut revisions = BTreeMap::<i64, u64>::new();
    for batch in lake.tasks.pending_rows(tasks, Shards::ALL).await? {
        for task in Task::from_batch(&batch)? {
            if let Some(start) = task.start_time {
                let known = revisions.entry(hour_of(window_at(start))).or_default();
                *known = known.wrapping_add(digest(&task));
            }
        }
    }
    Ok(revisions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_hours_are_taken_by_the_rows_of_their_files() {
        let [a, b, c, small] = [("a", 100), ("b", 100), ("c", 100), ("small", 10)];
        let hours = [(7, vec![a]), (30, vec![b]), (2, vec![c]), (8, vec![a, b]), (9, vec![b, c]), (50, vec![small])];

        assert_eq!(within_rows(hours.clone().into_iter(), 250), [7, 30, 8, 50]);
        assert_eq!(within_rows(hours.into_iter(), 300), [7, 30, 2, 8, 9]);
    }

    #[test]
    fn an_hour_whose_files_are_too_large_still_gets_its_turn() {
        let hours = [(1, vec![("huge", 900)]), (5, vec![("small", 10)]), (2, vec![("huge", 900)])];

        assert_eq!(within_rows(hours.into_iter(), 250), [1, 2]);
    }
}
