use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};
use tracelake_model::Time;

use super::checksum::Checksums;
use super::write::FULL_FILE_ROWS;
use crate::log::action::Add;
use crate::shard::Shards;

/// Stands for the rows of a file that another program added without statistics.
const UNCOUNTED: u64 = u32::MAX as u64;
const SEQUENCE_TAG: &str = "tracelake.sequence";
const FULL_TAG: &str = "tracelake.full";
const RUNNING_TAG: &str = "tracelake.running";
const SHARDS_TAG: &str = "tracelake.shards";
const SENT_TAG: &str = "tracelake.sent";
const CHECKSUMS_TAG: &str = "tracelake.xxh3";
const FULL_FILE_BYTES: u64 = 4 << 20;

/// A name that says when the file was written, so that one which was never committed can be told by its age.
pub(super) fn new_name(now: Time) -> String {
    format!("{}-{}.parquet", now.0, uuid::Uuid::new_v4().simple())
}

/// `None` for a file that another program named.
pub(crate) fn written_at(name: &str) -> Option<Time> {
    let (micros, id) = name.strip_suffix(".parquet")?.split_once('-')?;
    uuid::Uuid::try_parse(id).ok().and(micros.parse().ok()).map(Time)
}

/// The range of times of two sets of rows together.
pub(super) fn widen(one: Option<(Time, Time)>, other: Option<(Time, Time)>) -> Option<(Time, Time)> {
    one.zip(other).map(|(one, other)| (one.0.min(other.0), one.1.max(other.1)))
}

/// A Parquet file of a table, as its log describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct DataFile {
    pub(crate) path: String,
    pub size: u64,
    pub rows: u64,
    /// Bounds on the table's time column; `None` if some row has no time.
    pub(crate) times: Option<(Time, Time)>,
    /// The table version that first held its newest rows. Compaction keeps it, so cursors outlive the files.
    pub sequence: Option<i64>,
    pub added_at: Time,
    /// For spans that came live, until they are merged: when the first of their batch was sent.
    pub sent_at: Option<Time>,
    /// Whether another program added it. Its rows may then be some that the table had before.
    pub is_foreign: bool,
    /// Whether it held as much as a file may, however small that compressed.
    pub(crate) is_full: bool,
    /// Whether its rows are still changing, so that commits replace it and no merge touches it.
    pub holds_running: bool,
    /// It has no trace of any other shard.
    pub shards: Shards,
    /// `None` for a file of another program, or of format 1.
    pub(crate) checksums: Option<Checksums>,
}

impl DataFile {
    /// A file that no commit describes.
    pub fn unlisted(path: String, size: u64) -> Self {
        let added_at = written_at(&path).unwrap_or_default();
        Self {
            path,
            size,
            rows: UNCOUNTED,
            times: None,
            sequence: None,
            added_at,
            sent_at: None,
            is_foreign: false,
            is_full: false,
            holds_running: false,
            shards: Shards::ALL,
            checksums: None,
        }
    }

    /// Whether a row's time could be in `[since, until)`.
    pub fn may_hold(&self, since: Option<Time>, until: Option<Time>) -> bool {
        self.times.is_none_or(|(first, last)| {
            since.is_none_or(|since| last >= since) && until.is_none_or(|until| first < until)
        })
    }

    /// Unique in its table. A file never changes.
    pub fn name(&self) -> &str {
        &self.path
    }

    /// Whether it is yet to be merged with others.
    pub fn is_small(&self) -> bool {
        !self.is_full && self.rows < FULL_FILE_ROWS as u64 / 4 && self.size < FULL_FILE_BYTES
    }

    /// `None` for a file that another program named.
    pub fn written_at(&self) -> Option<Time> {
        written_at(&self.path)
    }

    pub fn has_row_count(&self) -> bool {
        self.rows != UNCOUNTED
    }

    /// No row's time is earlier than this.
    pub fn oldest(&self) -> Option<Time> {
        Some(self.times?.0)
    }

    /// No row's time is later than this.
    pub fn newest(&self) -> Option<Time> {
        Some(self.times?.1)
    }

    /// Whether it holds rows that came after that version of the table.
    pub fn is_after(&self, cursor: Option<i64>) -> bool {
        self.sequence > cursor
    }

    /// A file that another program added counts as new at `version`.
    pub(super) fn from_action(add: Add, time_column: &str, version: i64) -> Self {
        let stats: Value = add.stats.and_then(|stats| serde_json::from_str(&stats).ok()).unwrap_or_default();
        let bound =
            |which: &str| DateTime::parse_from_rfc3339(stats[which][time_column].as_str()?).ok().map(Time::from);
        // Delta keeps milliseconds.
        let times = bound("minValues").zip(bound("maxValues").map(|last| Time(last.0 + 999)));
        let tag = |name: &str| add.tags.as_ref()?.get(name)?.as_deref();
        Self {
            path: add.path,
            size: add.size.unsigned_abs(),
            rows: stats["numRecords"].as_u64().unwrap_or(UNCOUNTED),
            times: times.filter(|_| stats["nullCount"][time_column] == 0),
            sequence: tag(SEQUENCE_TAG).and_then(|sequence| sequence.parse().ok()).or(Some(version)),
            added_at: Time(add.modification_time.saturating_mul(1000)),
            sent_at: tag(SENT_TAG).and_then(|micros| micros.parse().ok()).map(Time),
            is_foreign: tag(SEQUENCE_TAG).is_none(),
            is_full: tag(FULL_TAG).is_some(),
            holds_running: tag(RUNNING_TAG).is_some(),
            shards: tag(SHARDS_TAG).and_then(|bits| bits.parse().ok()).map_or(Shards::ALL, Shards),
            checksums: tag(CHECKSUMS_TAG).and_then(Checksums::parse),
        }
    }

    pub(super) fn to_action(&self, time_column: &str, version: i64, now: Time, changes_data: bool) -> Add {
        let mut stats = json!({ "numRecords": self.rows });
        if let Some((first, last)) = self.times {
            let bound = |time: Time| json!({ time_column: time.to_utc().to_rfc3339_opts(SecondsFormat::Millis, true) });
            (stats["minValues"], stats["maxValues"]) = (bound(first), bound(Time(last.0 + 999)));
            stats["nullCount"] = json!({ time_column: 0 });
        }
        let sequence = (SEQUENCE_TAG, self.sequence.unwrap_or(version).to_string());
        let flags =
            [(RUNNING_TAG, self.holds_running), (FULL_TAG, self.is_full)].into_iter().filter(|(_, is_set)| *is_set);
        let shards = (self.shards != Shards::ALL).then(|| (SHARDS_TAG, self.shards.0.to_string()));
        let sent = self.sent_at.map(|time| (SENT_TAG, time.0.to_string()));
        let checksums = self.checksums.map(|checksums| (CHECKSUMS_TAG, checksums.to_string()));
        let tags =
            flags.map(|(name, _)| (name, "true".into())).chain([sequence]).chain(shards).chain(sent).chain(checksums);
        Add {
            path: self.path.clone(),
            size: self.size as i64,
            modification_time: now.0 / 1000,
            data_change: changes_data,
            stats: Some(stats.to_string()),
            tags: Some(tags.map(|(name, value)| (name.to_owned(), Some(value))).collect()),
            ..Add::default()
        }
    }
}
