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
    /// Digests of the files and the tasks that it was added up from, and of the way in which they were.
    files: u64,
    tasks: Digests,
    method: u64,
    looked_at: Time,
    kinds: Vec<(Kind, Sums)>,
}

impl Hour {
    fn agents(&self) -> BTreeSet<&str> {
        self.kinds.iter().map(|((agent, _), _)| agent.as_deref().unwrap_or_default()).collect()
    }

    fn has_present_method(&self, present: &Present<'_>, hour: i64) -> bool {
        self.method == present.method_of(hour, self.agents())
    }

    fn replace_success(&mut self, mut success: BTreeMap<Kind, Sums>) {
        for (kind, sums) in &mut self.kinds {
            sums.windows.remove(Metric::SuccessRate.name());
            sums.windows.extend(success.remove(kind).unwrap_or_default().windows);
        }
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
    /// A server is `resident`: it stores what it adds up. Late scores keep changing files all over a lake, so in a large
    /// one it reads only a few of those from before the last day, the ones that have waited longest.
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
        let with_tasks = hours.start.max(present.first_hour())..hours.end;
        let files: BTreeMap<i64, u64> = with_tasks.filter_map(|hour| Some((hour, present.files_of(hour)?))).collect();
        self.hours.retain(|hour, _| files.contains_key(hour));

        let may_put_off = is_resident && present.task_count(hours.clone()) > MOST_TASKS_AT_ONCE;
        let mut due = BTreeSet::new();
        let mut waiting = Vec::new();
        for (&hour, files) in &files {
            match self.hours.get(&hour).filter(|known| known.has_present_method(&present, hour)) {
                Some(known) if known.files == *files => {}
                Some(known) if may_put_off && hour < hours.end - HOURS_IN_A_DAY => {
                    waiting.push((known.looked_at, hour))
                }
                _ => _ = due.insert(hour),
            }
        }
        due.extend(present.first_few(waiting.into_iter().sorted().map(|(_, hour)| hour)));
        for portion in present.portions(due) {
            self.look_again(&present, &portion, &files).await?;
            if is_resident {
                self.write(lake, portion.into_iter().map(day_of).collect()).await?;
            }
        }
        Ok(())
    }

    /// Adds up what has changed in the hours. An hour's digests are noted only once its sums are right.
    async fn look_again(
        &mut self,
        present: &Present<'_>,
        hours: &BTreeSet<i64>,
        files: &BTreeMap<i64, u64>,
    ) -> Result<()> {
        let digests = present.tasks_of(hours, &self.division).await?;
        let (mut changed, mut relabelled) = (BTreeSet::new(), BTreeSet::new());
        for (&hour, tasks) in &digests {
            match self.hours.get(&hour).filter(|known| known.has_present_method(present, hour)) {
                Some(known) if known.tasks == *tasks => {}
                Some(known) if known.tasks.rest == tasks.rest => _ = relabelled.insert(hour),
                _ => _ = changed.insert(hour),
            }
        }
        let mut all_sums = sums::of_every_metric(present, &changed, &self.division).await?;
        let mut success = sums::of_success(present, &relabelled, &self.division).await?;
        for (hour, tasks) in digests {
            let known = self.hours.entry(hour).or_default();
            if changed.contains(&hour) {
                known.kinds = all_sums.remove(&hour).unwrap_or_default().into_iter().collect();
                known.method = present.method_of(hour, known.agents());
            } else if relabelled.contains(&hour) {
                known.replace_success(success.remove(&hour).unwrap_or_default());
            }
            (known.files, known.tasks, known.looked_at) = (files[&hour], tasks, present.now());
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
