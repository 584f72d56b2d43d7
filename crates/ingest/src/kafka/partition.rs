//! Where a consumer stands in one partition.

use std::ops::Range;
use std::time::Duration;

use tracelake_model::Time;

/// An end that was seen longer ago than this says little about what is waiting now.
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(10);

pub(super) fn progress_name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Partition {
    /// Its name in the lake.
    pub(super) source: String,
    /// The lake's offset once the commit in flight has landed.
    pub(super) stored: Option<i64>,
    /// The offset after the last record that was read.
    pub(super) read_until: i64,
    /// Every record before this is in the lake.
    pub(super) durable_until: i64,
    pub(super) end: i64,
    /// The time up to which its records are stored.
    pub(super) progress: Option<Time>,
    /// An end that the partition had, and when. Once that is stored, so is everything sent before then.
    goal: Option<(i64, Time)>,
}

/// What the lake's offset means, given the offsets that Kafka still has.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Resumption {
    At(i64),
    /// Kafka deleted these records before they were stored.
    AfterLosing(Range<i64>),
    /// The partition is not the one that the offset was stored for, or it was truncated.
    PastTheEnd,
}

pub(super) fn resumption(stored: Option<i64>, available: Range<i64>) -> Resumption {
    match stored {
        Some(stored) if stored > available.end => Resumption::PastTheEnd,
        Some(stored) if stored < available.start => Resumption::AfterLosing(stored..available.start),
        stored => Resumption::At(stored.unwrap_or(available.start)),
    }
}

impl Partition {
    pub(super) fn new(source: String, stored: Option<i64>, start: i64, end: i64) -> Self {
        Self {
            source,
            stored,
            read_until: start,
            durable_until: stored.unwrap_or(start),
            end,
            progress: None,
            goal: None,
        }
    }

    /// Transactions leave offsets that are no records. The consumer's position passes them, and if nothing that was
    /// read is waiting, so may we.
    pub(super) fn skip_to(&mut self, position: i64) {
        if self.durable_until >= self.read_until {
            self.durable_until = self.durable_until.max(position);
        }
    }

    /// While the consumer lags, its progress is the time of the records that it has reached.
    pub(super) fn note_stored(&mut self, next: i64, records_time: Option<Time>, now: Time) {
        self.durable_until = self.durable_until.max(next);
        if self.progress.is_none_or(|progress| progress.plus(CAUGHT_UP_WITHIN) < now) {
            self.progress = records_time.or(self.progress);
        }
    }

    pub(super) fn note_end(&mut self, end: i64, seen_at: Time) {
        self.end = end;
        for (end, time) in self.goal.take().into_iter().chain([(end, seen_at)]) {
            match (self.durable_until >= end, time.plus(CAUGHT_UP_WITHIN) >= seen_at) {
                (true, true) => self.progress = Some(time),
                (false, true) => self.goal = self.goal.or(Some((end, time))),
                (_, false) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time(seconds * 1_000_000)
    }

    #[test]
    fn the_stored_offset_is_checked_against_what_kafka_has() {
        assert_eq!(resumption(None, 5..9), Resumption::At(5));
        assert_eq!(resumption(Some(9), 5..9), Resumption::At(9));
        assert_eq!(resumption(Some(2), 5..9), Resumption::AfterLosing(2..5));
        assert_eq!(resumption(Some(10), 5..9), Resumption::PastTheEnd);
    }

    #[test]
    fn a_lagging_partition_is_only_as_far_as_its_records() {
        let mut partition = Partition::new("p".into(), None, 0, 1000);
        partition.note_end(1000, at(5000));
        partition.note_stored(400, Some(at(70)), at(5001));
        partition.note_end(1000, at(5002));
        assert_eq!(partition.progress, Some(at(70)));
        partition.note_stored(1000, Some(at(90)), at(5003));
        partition.note_end(1000, at(5004));
        assert_eq!(partition.progress, Some(at(5004)));
    }

    #[test]
    fn under_steady_traffic_progress_follows_the_clock_closely() {
        let mut partition = Partition::new("p".into(), None, 0, 10);
        partition.note_end(10, at(100));
        partition.note_stored(15, None, at(101));
        partition.note_end(20, at(101));
        assert_eq!(partition.progress, Some(at(100)));
    }
}
