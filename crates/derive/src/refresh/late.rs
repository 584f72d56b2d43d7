//! Traces that have new spans and are not in memory. Gathering one reads the ids of whole files, which costs hardly more
//! for a thousand. So after a costly gathering the next waits a little, and takes all that have come meanwhile.

use std::time::Duration;

use tracelake_model::Time;

use super::RefreshSettings;
use crate::find::Keys;

const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct LateTraces {
    keys: Keys,
    /// The version of `spans` after which their new spans came.
    cursor: Option<i64>,
    /// The most rows that the files of one round's traces have had.
    rows: u64,
    pause: std::ops::Range<Time>,
}

impl LateTraces {
    pub(super) fn add(&mut self, keys: Keys, rows_in_their_files: u64, cursor: i64) {
        if !keys.is_empty() {
            self.keys.extend(keys);
            self.cursor.get_or_insert(cursor);
            self.rows = self.rows.max(rows_in_their_files);
        }
    }

    /// The version of `spans` from which a successor must read again, if any traces wait.
    pub(super) fn replay(&self) -> Option<i64> {
        self.cursor
    }

    pub(super) fn take_due(&mut self, settings: &RefreshSettings, now: Time, takes_all: bool) -> Keys {
        if self.pause.contains(&now) && !takes_all && self.keys.len() <= settings.most_spans_held {
            return Keys::default();
        }
        let wait = Duration::from_secs(self.rows / settings.rows_gathered_in_a_second).min(LONGEST_WAIT);
        std::mem::replace(self, Self { pause: now..now.plus(wait), ..Self::default() }).keys
    }
}
