//! Deletes what no table needs any more. Any process may do so, beside any other.

use std::time::Duration;

use foldhash::HashSet;
use object_store::ObjectMeta;
use tracelake_model::Time;

use crate::clock::Cadence;
use crate::error::Result;
use crate::lake::Lake;
use crate::marker::Marker;
use crate::objects::delete_all;
use crate::progress;
use crate::table::{Change, DataFile, Snapshot, Table, written_at};

/// A snapshot is trusted without a look at the horizon for a part of this.
pub const SHORTEST_GRACE: Duration = Duration::from_secs(10);
/// The longest that a load may take from its first file to its commit.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_QUIET_INTERVAL: Duration = Duration::from_secs(1200);
/// Looking for orphans lists every file.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(6 * 3600);

pub async fn write_checkpoints(lake: &Lake) -> Result<()> {
    for table in lake.tables() {
        table.log().checkpoint_if_due(table.snapshot().await?.version).await?;
    }
    Ok(())
}

/// The same for the tables that this process has seen grow. It asks the store about no other.
pub async fn write_checkpoints_of_busy_tables(lake: &Lake) -> Result<()> {
    for table in lake.tables().into_iter().filter(|table| table.log().may_need_checkpoint(table.highest_version())) {
        table.log().checkpoint_if_due(table.snapshot().await?.version).await?;
    }
    Ok(())
}

/// How often it is worth calling [`tidy`].
pub fn tidying_interval(lake: &Lake, grace: Duration) -> Duration {
    if lake.is_quiet() { LONGEST_QUIET_INTERVAL.min(grace / 3) } else { LONGEST_INTERVAL.min(grace / 4) }
}

/// Writes checkpoints and deletes garbage, each if it is due. `grace` is how long a replaced file stays for the
/// queries that began before it was replaced.
pub async fn tidy(lake: &Lake, grace: Duration) -> Result<()> {
    write_checkpoints(lake).await?;
    progress::forget_old(lake).await?;
    if is_due(lake, "last-deletion", tidying_interval(lake, grace) / 2).await? {
        delete_replaced(lake, grace).await?;
    }
    if is_due(lake, "last-orphan-search", ORPHAN_INTERVAL).await? {
        delete_old_orphans(lake).await?;
    }
    Ok(())
}

/// Deletes what is old enough now, whenever that was last done. Gives the number of objects.
pub async fn delete_all_due(lake: &Lake, grace: Duration) -> Result<u64> {
    progress::forget_old(lake).await?;
    Ok(delete_replaced(lake, grace).await? + delete_old_orphans(lake).await?)
}

/// Deletes, ahead of their time, the files that may still hold rows which have been removed from these tables. They are
/// every file that has been replaced so far, and the uncommitted ones that `must_go` chooses. The queries that are
/// running get `patience` to finish first.
pub async fn purge(
    lake: &Lake,
    tables: &[&Table],
    patience: Duration,
    must_go: impl AsyncFn(&Table, &DataFile) -> Result<bool>,
) -> Result<()> {
    let removed_at = lake.now();
    let mut replaced = Vec::new();
    for table in tables {
        replaced.push(replaced_until(table, &table.snapshot().await?).await?);
    }
    tokio::time::sleep(patience).await;
    for (table, replaced) in tables.iter().zip(replaced) {
        delete_unless_live(table, replaced).await?;
        let mut chosen = Vec::new();
        for orphan in orphans(table, lake.now()).await? {
            if must_go(table, &DataFile::unlisted(orphan.location.to_string(), orphan.size)).await? {
                chosen.push(orphan);
            }
        }
        delete_orphans(table, chosen).await?;
    }
    delete_unused_pending(lake, Time(i64::MAX)).await?;
    delete_staged(lake, removed_at).await.map(drop)
}

/// The last time is kept in a note, so that short-lived processes share the schedule.
async fn is_due(lake: &Lake, note: &str, interval: Duration) -> Result<bool> {
    let now = lake.now();
    let is_due = lake.notes.read::<Time>(note).await?.is_none_or(|last| Cadence::after(last, interval).is_due(now));
    if is_due {
        lake.notes.write(note, &now).await?;
    }
    Ok(is_due)
}

/// An entry is the only record of the files that it removed, so those go first.
async fn delete_replaced(lake: &Lake, grace: Duration) -> Result<u64> {
    let cutoff = lake.now().minus(grace);
    let mut deleted = 0;
    for table in lake.tables() {
        let note = format!("cleared/{}", table.kind());
        let cleared = lake.notes.read(&note).await?.unwrap_or(0).max(table.log().horizon().await?);
        let objects = table.log().objects().await?;
        let entries = objects.iter().filter(|object| object.is_entry && object.version > cleared);
        let last_old = entries.take_while(|entry| entry.written_at <= cutoff).last().map(|entry| entry.version);
        if let Some(last_old) = last_old {
            deleted += delete_unless_live(table, table.log().removed_by(cleared + 1..=last_old).await?).await?;
            lake.notes.write(&note, &last_old).await?;
        }
        deleted += table.log().trim(objects, last_old.unwrap_or(cleared)).await?;
    }
    Ok(deleted + delete_unused_pending(lake, cutoff).await?)
}

async fn delete_unused_pending(lake: &Lake, cutoff: Time) -> Result<u64> {
    Ok(lake.tasks.delete_unused_pending(cutoff).await? + lake.calls.delete_unused_pending(cutoff).await?)
}

async fn delete_old_orphans(lake: &Lake) -> Result<u64> {
    let cutoff = lake.now().minus(ORPHAN_AGE);
    let mut deleted = 0;
    for table in lake.tables() {
        deleted += delete_orphans(table, orphans(table, cutoff).await?).await?;
    }
    Ok(deleted + delete_staged(lake, cutoff).await?)
}

async fn delete_staged(lake: &Lake, written_before: Time) -> Result<u64> {
    let Some(root) = lake.url.to_file_path().ok().filter(|_| lake.url.scheme() == "file") else { return Ok(0) };
    let delete = move || crate::local::delete_staged(&root, written_before.to_utc().into());
    Ok(tokio::task::spawn_blocking(delete).await?)
}

/// A restore brings replaced files back.
async fn delete_unless_live(table: &Table, names: Vec<String>) -> Result<u64> {
    delete_absent_from(table, &table.snapshot().await?, names).await
}

async fn delete_absent_from(table: &Table, snapshot: &Snapshot, mut names: Vec<String>) -> Result<u64> {
    let live = snapshot.paths();
    names.retain(|name| !live.contains(name.as_str()));
    delete_all(table.store(), names.into_iter().map(Into::into).collect()).await
}

/// Every file that an entry which is still kept has removed.
async fn replaced_until(table: &Table, snapshot: &Snapshot) -> Result<Vec<String>> {
    table.log().removed_by(table.log().horizon().await?..=snapshot.version).await
}

/// Our own files, written up to `cutoff`, that no version of the table has. Their writers died, or are slow.
async fn orphans(table: &Table, cutoff: Time) -> Result<Vec<ObjectMeta>> {
    let mut objects = table.store().list_with_delimiter(None).await?.objects;
    let snapshot = table.snapshot().await?;
    let live = snapshot.paths();
    objects.retain(|object| {
        let name = object.location.as_ref();
        written_at(name).is_some_and(|time| time <= cutoff) && !live.contains(name)
    });
    if !objects.is_empty() {
        let replaced: HashSet<String> = replaced_until(table, &snapshot).await?.into_iter().collect();
        objects.retain(|object| !replaced.contains(object.location.as_ref()));
    }
    Ok(objects)
}

/// A slow writer may be about to commit them, so a commit of ours forbids that first.
async fn delete_orphans(table: &Table, orphans: Vec<ObjectMeta>) -> Result<u64> {
    let names: Vec<String> = orphans.iter().map(|orphan| orphan.location.to_string()).collect();
    let Some(newest) = names.iter().filter_map(|name| written_at(name)).max() else { return Ok(0) };
    loop {
        let snapshot = table.snapshot().await?;
        let swept = snapshot.marker(&Marker::Swept).unwrap_or(i64::MIN).max(newest.0);
        let fence = Change { markers: vec![(Marker::Swept, swept)], ..Change::default() };
        if table.commit_after(&snapshot, &fence).await?.has_landed() {
            return delete_absent_from(table, &snapshot, names).await;
        }
    }
}
