//! The sums of each window, kept from one check to the next, and in the lake.
//!
//! They depend on no cap or list that is fitted to the whole history; `series` applies those. An hour is added up again
//! only when its tasks, or its agents' eras, have changed, and for new labels only its success rate is. Its tasks are
//! looked at only when its files have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_query::{Engine, Result, Session};
use tracelake_store::{Lake, LakeError};

use super::division::Division;
use super::metric::Metric;
use super::present::{Digests, HOURS_IN_A_DAY, MOST_TASKS_AT_ONCE, Present, day_of, hour_of, hours_in};
use super::start_of;
use super::sums::{self, Kind, Sums};

#[derive(Default, Serialize, Deserialize)]
struct Hour {
    /// Digests of its files and of its tasks, as they were last seen.
    files: u64,
    tasks: Digests,
    /// Digests of the tasks that it was added up from, and of the way in which they were.
    added_up_from: Digests,
    method: u64,
    added_up_at: Time,
    kinds: Vec<(Kind, Sums)>,
}

impl Hour {
    fn agents(&self) -> BTreeSet<&str> {
        self.kinds.iter().map(|((agent, _), _)| agent.as_deref().unwrap_or_default()).collect()
    }
}

pub(super) struct Rollup {
    pub(super) division: Division,
    /// By the number of hours since 1970.
    hours: BTreeMap<i64, Hour>,
    has_read_the_lake: bool,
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
    /// A server is `resident`: it stores what it adds up. Late scores keep changing old hours, so in a large lake it
    /// takes only one query's worth of those before the last day, the ones that have waited longest.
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
        let present = Present::of(engine, session, &hours, start_of(windows.end)).await?;
        let past = self.hours.range(..hours_in(day_of(hours.start)).start).map(|(hour, _)| day_of(*hour));
        for day in past.dedup().collect_vec().into_iter().filter(|_| is_resident) {
            lake.notes.delete(&self.name_of(day)).await?;
        }
        let mut unwritten = self.look_again(&present, &hours).await?;

        let is_small = present.task_count(hours.clone()) <= MOST_TASKS_AT_ONCE;
        let mut due = BTreeSet::new();
        let mut relabelled = BTreeSet::new();
        let mut outdated = Vec::new();
        for (hour, known) in &self.hours {
            let may_wait = is_resident && !is_small && *hour < hours.end - HOURS_IN_A_DAY;
            let has_same_method = known.method == present.method_of(*hour, known.agents());
            if has_same_method && known.added_up_from.rest == known.tasks.rest {
                relabelled.insert(*hour);
            }
            if !has_same_method || (known.added_up_from != known.tasks && !may_wait) {
                due.insert(*hour);
            } else if known.added_up_from != known.tasks {
                outdated.push((known.added_up_at, *hour));
            }
        }
        let longest_waiting = outdated.into_iter().sorted().map(|(_, hour)| hour);
        due.extend(present.portions(longest_waiting).into_iter().next().into_iter().flatten());
        for portion in present.portions(due) {
            self.add_up(&present, &(&portion - &relabelled)).await?;
            self.add_up_success(&present, &(&portion & &relabelled)).await?;
            if is_resident {
                let days: BTreeSet<i64> = portion.into_iter().map(day_of).collect();
                unwritten.retain(|day| !days.contains(day));
                self.write(lake, days).await?;
            }
        }
        if is_resident {
            self.write(lake, unwritten).await?;
        }
        Ok(())
    }

    /// Keeps just the hours that have files, and notes their present digests. Gives the days in which any has changed.
    async fn look_again(&mut self, present: &Present<'_>, hours: &Range<i64>) -> Result<BTreeSet<i64>> {
        let with_tasks = hours.start.max(present.first_hour())..hours.end;
        let mut changed: BTreeMap<i64, u64> =
            with_tasks.filter_map(|hour| Some((hour, present.files_of(hour)?))).collect();
        self.hours.retain(|hour, _| changed.contains_key(hour));
        changed.retain(|hour, files| self.hours.get(hour).is_none_or(|known| known.files != *files));
        for portion in present.portions(changed.keys().copied()) {
            for (hour, tasks) in present.tasks_of(&portion, &self.division).await? {
                let known = self.hours.entry(hour).or_default();
                (known.files, known.tasks) = (changed[&hour], tasks);
            }
        }
        Ok(changed.into_keys().map(day_of).collect())
    }

    async fn add_up(&mut self, present: &Present<'_>, hours: &BTreeSet<i64>) -> Result<()> {
        if hours.is_empty() {
            return Ok(());
        }
        let mut found = sums::of_every_metric(present, hours, &self.division).await?;
        for (hour, known) in self.hours.iter_mut().filter(|(hour, _)| hours.contains(hour)) {
            known.kinds = found.remove(hour).unwrap_or_default().into_iter().collect();
            known.method = present.method_of(*hour, known.agents());
            (known.added_up_from, known.added_up_at) = (known.tasks, present.now());
        }
        Ok(())
    }

    async fn add_up_success(&mut self, present: &Present<'_>, hours: &BTreeSet<i64>) -> Result<()> {
        if hours.is_empty() {
            return Ok(());
        }
        let mut found = sums::of_success(present, hours, &self.division).await?;
        for (hour, known) in self.hours.iter_mut().filter(|(hour, _)| hours.contains(hour)) {
            let mut kinds = found.remove(hour).unwrap_or_default();
            for (kind, sums) in &mut known.kinds {
                sums.windows.remove(Metric::SuccessRate.name());
                sums.windows.extend(kinds.remove(kind).unwrap_or_default().windows);
            }
            (known.added_up_from, known.added_up_at) = (known.tasks, present.now());
        }
        Ok(())
    }

    async fn read(&mut self, lake: &Lake, hours: &Range<i64>) -> Result<()> {
        let (folder, prefix) = self.division.place();
        for (name, _) in lake.notes.sizes_in(folder).await? {
            let Some(day) = name.strip_prefix(&prefix).and_then(|day| day.parse::<i64>().ok()) else { continue };
            if hours_in(day).end <= hours.start {
                // It is not read, but a server deletes it.
                self.hours.entry(hours_in(day).start).or_default();
            } else if hours_in(day).start < hours.end {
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

    async fn write(&self, lake: &Lake, days: BTreeSet<i64>) -> Result<()> {
        for day in days {
            lake.notes.write(&self.name_of(day), &self.hours.range(hours_in(day)).collect_vec()).await?;
        }
        Ok(())
    }
}
