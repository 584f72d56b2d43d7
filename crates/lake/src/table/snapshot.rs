use std::sync::Arc;

use deltalake_core::kernel::{Action, EagerSnapshot};
use deltalake_core::logstore::{LogStoreRef, get_actions};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{DataFile, Table};
use crate::LakeError;
use crate::error::Result;

/// A table at one version. Clones are cheap.
#[derive(Clone)]
pub struct Snapshot {
    pub version: i64,
    files: Arc<Vec<Arc<DataFile>>>,
    /// The `txn` actions since `base`.
    markers: Arc<HashMap<String, i64>>,
    base: Arc<Base>,
}

/// The version that was loaded first. Finding a `txn` in it replays the log, so answers are remembered.
struct Base {
    loaded: EagerSnapshot,
    log: LogStoreRef,
    markers: Mutex<HashMap<String, Option<i64>>>,
}

impl Snapshot {
    pub fn files(&self) -> &[Arc<DataFile>] {
        &self.files
    }

    pub(super) fn table_id(&self) -> &str {
        self.base.loaded.metadata().id()
    }

    /// The value of the last `txn` action with this id.
    pub(crate) async fn marker(&self, id: &str) -> Result<Option<i64>> {
        let known =
            self.markers.get(id).map(|value| Some(*value)).or_else(|| self.base.markers.lock().get(id).copied());
        if let Some(value) = known {
            return Ok(value);
        }
        let value = self.base.loaded.transaction_version(&self.base.log, id).await?;
        self.base.markers.lock().insert(id.into(), value);
        Ok(value)
    }

    fn advance(&mut self, table: &Table, actions: Vec<Action>) -> Result<()> {
        self.version += 1;
        let (mut removed, mut added) = (HashSet::default(), Vec::new());
        for action in actions {
            match action {
                Action::Add(add) => added.push(table.describe(add, self.version)?),
                Action::Remove(remove) => drop(removed.insert(remove.path)),
                Action::Txn(marker) => drop(Arc::make_mut(&mut self.markers).insert(marker.app_id, marker.version)),
                _ => {}
            }
        }
        let files = Arc::make_mut(&mut self.files);
        removed.extend(added.iter().map(|file| file.path.clone()));
        files.retain(|file| !removed.contains(&file.path));
        files.extend(added);
        Ok(())
    }
}

impl Table {
    /// The table as it is now.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut latest = self.0.latest.lock().await;
        let mut snapshot = match latest.clone() {
            Some(snapshot) => snapshot,
            None => self.load().await?,
        };
        while let Some(entry) = self.0.log.read_commit_entry(snapshot.version.unsigned_abs() + 1).await? {
            snapshot.advance(self, get_actions(snapshot.version.unsigned_abs() + 1, &entry)?)?;
        }
        Ok(latest.insert(snapshot).clone())
    }

    async fn load(&self) -> Result<Snapshot> {
        let loaded = EagerSnapshot::try_new(&self.0.log, None).await?;
        let version = loaded.version() as i64;
        #[expect(deprecated, reason = "the view offers no other way to read a file's tags")]
        let actions: Vec<_> = loaded.try_log_data()?.iter().map(|file| file.add_action()).collect();
        let mut files = actions.into_iter().map(|add| self.describe(add, version)).collect::<Result<Vec<_>>>()?;
        // Files of one commit in the order of their times, which keeps the spans of a trace close together.
        files.sort_by_key(|file| (file.sequence, file.times));
        let base = Arc::new(Base { loaded, log: self.0.log.clone(), markers: Mutex::default() });
        Ok(Snapshot { version, files: Arc::new(files), markers: Arc::default(), base })
    }

    fn describe(&self, add: deltalake_core::kernel::Add, version: i64) -> Result<Arc<DataFile>> {
        if add.deletion_vector.is_some() {
            let reason = "another program has added deletion vectors, which tracelake does not read; purge them".into();
            return Err(LakeError::Unusable { location: self.0.log.root_url().to_string(), reason });
        }
        Ok(Arc::new(DataFile::from_action(add, self.0.time_column, version)))
    }
}
