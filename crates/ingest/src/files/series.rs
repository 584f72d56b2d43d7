//! Rows with neither an id nor a time are known only by their values. Equal ones in two exports of one log are one task,
//! and in the files of two trials they are two. A *series* is the files whose equal rows are the same tasks.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tracelake_store::Lake;

use crate::error::Result;

const FOLDER: &str = "series";

/// A hash of each such row of one file, in order.
#[derive(Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) series: u32,
    pub(super) rows: Vec<u64>,
}

pub(super) async fn members(lake: &Lake) -> Result<Vec<Member>> {
    Ok(lake.notes.read_all(FOLDER).await?.into_iter().map(|(_, member)| member).collect())
}

impl Member {
    pub(super) async fn save(&self, lake: &Lake) -> Result<()> {
        let bytes: Vec<u8> = self.rows.iter().flat_map(|row| row.to_le_bytes()).collect();
        Ok(lake.notes.write(&format!("{FOLDER}/{:016x}", xxhash_rust::xxh3::xxh3_64(&bytes)), self).await?)
    }
}

/// The series of the file that these rows continue or repeat; or else the first that has none of them.
pub(super) fn choose(rows: &[u64], members: &[Member]) -> u32 {
    let shares: Vec<(usize, &Member)> = members.iter().map(|member| (shared(rows, &member.rows), member)).collect();
    let exports = shares.iter().filter(|(shared, member)| is_one_log(rows, &member.rows, *shared));
    if let Some((_, member)) = exports.max_by_key(|(shared, member)| (*shared, member.rows.len() == rows.len())) {
        return member.series;
    }
    let is_free = |series: &u32| shares.iter().all(|(shared, member)| *shared == 0 || member.series != *series);
    (0..u32::MAX).find(is_free).unwrap_or_default()
}

/// How many rows both have.
fn shared(ours: &[u64], theirs: &[u64]) -> usize {
    let mut unmatched = HashMap::<u64, usize>::new();
    for row in ours {
        *unmatched.entry(*row).or_default() += 1;
    }
    let mut count = 0;
    for row in theirs {
        if let Some(left @ 1..) = unmatched.get_mut(row) {
            *left -= 1;
            count += 1;
        }
    }
    count
}

/// Either one holds all of the other, or all that they share is the end of one and the start of the other.
fn is_one_log(ours: &[u64], theirs: &[u64], shared: usize) -> bool {
    shared > 0
        && (shared == ours.len().min(theirs.len())
            || theirs.ends_with(&ours[..shared])
            || ours.ends_with(&theirs[..shared]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exports_of_one_log_share_a_series_and_trials_do_not() {
        let members = [Member { series: 0, rows: vec![1, 2, 3] }, Member { series: 1, rows: vec![1, 7, 8] }];
        let cases: [(&[u64], u32); 7] = [
            (&[3, 2, 1], 0),
            (&[1, 2, 3, 4], 0),
            (&[2, 3, 4], 0),
            (&[1, 7, 8], 1),
            (&[5, 6], 0),
            (&[5, 2, 6], 1),
            (&[1, 5, 6], 2),
        ];
        for (rows, series) in cases {
            assert_eq!(choose(rows, &members), series, "{rows:?}");
        }
    }
}
