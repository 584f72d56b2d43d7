use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use deltalake_core::kernel::{Action, Remove, Transaction};
use object_store::{ObjectStoreExt, PutMode};
use serde_json::json;
use tracelake_model::{ColumnDescription, Time};

use super::log::entry_path;
use super::{DataFile, Snapshot, Table, written_at};
use crate::error::Result;
use crate::{LakeError, SourceRange};

const PUT_ATTEMPTS: u32 = 5;
/// The rows that commits have added, less those that they meant to remove. `verify` holds the files to it.
pub(crate) const ROWS_MARKER: &str = "tracelake/rows";
/// Uncommitted files that were written up to this time may have been deleted, so no commit may add one.
pub(crate) const SWEPT_MARKER: &str = "tracelake/swept";

/// What one log entry does.
#[derive(Default)]
pub(crate) struct Change {
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<Arc<DataFile>>,
    /// `txn` actions: offsets, cursors and the like, which change with the files or not at all.
    pub(crate) markers: Vec<(String, i64)>,
    /// The same rows, in other files.
    pub(crate) is_compaction: bool,
    /// The records that the added files hold, for `verify`.
    pub(crate) offsets: Vec<SourceRange>,
}

impl Change {
    pub(crate) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.markers.is_empty()
    }

    fn rows_gained(&self) -> i64 {
        let added: u64 = self.added.iter().map(|file| file.rows).sum();
        let removed: u64 = self.removed.iter().map(|file| file.rows).sum();
        if self.is_compaction { 0 } else { added as i64 - removed as i64 }
    }
}

impl Table {
    /// Commits as the version after `snapshot`. False if another writer took that version.
    pub(crate) async fn commit_after(&self, snapshot: &Snapshot, change: &Change) -> Result<bool> {
        let (version, now, swept) = (snapshot.version + 1, self.now(), snapshot.marker(SWEPT_MARKER).map(Time));
        if swept.is_some() && change.added.iter().any(|file| written_at(&file.path) <= swept) {
            return Err(LakeError::Swept(self.0.name));
        }
        let added = change
            .added
            .iter()
            .map(|file| file.to_action(self.0.layout.time_column, version, now, !change.is_compaction));
        // Without a time of deletion, a checkpoint leaves the file out. Hours of them would be most of its rows.
        let removed = change.removed.iter().map(|file| Remove {
            path: file.path.clone(),
            data_change: !change.is_compaction,
            ..Remove::default()
        });
        let rows = snapshot.marker(ROWS_MARKER).unwrap_or(0) + change.rows_gained();
        let markers = change.markers.iter().map(|(id, value)| Transaction::new(id, *value));
        let markers = markers.chain([Transaction::new(ROWS_MARKER, rows)]);
        let actions = added.map(Action::Add).chain(removed.map(Action::Remove)).chain(markers.map(Action::Txn));
        let operation = if change.is_compaction { "OPTIMIZE" } else { "WRITE" };
        let actions = actions.map(|action| serde_json::to_value(&action)).collect::<serde_json::Result<_>>()?;
        self.put_entry(version, operation, &change.offsets, actions).await
    }

    /// Commits on whatever version is latest, provided that its markers are as expected and it still has the files
    /// to remove. False if not.
    pub(crate) async fn commit_if(&self, change: &Change, expected: &[(String, Option<i64>)]) -> Result<bool> {
        loop {
            let snapshot = self.snapshot().await?;
            let live = if change.removed.is_empty() { Default::default() } else { snapshot.paths() };
            if expected.iter().any(|(id, value)| snapshot.marker(id) != *value)
                || change.removed.iter().any(|removed| !live.contains(removed.name()))
            {
                return Ok(false);
            }
            if self.commit_after(&snapshot, change).await? {
                return Ok(true);
            }
        }
    }

    /// Writes version 0, unless it exists.
    pub(crate) async fn create(&self) -> Result<()> {
        let protocol = json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } });
        let metadata = self.metadata(&uuid::Uuid::new_v4().to_string());
        self.put_entry(0, "CREATE TABLE", &[], vec![protocol, metadata]).await.map(drop)
    }

    /// Tells other engines of the columns that this build adds. Older files read them as NULL.
    pub(crate) async fn declare_columns(&self) -> Result<()> {
        if self.horizon().await? == 0 {
            self.create().await?;
        }
        loop {
            let snapshot = self.snapshot().await?;
            if self.put_entry(snapshot.version + 1, "ADD COLUMNS", &[], vec![self.metadata(&snapshot.table_id)]).await?
            {
                return Ok(());
            }
        }
    }

    fn metadata(&self, id: &str) -> serde_json::Value {
        let field = |column: &ColumnDescription| {
            let delta_type = match column.data_type.as_str() {
                "bigint" => "long",
                "text" => "string",
                same => same,
            };
            json!({ "name": column.column_name, "type": delta_type, "nullable": true, "metadata": { "comment": column.description } })
        };
        let fields: Vec<_> = self.columns().iter().map(field).collect();
        json!({ "metaData": {
            "id": id,
            "name": self.0.name,
            "description": self.columns().first().map(|column| &column.table_description),
            "format": { "provider": "parquet", "options": {} },
            "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
            "partitionColumns": [],
            "createdTime": self.now().0 / 1000,
            "configuration": {},
        }})
    }

    /// A put can land and still report an error. Each entry has an id of its own, so reading it back tells whose it is.
    async fn put_entry(
        &self,
        version: i64,
        operation: &str,
        offsets: &[SourceRange],
        actions: Vec<serde_json::Value>,
    ) -> Result<bool> {
        let info = json!({ "commitInfo": {
            "timestamp": self.now().0 / 1000,
            "operation": operation,
            "operationParameters": {},
            "engineInfo": concat!("tracelake/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
            "offsets": offsets,
        }});
        let entry = Bytes::from([info].iter().chain(&actions).map(|action| format!("{action}\n")).collect::<String>());
        let path = entry_path(version).into();
        let mut attempt = 1;
        loop {
            let put = async {
                let is_ours = match self.0.store.put_opts(&path, entry.clone().into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => {
                        self.0.store.get(&path).await?.bytes().await? == entry
                    }
                    put => put.map(|_| true)?,
                };
                Result::Ok((is_ours, version < self.horizon().await?))
            };
            match put.await {
                Ok((is_ours, false)) => return Ok(is_ours),
                Ok((_, true)) => {
                    *self.0.latest.lock().await = None;
                    return Err(LakeError::Overtaken(self.0.name));
                }
                Err(error) if attempt < PUT_ATTEMPTS => {
                    tracing::warn!(table = self.0.name, version, %error, "a commit failed; trying again");
                    tokio::time::sleep(Duration::from_millis(20 << attempt)).await;
                    attempt += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }
}
