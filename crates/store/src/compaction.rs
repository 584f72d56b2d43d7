//! Merges the small files that arrive every second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::TableKind;

use crate::error::Result;
use crate::log::Commit;
use crate::shard::Shards;
use crate::table::{Change, DataFile, FileWriter, Snapshot, Table};

/// Files of a like size are merged this many at a time, so a row is rewritten only a few times in its life.
const MERGE_WIDTH: usize = 8;
/// Rows this far in time from the others are kept apart from them, so that files keep narrow ranges of times.
pub const STRAYS_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
/// From this size, a file does well as a row group of a larger one, so its columns are copied and not encoded again.
const LEAST_ROWS_SPLICED: u64 = 4096;
/// A backlog is merged in parts, so that an interruption does not undo it all.
const MOST_MERGED: usize = 256;
/// Files this small are read several at a time, since waiting for the store is all that they cost.
const TINY_FILE_BYTES: u64 = 64 << 10;
const TINY_FILES_AT_ONCE: usize = 16;

/// Gives the number of files that were merged.
pub async fn compact(table: &Table, may_merge: impl Fn(&Snapshot, &DataFile) -> bool) -> Result<u64> {
    let mut merged = 0;
    let snapshot = table.snapshot().await?;
    for files in merges(snapshot.files().iter().filter(|file| may_merge(&snapshot, file))) {
        let count = files.len() as u64;
        if merge(table, files).await?.has_landed() {
            merged += count;
        }
    }
    Ok(merged)
}

fn merges<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Vec<Arc<DataFile>>> {
    // Files of different shards stay apart, or their processes would get in each other's way.
    let mut by_size: BTreeMap<(Shards, u32), Vec<Arc<DataFile>>> = BTreeMap::new();
    for file in files.filter(|file| file.is_small() && !file.holds_running) {
        by_size.entry((file.shards, file.rows.max(1).ilog(MERGE_WIDTH as u64))).or_default().push(file.clone());
    }
    let mut merges = Vec::new();
    for ((_, size), files) in by_size {
        let mut starts: Vec<_> = files.iter().filter_map(|file| file.oldest()).collect();
        starts.sort();
        let earliest = starts.get(starts.len() / 2).map(|median| median.minus(STRAYS_AFTER));
        let (usual, strays): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.oldest().is_some() && file.oldest() >= earliest);
        let most = if MERGE_WIDTH.pow(size) as u64 >= LEAST_ROWS_SPLICED { MERGE_WIDTH } else { MOST_MERGED };
        let parts = usual.chunks(most).chain(strays.chunks(most));
        merges.extend(parts.filter(|files| files.len() >= MERGE_WIDTH).map(Vec::from));
    }
    merges
}

async fn read(table: &Table, file: &DataFile) -> Result<Vec<RecordBatch>> {
    table.recall(file, table.schema(), None).await?.try_collect().await
}

async fn merge(table: &Table, files: Vec<Arc<DataFile>>) -> Result<Commit> {
    // Files of `tasks` are rewritten for late scores, so none may be larger than a full one.
    let may_splice = |file: &Arc<DataFile>| file.rows >= LEAST_ROWS_SPLICED && !file.is_foreign;
    let added = if table.kind() != TableKind::Tasks && files.iter().all(may_splice) {
        vec![table.write_joined(&files).await?]
    } else {
        encode_again(table, &files).await?
    };
    table.commit_if(&Change { added, removed: files, is_compaction: true, ..Change::default() }, &[]).await
}

async fn encode_again(table: &Table, files: &[Arc<DataFile>]) -> Result<Vec<DataFile>> {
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
    let shards = files.first().map_or(Shards::ALL, |file| file.shards);
    Ok(writer.finish().await?.into_iter().map(|file| DataFile { sequence, shards, ..file }).collect())
}
