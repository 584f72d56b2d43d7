//! Joins full files into larger ones, so that an old lake's list of files stays short. It is compaction's second tier.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tracelake_model::Time;

use crate::error::Result;
use crate::shard::Shards;
use crate::table::{Change, DataFile, Snapshot, Table};

/// Younger rows are still revised and asked for by the hour. It is also how far apart joined files may be.
const DAY: Duration = Duration::from_secs(24 * 3600);
const JOINED_BYTES: u64 = 64 << 20;
/// A file with more than this share of a joined one is left alone, so no row is joined twice.
const LEAST_JOINED: u64 = 4;

/// Makes at most one file, of about `rows`, and gives the number of files that it replaced.
pub async fn join(table: &Table, rows: u64, may_join: impl Fn(&Snapshot, &DataFile) -> bool) -> Result<u64> {
    let snapshot = table.snapshot().await?;
    let files = snapshot.files().iter().filter(|file| may_join(&snapshot, file));
    let Some(files) = first_group(files, rows, table.now()) else { return Ok(0) };
    let count = files.len() as u64;
    let added = vec![table.write_joined(&files).await?];
    let change = Change { added, removed: files, is_compaction: true, ..Change::default() };
    Ok(if table.commit_if(&change, &[]).await?.has_landed() { count } else { 0 })
}

/// The oldest neighbours that fill a joined file together. Files go by their newest rows, since one late span can make
/// any file's oldest old.
fn first_group<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>, rows: u64, now: Time) -> Option<Vec<Arc<DataFile>>> {
    let mut by_shards = BTreeMap::<Shards, Vec<(Time, &Arc<DataFile>)>>::new();
    for file in files.filter(|file| !file.holds_running && !file.is_foreign) {
        let is_a_part = LEAST_JOINED * file.rows <= rows && LEAST_JOINED * file.size <= JOINED_BYTES;
        if let Some(newest) = file.newest().filter(|newest| is_a_part && newest.plus(DAY) <= now) {
            by_shards.entry(file.shards).or_default().push((newest, file));
        }
    }
    for mut files in by_shards.into_values() {
        files.sort_by_key(|(newest, _)| *newest);
        for (start, (first, _)) in files.iter().enumerate() {
            let mut group = Vec::new();
            let (mut held_rows, mut held_bytes) = (0, 0);
            for (_, file) in files[start..].iter().take_while(|(newest, _)| *newest <= first.plus(DAY)) {
                group.push(Arc::clone(file));
                (held_rows, held_bytes) = (held_rows + file.rows, held_bytes + file.size);
                if held_rows >= rows || held_bytes >= JOINED_BYTES {
                    return Some(group);
                }
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000_000;

    /// Each file is its first hour, its rows and its MiB. Gives the first hours of those that are joined.
    fn joined(files: &[(i64, u64, u64)], now: i64) -> Option<Vec<i64>> {
        let file = |&(hour, rows, mebibytes): &(i64, u64, u64)| {
            let times = Some((Time(hour * HOUR), Time((hour + 1) * HOUR)));
            Arc::new(DataFile { rows, times, ..DataFile::unlisted(hour.to_string(), mebibytes << 20) })
        };
        let group = first_group(files.iter().map(file).collect::<Vec<_>>().iter(), 100, Time(now * HOUR))?;
        Some(group.iter().map(|file| file.name().parse().unwrap()).collect())
    }

    #[test]
    fn neighbours_are_joined_once_they_fill_a_file_and_are_a_day_old() {
        let files = [(53, 25, 1), (0, 25, 1), (50, 25, 1), (52, 25, 1), (51, 25, 1), (54, 25, 1)];
        assert_eq!(joined(&files, 78), Some(vec![50, 51, 52, 53]));
        assert_eq!(joined(&files, 77), None);
        assert_eq!(joined(&[(0, 1, 16), (1, 1, 16), (2, 1, 16), (3, 1, 16)], 99), Some(vec![0, 1, 2, 3]));
    }

    #[test]
    fn large_files_and_files_that_are_days_apart_stay_as_they_are() {
        assert_eq!(joined(&[(0, 26, 1), (1, 26, 1), (2, 26, 1), (3, 26, 1)], 99), None);
        assert_eq!(joined(&[(0, 25, 1), (10, 25, 1), (20, 25, 1), (30, 25, 1)], 99), None);
    }
}
