//! How far consumers have come, so that a trace is never taken for silent while its spans wait in Kafka.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracelake_model::Time;

use crate::error::Result;
use crate::lake::Lake;

const FOLDER: &str = "progress";
/// A consumer that has not reported for this long is taken to be gone for good.
const REPORT_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A live consumer reports more often than this.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// How often reports are written and read while the lake is quiet. Together they are under the half minute after which
/// a budget's figures count as stale.
pub const QUIET_REPORT_INTERVAL: Duration = Duration::from_secs(12);
const QUIET_READ_INTERVAL: Duration = Duration::from_secs(15);

/// Deleting a live consumer's report is harmless, since it writes another within this time.
const SUPERSEDED_AFTER: Duration = Duration::from_secs(5);

/// One consumer's view of the topics that it reads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgressReport {
    /// For every partition, the time up to which its records are stored; `None` where this consumer cannot say.
    pub partitions: BTreeMap<String, Option<Time>>,
    pub written_at: Time,
    /// For a consumer that is not meant to come back: from then on, nothing waits for its partitions.
    #[serde(default)]
    pub released_at: Option<Time>,
}

pub async fn report(lake: &Lake, consumer: &str, report: ProgressReport) -> Result<()> {
    lake.notes.write(&format!("{FOLDER}/{consumer}.json"), &ProgressReport { written_at: lake.now(), ..report }).await
}

pub async fn withdraw(lake: &Lake, consumer: &str) -> Result<()> {
    lake.notes.delete(&format!("{FOLDER}/{consumer}.json")).await
}

/// The time up to which everything sent has been stored: the slowest partition's progress, else the present.
pub async fn watermark(lake: &Lake) -> Result<Time> {
    let now = lake.now();
    let reports = lake.notes.read_all_within::<ProgressReport>(FOLDER, QUIET_READ_INTERVAL).await?;
    let reports = reports.into_iter().map(|(_, report)| report);
    let mut reports: Vec<_> = reports.filter(|report| report.written_at.plus(REPORT_LIFETIME) > now).collect();
    // A consumer that has stopped is not about to read the partitions that it never reached.
    for report in reports.iter_mut().filter(|report| report.written_at.plus(LONGEST_PAUSE) < now) {
        report.partitions.retain(|_, progress| progress.is_some());
    }
    Ok(slowest(reports, now).map_or(now, |time| time.min(now)))
}

/// Says that nothing will be read any more from the topics that the lake has been fed from.
pub async fn release_all(lake: &Lake) -> Result<()> {
    for (name, _) in lake.notes.read_all::<ProgressReport>(FOLDER).await? {
        lake.notes.delete(&name).await?;
    }
    Ok(())
}

/// Deletes reports that have expired, or that newer ones cover.
pub(crate) async fn forget_old(lake: &Lake) -> Result<()> {
    let reports = lake.notes.read_all::<ProgressReport>(FOLDER).await?;
    for (name, report) in &reports {
        let newer = || reports.iter().filter(|(_, other)| other.written_at > report.written_at.plus(SUPERSEDED_AFTER));
        let is_covered =
            |partition| newer().any(|(_, other)| other.partitions.get(partition).is_some_and(Option::is_some));
        if report.written_at.plus(REPORT_LIFETIME) < lake.now() || report.partitions.keys().all(is_covered) {
            lake.notes.delete(name).await?;
        }
    }
    Ok(())
}

/// The latest word on each partition counts. One that nobody can speak for holds everything back.
fn slowest(mut reports: Vec<ProgressReport>, now: Time) -> Option<Time> {
    reports.sort_by_key(|report| report.written_at);
    let mut latest: BTreeMap<&str, Time> = BTreeMap::new();
    for report in &reports {
        for (partition, progress) in &report.partitions {
            if report.released_at.is_some_and(|time| time <= now) {
                latest.remove(partition.as_str());
                continue;
            }
            let known = latest.entry(partition).or_default();
            *known = progress.unwrap_or(*known);
        }
    }
    latest.into_values().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(written_at: i64, partitions: &[(&str, Option<i64>)]) -> ProgressReport {
        let partitions = partitions.iter().map(|(name, time)| ((*name).to_owned(), time.map(Time))).collect();
        ProgressReport { partitions, written_at: Time(written_at), released_at: None }
    }

    #[test]
    fn consumers_that_share_a_topic_are_as_far_as_its_slowest_partition() {
        let reports =
            vec![written(9, &[("t/0", Some(7)), ("t/1", None)]), written(8, &[("t/0", None), ("t/1", Some(4))])];
        assert_eq!(slowest(reports, Time(10)), Some(Time(4)));
    }

    #[test]
    fn a_partition_that_nobody_has_read_holds_everything_back() {
        assert_eq!(slowest(vec![written(9, &[("t/0", Some(7)), ("t/1", None)])], Time(10)), Some(Time(0)));
    }

    #[test]
    fn a_later_consumer_overrules_a_killed_one_and_a_new_one_starts_from_there() {
        let mut reports = vec![written(1, &[("t/0", Some(1))]), written(5, &[("t/0", Some(5))])];
        assert_eq!(slowest(reports.clone(), Time(10)), Some(Time(5)));
        reports.push(written(9, &[("t/0", None)]));
        assert_eq!(slowest(reports, Time(10)), Some(Time(5)));
    }

    #[test]
    fn a_finished_load_holds_nothing_back_until_another_consumer_starts() {
        let finished = ProgressReport { released_at: Some(Time(5)), ..written(5, &[("t/0", Some(4))]) };
        let mut reports = vec![written(1, &[("t/0", Some(1))]), finished];
        assert_eq!([4, 5].map(|now| slowest(reports.clone(), Time(now))), [Some(Time(4)), None]);
        reports.push(written(9, &[("t/0", None)]));
        assert_eq!(slowest(reports, Time(10)), Some(Time(0)));
    }
}
