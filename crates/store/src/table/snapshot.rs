use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use tracelake_model::{TableKind, Time};

use super::{DataFile, Pace, Table};
use crate::activity::{REST_INTERVAL, WATCH_INTERVAL};
use crate::error::Result;
use crate::log::action::{Action, Add};
use crate::marker::Marker;

/// Under half the shortest time that an entry is kept. A snapshot that was current this lately has missed no trim.
const TRUSTED_FOR: Duration = Duration::from_secs(4);
/// A load fails only if the log was trimmed under it.
const LOAD_ATTEMPTS: usize = 3;
const ENTRIES_READ_SINGLY: usize = 4;

/// A table at one version. Clones are cheap.
#[derive(Clone)]
pub struct Snapshot {
    pub version: i64,
    pub(super) table_id: Arc<str>,
    files: Arc<Vec<Arc<DataFile>>>,
    /// The last `txn` action with each id.
    markers: Arc<HashMap<String, i64>>,
}

/// The latest snapshot that a process has seen, and a time before which it was still the latest.
pub(super) type Latest = Option<(Snapshot, Time)>;

impl Snapshot {
    pub fn files(&self) -> &[Arc<DataFile>] {
        &self.files
    }

    /// The latest time of the files that give times, and no later than `now`.
    pub fn newest(&self, now: Time) -> Option<Time> {
        self.files.iter().filter_map(|file| file.newest()).max().map(|time| time.min(now))
    }

    pub fn marker(&self, marker: &Marker) -> Option<i64> {
        self.markers.get(marker.id().as_ref()).or_else(|| self.markers.get(marker.id_in_format_1()?)).copied()
    }

    pub fn paths(&self) -> HashSet<&str> {
        self.files.iter().map(|file| file.name()).collect()
    }

    /// The rows that the table had at that version and still has. The markers stay as they are.
    pub fn without_files_after(&self, version: i64) -> Self {
        let files = self.files.iter().filter(|file| !file.is_after(Some(version))).cloned().collect();
        Self { version, files: Arc::new(files), ..self.clone() }
    }

    fn apply(&mut self, table: &Table, version: i64, actions: Vec<Action>) -> Result<()> {
        self.version = version;
        let mut removed = HashSet::default();
        let mut added = Vec::new();
        for Action { add, remove, txn, meta_data, protocol, .. } in actions {
            if protocol.is_some_and(|protocol| !protocol.is_plain()) {
                return Err(table.log().unusable(
                    "another program has turned on features of Delta that tracelake does not follow; drop them, or restore a backup",
                ));
            }
            if let Some(add) = add {
                added.push(table.describe(add, version)?);
            }
            if let Some(remove) = remove {
                removed.insert(remove.path);
            }
            if let Some(marker) = txn {
                Arc::make_mut(&mut self.markers).insert(marker.app_id, marker.version);
            }
            if let Some(metadata) = meta_data {
                self.table_id = metadata.id.into();
            }
        }
        if added.is_empty() && removed.is_empty() {
            return Ok(());
        }
        table.0.memory.lock().forget(|name| removed.contains(name));
        table.0.checked.lock().retain(|name| !removed.contains(name));
        // Files of one commit in the order of their times, which keeps the spans of a trace close together.
        added.sort_by_key(|file| (file.sequence, file.times));
        let files = Arc::make_mut(&mut self.files);
        removed.extend(added.iter().map(|file| file.path.clone()));
        files.retain(|file| !removed.contains(&file.path));
        files.extend(added);
        Ok(())
    }
}

impl Table {
    /// The table as it is now, or for [`crate::Lake::at_leisure`] as it lately was.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut latest = self.0.latest.lock().await;
        let interval = if self.kind() == TableKind::Spans { WATCH_INTERVAL } else { REST_INTERVAL };
        if let Some((known, read_at)) = &*latest
            && self.1 == Pace::Leisurely
            && known.version >= self.highest_version()
            && self.0.activity.still_holds(*read_at, interval)
        {
            return Ok(known.clone());
        }
        for _ in 0..=LOAD_ATTEMPTS {
            let started = self.now();
            let Some(mut snapshot) = (match &*latest {
                Some((known, _)) => Some(known.clone()),
                None => self.load().await?,
            }) else {
                // A lake gains this table when it is migrated, which reading never does.
                if matches!(self.kind(), TableKind::Judgements | TableKind::Audit) && self.log().horizon().await? == 0 {
                    return Ok(self.empty_at(-1));
                }
                continue;
            };
            let first_unread = snapshot.version + 1;
            self.follow(&mut snapshot).await?;
            let is_trusted = |(_, time): &(_, Time)| (*time..=time.plus(TRUSTED_FOR)).contains(&self.now());
            if latest.as_ref().is_some_and(is_trusted) || self.log().horizon().await? <= first_unread {
                self.note_version(snapshot.version);
                *latest = Some((snapshot.clone(), started));
                return Ok(snapshot);
            }
            *latest = None;
        }
        Err(self.log().unusable("the start of its log is missing; restore the lake from a backup"))
    }

    fn empty_at(&self, version: i64) -> Snapshot {
        Snapshot { version, table_id: "".into(), files: Arc::default(), markers: Arc::default() }
    }

    /// `None` if the checkpoint is gone.
    async fn load(&self) -> Result<Option<Snapshot>> {
        let Some((version, actions)) = self.log().newest_state().await? else { return Ok(None) };
        let mut snapshot = self.empty_at(version);
        snapshot.apply(self, version, actions)?;
        Ok(Some(snapshot))
    }

    /// There is seldom more than an entry or two to read, so it reads ahead only after those.
    async fn follow(&self, snapshot: &mut Snapshot) -> Result<()> {
        for _ in 0..ENTRIES_READ_SINGLY {
            let Some(actions) = self.log().entry(snapshot.version + 1).await? else { return Ok(()) };
            snapshot.apply(self, snapshot.version + 1, actions)?;
        }
        let mut entries = self.log().entries(snapshot.version + 1..=i64::MAX);
        while let Some((version, Some(actions))) = entries.try_next().await? {
            snapshot.apply(self, version, actions)?;
        }
        Ok(())
    }

    fn describe(&self, add: Add, version: i64) -> Result<Arc<DataFile>> {
        if add.deletion_vector.is_some() {
            return Err(self
                .log()
                .unusable("another program has added deletion vectors, which tracelake does not read; purge them"));
        }
        Ok(Arc::new(DataFile::from_action(add, self.0.layout.time_column, version)))
    }
}
