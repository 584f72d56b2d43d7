//! Merges the small files that arrive every second.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};

use crate::error::Result;
use crate::log::Commit;
use crate::table::{Change, DataFile, FULL_FILE_ROWS, FileWriter, Table};

/// Files of a like size are merged this many at a time, so a row is rewritten only a few times in its life.
const MERGE_WIDTH: usize = 8;
const FULL_FILE_BYTES: u64 = 4 << 20;
/// A backlog is merged in parts, so that an interruption does not undo it all.
const MOST_MERGED: usize = 256;
/// Files this small are read several at a time, since waiting for the store is all that they cost.
const TINY_FILE_BYTES: u64 = 64 << 10;
const TINY_FILES_AT_ONCE: usize = 16;

/// Leaves alone the files that came after version `newest`. Gives the number of files that were merged.
pub async fn compact(table: &Table, newest: Option<i64>) -> Result<u64> {
    let mut merged = 0;
    for files in merges(table.snapshot().await?.files().iter().filter(|file| !file.is_after(newest))) {
        let count = files.len() as u64;
        if merge(table, files).await?.has_landed() {
            merged += count;
        }
    }
    Ok(merged)
}

fn merges<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Vec<Arc<DataFile>>> {
    let is_small = |file: &&Arc<DataFile>| {
        !file.holds_running && !file.is_full && file.rows < FULL_FILE_ROWS as u64 / 4 && file.size < FULL_FILE_BYTES
    };
    let mut by_size: BTreeMap<u32, Vec<Arc<DataFile>>> = BTreeMap::new();
    for file in files.filter(is_small) {
        by_size.entry(file.rows.max(1).ilog(MERGE_WIDTH as u64)).or_default().push(file.clone());
    }
    by_size
        .values()
        .flat_map(|files| files.chunks(MOST_MERGED))
        .filter(|files| files.len() >= MERGE_WIDTH)
        .map(Vec::from)
        .collect()
}

async fn read(table: &Table, file: &DataFile) -> Result<Vec<RecordBatch>> {
    table.scan_whole(file, None).await?.try_collect().await
}

async fn merge(table: &Table, files: Vec<Arc<DataFile>>) -> Result<Commit> {
    let mut writer = FileWriter::new(table);
    let at_once = if files.iter().all(|file| file.size <= TINY_FILE_BYTES) { TINY_FILES_AT_ONCE } else { 1 };
    let reads: Vec<_> = files.iter().map(|file| read(table, file)).collect();
    let mut reads = futures::stream::iter(reads).buffered(at_once);
    while let Some(batches) = reads.try_next().await? {
        for batch in batches {
            writer.push(batch).await?;
        }
    }
    drop(reads);
    let sequence = files.iter().filter_map(|file| file.sequence).max();
    let added: Vec<_> = writer.finish().await?.into_iter().map(|file| DataFile { sequence, ..file }).collect();
    table.commit_if(&Change { added, removed: files, is_compaction: true, ..Change::default() }, &[]).await
}
