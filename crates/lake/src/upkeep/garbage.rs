//! Deletes what no table needs any more. Any process may do so, beside any other.

use std::time::Duration;

use foldhash::HashSet;
use object_store::ObjectMeta;
use tracelake_model::Time;

use crate::error::Result;
use crate::notes::delete_all;
use crate::table::{Change, SWEPT_MARKER, written_at};
use crate::{Lake, Snapshot, Table};

/// The longest that a load may take from its first file to its commit.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// Looking for orphans lists every file.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(6 * 3600);

impl Lake {
    pub async fn write_checkpoints(&self) -> Result<()> {
        for table in self.tables() {
            table.checkpoint_if_due().await?;
        }
        Ok(())
    }

    /// Writes checkpoints and deletes garbage, each if it is due. `grace` is how long a replaced file stays for the
    /// queries that began before it was replaced.
    pub async fn tidy(&self, grace: Duration) -> Result<()> {
        self.write_checkpoints().await?;
        self.forget_old_progress().await?;
        if self.is_due("last-deletion", LONGEST_INTERVAL.min(grace / 4)).await? {
            self.delete_replaced(grace).await?;
        }
        if self.is_due("last-orphan-search", ORPHAN_INTERVAL).await? {
            self.delete_old_orphans().await?;
        }
        Ok(())
    }

    /// Gives the number of objects deleted.
    pub(super) async fn delete_garbage(&self, grace: Duration) -> Result<u64> {
        self.forget_old_progress().await?;
        Ok(self.delete_replaced(grace).await? + self.delete_old_orphans().await?)
    }

    /// By the lake's notes, so that short-lived processes share the schedule.
    async fn is_due(&self, note: &str, interval: Duration) -> Result<bool> {
        let now = self.now();
        let is_due = self.read_note::<Time>(note).await?.is_none_or(|last| !(last..last.plus(interval)).contains(&now));
        if is_due {
            self.write_note(note, &now).await?;
        }
        Ok(is_due)
    }

    /// An entry is the only record of the files that it removed, so those go first.
    async fn delete_replaced(&self, grace: Duration) -> Result<u64> {
        let (cutoff, mut deleted) = (self.now().minus(grace), 0);
        for table in self.tables() {
            let note = format!("cleared/{}", table.name());
            let cleared = self.read_note(&note).await?.unwrap_or(0).max(table.horizon().await?);
            let objects = table.log_objects().await?;
            let entries = objects.iter().filter(|object| object.is_entry && object.version > cleared);
            let last_old = entries.take_while(|entry| entry.written_at <= cutoff).last().map(|entry| entry.version);
            if let Some(last_old) = last_old {
                deleted += table.delete_unless_live(table.removed_by(cleared + 1..=last_old).await?).await?;
                self.write_note(&note, &last_old).await?;
            }
            deleted += table.trim_log(objects, last_old.unwrap_or(cleared)).await?;
        }
        Ok(deleted + self.delete_old_pending(cutoff).await?)
    }

    async fn delete_old_orphans(&self) -> Result<u64> {
        let (cutoff, mut deleted) = (self.now().minus(ORPHAN_AGE), 0);
        for table in self.tables() {
            deleted += table.delete_orphans(table.orphans(cutoff).await?).await?;
        }
        Ok(deleted + self.delete_staged(cutoff).await?)
    }

    pub(super) async fn delete_staged(&self, written_before: Time) -> Result<u64> {
        let Some(root) = self.url.to_file_path().ok().filter(|_| self.url.scheme() == "file") else { return Ok(0) };
        let delete = move || crate::local::delete_staged(&root, written_before.to_utc().into());
        Ok(tokio::task::spawn_blocking(delete).await?)
    }
}

impl Table {
    /// A restore brings replaced files back.
    pub(super) async fn delete_unless_live(&self, names: Vec<String>) -> Result<u64> {
        self.delete_absent_from(&self.snapshot().await?, names).await
    }

    async fn delete_absent_from(&self, snapshot: &Snapshot, mut names: Vec<String>) -> Result<u64> {
        let live = snapshot.paths();
        names.retain(|name| !live.contains(name.as_str()));
        delete_all(self.store(), names.into_iter().map(Into::into).collect()).await
    }

    /// Every file that an entry which is still kept has removed.
    pub(super) async fn replaced_until(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        self.removed_by(self.horizon().await?..=snapshot.version).await
    }

    /// Our own files, written up to `cutoff`, that no version of the table has. Their writers died, or are slow.
    pub(super) async fn orphans(&self, cutoff: Time) -> Result<Vec<ObjectMeta>> {
        let mut objects = self.store().list_with_delimiter(None).await?.objects;
        let snapshot = self.snapshot().await?;
        let live = snapshot.paths();
        objects.retain(|object| {
            let name = object.location.as_ref();
            written_at(name).is_some_and(|time| time <= cutoff) && !live.contains(name)
        });
        if !objects.is_empty() {
            let replaced: HashSet<String> = self.replaced_until(&snapshot).await?.into_iter().collect();
            objects.retain(|object| !replaced.contains(object.location.as_ref()));
        }
        Ok(objects)
    }

    /// A slow writer may be about to commit them, so a commit of ours forbids that first.
    pub(super) async fn delete_orphans(&self, orphans: Vec<ObjectMeta>) -> Result<u64> {
        let names: Vec<String> = orphans.iter().map(|orphan| orphan.location.to_string()).collect();
        let Some(newest) = names.iter().filter_map(|name| written_at(name)).max() else { return Ok(0) };
        loop {
            let snapshot = self.snapshot().await?;
            let swept = snapshot.marker(SWEPT_MARKER).unwrap_or(i64::MIN).max(newest.0);
            let fence = Change { markers: vec![(SWEPT_MARKER.into(), swept)], ..Change::default() };
            if self.commit_after(&snapshot, &fence).await? {
                return self.delete_absent_from(&snapshot, names).await;
            }
        }
    }
}
