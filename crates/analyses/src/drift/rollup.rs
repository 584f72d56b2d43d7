//! The sums of each window, kept from one check to the next, and in the lake.
//!
//! They depend on no cap or list that is fitted to the whole history; `series` applies those. An hour is added up again
//! only when the files that reach into it, or its agents' eras, have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracelake_model::{Row, Task, Time};
use tracelake_query::{Arguments, Engine, Period, Result, Session};
use tracelake_stats::drift::{WINDOW_SECONDS, Window};
use tracelake_stats::success::Eras;
use tracelake_store::{Lake, LakeError, Shards, Snapshot};
use xxhash_rust::xxh3::xxh3_64;

use super::division::Division;
use super::metric::Metric;
use super::{DAY, Observing, start_of, window_at};
use crate::sql::query;
use crate::volume::{tasks_between, tasks_of_any_time};

const WINDOWS_IN_AN_HOUR: i64 = 3600 / WINDOW_SECONDS;
const HOURS_IN_A_DAY: i64 = 24;
/// One query adds up about this many tasks at most, which bounds its memory.
pub(super) const MOST_TASKS_AT_ONCE: f64 = 250_000.0;
/// Of an agent's tools, and of its error types. Far fewer are watched, so those are always among them.
const MOST_CATEGORIES_KEPT: i64 = 100;

/// One bin of `costs.sql` in one window: the window, the bin, and its `tasks`, `unit_ny` and `unit_yy`.
pub(super) type CostBin = (i64, i64, [f64; 3]);

/// An agent, and a task type or whatever else the division is by.
pub(super) type Kind = (Option<String>, Option<String>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sums {
    /// Each metric's windows are in order.
    pub(super) windows: BTreeMap<String, Vec<Window>>,
    pub(super) costs: Vec<CostBin>,
}

#[derive(Default, Serialize, Deserialize)]
struct Hour {
    /// Digests of the rows that it was added up from, and of the way in which they were.
    rows: u64,
    method: u64,
    added_up_at: Time,
    kinds: Vec<(Kind, Sums)>,
}

/// A row of `windows.sql`.
#[derive(Deserialize)]
struct WindowRow {
    agent: Option<String>,
    task_type: Option<String>,
    metric: Metric,
    window_index: i64,
    tasks: f64,
    unseen: f64,
    sum: f64,
    sum_of_squares: f64,
    unit_nn: f64,
    unit_ny: f64,
    unit_yy: f64,
}

/// A row of `costs.sql`.
#[derive(Deserialize)]
struct CostRow {
    agent: Option<String>,
    task_type: Option<String>,
    window_index: i64,
    bin: i64,
    tasks: f64,
    unit_ny: f64,
    unit_yy: f64,
}

pub(super) struct Rollup {
    pub(super) division: Division,
    /// By the number of hours since 1970.
    hours: BTreeMap<i64, Hour>,
    has_read_the_lake: bool,
}

fn hour_of(window: i64) -> i64 {
    window.div_euclid(WINDOWS_IN_AN_HOUR)
}

fn start_of_hour(hour: i64) -> Time {
    start_of(hour * WINDOWS_IN_AN_HOUR)
}

fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).unwrap_or_default())
}

/// The lake as one check sees it.
struct Present<'a> {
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

impl Present<'_> {
    fn times_of(&self, hours: Range<i64>) -> (Time, Time) {
        (start_of_hour(hours.start), start_of_hour(hours.end).min(self.as_of))
    }

    fn task_count(&self, hours: Range<i64>) -> f64 {
        let of_any_time = self.tasks_of_any_hour * (hours.end - hours.start) as f64;
        let (from, to) = self.times_of(hours);
        tasks_between(&self.tasks, from, to) + of_any_time
    }

    /// `None` if no file reaches into the hour.
    fn rows_of(&self, hour: i64) -> Option<u64> {
        let (from, to) = self.times_of(hour..hour + 1);
        let files = self.tasks.files().iter().filter(|file| !file.holds_running && file.may_hold(Some(from), Some(to)));
        let parts = files.map(|file| xxh3_64(file.name().as_bytes())).chain(self.revisions.get(&hour).copied());
        // Its share of labels may be its whole day's, so it is added up once more when that is over.
        let is_day_over = from.floor(DAY).plus(DAY) <= self.as_of;
        Some(parts.reduce(u64::wrapping_add)? ^ to.0.unsigned_abs() ^ u64::from(is_day_over))
    }

    fn method_of(&self, hour: i64, kinds: &[(Kind, Sums)]) -> u64 {
        let (from, to) = self.times_of(hour..hour + 1);
        let agents: BTreeSet<&str> = kinds.iter().map(|((agent, _), _)| agent.as_deref().unwrap_or_default()).collect();
        let readings: Vec<_> = agents.into_iter().map(|agent| self.eras.readings(agent, from.0..to.0)).collect();
        let queries = [
            query!("drift/observations"),
            query!("drift/windows"),
            query!("drift/costs"),
            query!("drift/by_dimension"),
        ];
        digest(&(readings, queries.map(|text| xxh3_64(text.as_bytes()))))
    }

    /// The first of the hours, up to the last that one query can take with it.
    fn first_run(&self, due: &BTreeSet<i64>, first: i64) -> Range<i64> {
        let later: Vec<i64> = due.range(first..).copied().collect();
        let fitting = later.partition_point(|hour| self.task_count(first..hour + 1) <= MOST_TASKS_AT_ONCE);
        first..later[..fitting].last().unwrap_or(&first) + 1
    }
}

impl Rollup {
    pub(super) fn new(division: Division) -> Self {
        Self { division, hours: BTreeMap::new(), has_read_the_lake: false }
    }

    fn name_of(&self, day: i64) -> String {
        format!("{}{day}", self.division.place().1)
    }

    /// Each kind's sums, hour by hour.
    pub(super) fn sums(&self) -> impl Iterator<Item = &(Kind, Sums)> {
        self.hours.values().flat_map(|hour| &hour.kinds)
    }

    /// Brings the windows up to date, at the versions that `session` reads.
    ///
    /// A server is `resident`: it stores what it adds up. Late scores keep changing old files, so in a large lake it
    /// takes only one query's worth of the hours before the last day, those that have waited longest.
    pub(super) async fn update(
        &mut self,
        engine: &Engine,
        session: &Session,
        windows: Range<i64>,
        is_resident: bool,
    ) -> Result<()> {
        let lake = engine.lake();
        let hours = hour_of(windows.start)..hour_of(windows.end - 1) + 1;
        if !self.has_read_the_lake {
            self.read(lake, &hours).await?;
        }
        let tasks = session.pin(&lake.tasks).await?;
        session.pin(&lake.calls).await?;
        let revisions = revisions_in(lake, &tasks).await?;
        let tasks_of_any_hour = tasks_of_any_time(&tasks) / (hours.end - hours.start).max(1) as f64;
        let present = Present {
            engine,
            session,
            tasks,
            tasks_of_any_hour,
            eras: session.eras().await?,
            revisions,
            as_of: start_of(windows.end),
        };

        let first_day = hours.start.div_euclid(HOURS_IN_A_DAY);
        let past_days: BTreeSet<i64> =
            self.hours.range(..first_day * HOURS_IN_A_DAY).map(|(hour, _)| hour.div_euclid(HOURS_IN_A_DAY)).collect();
        for day in past_days.into_iter().filter(|_| is_resident) {
            lake.notes.delete(&self.name_of(day)).await?;
        }
        self.hours.retain(|hour, _| hours.contains(hour) && present.rows_of(*hour).is_some());

        let is_small = present.task_count(hours.clone()) <= MOST_TASKS_AT_ONCE;
        let mut due = BTreeSet::new();
        let mut outdated = BTreeSet::new();
        let first_with_tasks = present.tasks.files().iter().map(|file| file.oldest().unwrap_or_default()).min();
        for hour in hours.start.max(hour_of(window_at(first_with_tasks.unwrap_or(present.as_of))))..hours.end {
            let Some(rows) = present.rows_of(hour) else { continue };
            let may_wait = is_resident && !is_small && hour < hours.end - HOURS_IN_A_DAY;
            match self.hours.get(&hour).filter(|known| known.method == present.method_of(hour, &known.kinds)) {
                Some(known) if known.rows == rows => false,
                Some(_) if may_wait => outdated.insert(hour),
                _ => due.insert(hour),
            };
        }
        if let Some(first) = outdated.iter().min_by_key(|hour| self.hours.get(hour).map(|known| known.added_up_at)) {
            due.extend(outdated.range(present.first_run(&outdated, *first)));
        }
        while let Some(first) = due.first() {
            let run = present.first_run(&due, *first);
            due.retain(|hour| !run.contains(hour));
            self.add_up(&present, run.clone()).await?;
            if is_resident {
                self.write(lake, run).await?;
            }
        }
        Ok(())
    }

    async fn add_up(&mut self, present: &Present<'_>, run: Range<i64>) -> Result<()> {
        let (from, to) = present.times_of(run.clone());
        // How much of a sparse agent's traffic has labels is judged over whole days.
        let days = Period {
            since: Some(from.floor(DAY)),
            until: Some(Time(to.0 - 1).floor(DAY).plus(DAY).min(present.as_of)),
        };
        let session = self.division.session(present.engine, days, present.session).await?;
        let observing = Observing {
            times: Some((from, to)),
            least_tasks: 0,
            most_categories: if self.division == Division::TaskType { MOST_CATEGORIES_KEPT } else { 0 },
        };
        let arguments = observing.arguments();
        session.add_view("observations", query!("drift/observations"), &arguments).await?;

        let mut found = BTreeMap::<i64, BTreeMap<Kind, Sums>>::new();
        let note_window = |row: WindowRow| {
            let WindowRow {
                window_index: index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy, ..
            } = row;
            let sums = found.entry(hour_of(index)).or_default().entry((row.agent, row.task_type)).or_default();
            let windows = sums.windows.entry(row.metric.name().into()).or_default();
            windows.push(Window { index, tasks, unseen, sum, sum_of_squares, unit_nn, unit_ny, unit_yy });
            windows.sort_by_key(|window| window.index);
        };
        session.for_each_row(query!("drift/windows"), &Arguments::default(), note_window).await?;
        let note_cost = |row: CostRow| {
            let sums =
                found.entry(hour_of(row.window_index)).or_default().entry((row.agent, row.task_type)).or_default();
            sums.costs.push((row.window_index, row.bin, [row.tasks, row.unit_ny, row.unit_yy]));
        };
        session.for_each_row(query!("drift/costs"), &arguments, note_cost).await?;

        let added_up_at = present.engine.lake().now();
        for hour in run {
            let Some(rows) = present.rows_of(hour) else { continue };
            let kinds: Vec<_> = found.remove(&hour).unwrap_or_default().into_iter().collect();
            self.hours.insert(hour, Hour { rows, method: present.method_of(hour, &kinds), added_up_at, kinds });
        }
        Ok(())
    }

    async fn read(&mut self, lake: &Lake, hours: &Range<i64>) -> Result<()> {
        let (folder, prefix) = self.division.place();
        for (name, _) in lake.notes.sizes_in(folder).await? {
            let Some(day) = name.strip_prefix(&prefix).and_then(|day| day.parse::<i64>().ok()) else { continue };
            if (day + 1) * HOURS_IN_A_DAY <= hours.start {
                // It is not read, but a server deletes it.
                self.hours.entry(day * HOURS_IN_A_DAY).or_default();
            } else if day * HOURS_IN_A_DAY < hours.end {
                match lake.exactly().notes.read::<Vec<(i64, Hour)>>(&name).await {
                    Ok(stored) => self.hours.extend(stored.into_iter().flatten()),
                    // One that is damaged, or that another version wrote, is added up again.
                    Err(LakeError::Metadata(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        self.has_read_the_lake = true;
        Ok(())
    }

    async fn write(&self, lake: &Lake, run: Range<i64>) -> Result<()> {
        for day in run.start.div_euclid(HOURS_IN_A_DAY)..=(run.end - 1).div_euclid(HOURS_IN_A_DAY) {
            let hours: Vec<_> = self.hours.range(day * HOURS_IN_A_DAY..(day + 1) * HOURS_IN_A_DAY).collect();
            if !hours.is_empty() {
                lake.notes.write(&self.name_of(day), &hours).await?;
            }
        }
        Ok(())
    }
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
