use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use deltalake_core::kernel::{Action, Remove, Transaction};
use object_store::{ObjectStoreExt, PutMode};
use serde_json::json;
use tracelake_model::ColumnDescription;

use super::{DataFile, Snapshot, Table};
use crate::error::Result;

const PUT_ATTEMPTS: u32 = 5;

/// What one log entry does.
#[derive(Default)]
pub(crate) struct Change {
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<Arc<DataFile>>,
    /// `txn` actions: offsets, cursors and the like, which change with the files or not at all.
    pub(crate) markers: Vec<(String, i64)>,
    /// The same rows, in other files.
    pub(crate) is_compaction: bool,
}

impl Table {
    /// Commits as the version after `snapshot`. False if another writer took that version.
    pub(crate) async fn commit_after(&self, snapshot: &Snapshot, change: &Change) -> Result<bool> {
        let (version, now) = (snapshot.version + 1, (self.0.clock)());
        let added =
            change.added.iter().map(|file| file.to_action(self.0.time_column, version, now, !change.is_compaction));
        let removed = change.removed.iter().map(|file| Remove {
            path: file.path.clone(),
            data_change: !change.is_compaction,
            deletion_timestamp: Some(now.0 / 1000),
            ..Remove::default()
        });
        let markers = change.markers.iter().map(|(id, value)| Transaction::new(id, *value));
        let actions = added.map(Action::Add).chain(removed.map(Action::Remove)).chain(markers.map(Action::Txn));
        let operation = if change.is_compaction { "OPTIMIZE" } else { "WRITE" };
        self.put_entry(
            version,
            operation,
            actions.map(|action| serde_json::to_value(&action)).collect::<serde_json::Result<_>>()?,
        )
        .await
    }

    /// Commits on whatever version is latest, provided that its markers are as expected and it still has the files
    /// to remove. False if not.
    pub(crate) async fn commit_if(&self, change: &Change, expected: &[(String, Option<i64>)]) -> Result<bool> {
        loop {
            let snapshot = self.snapshot().await?;
            for (id, value) in expected {
                if snapshot.marker(id).await? != *value {
                    return Ok(false);
                }
            }
            if !change.removed.iter().all(|removed| snapshot.files().iter().any(|file| file.path == removed.path)) {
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
        self.put_entry(0, "CREATE TABLE", vec![protocol, metadata]).await.map(drop)
    }

    /// Tells other engines of the columns that this build adds. Older files read them as NULL.
    pub(crate) async fn declare_columns(&self) -> Result<()> {
        self.create().await?;
        loop {
            let snapshot = self.snapshot().await?;
            if self.put_entry(snapshot.version + 1, "ADD COLUMNS", vec![self.metadata(snapshot.table_id())]).await? {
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
            "createdTime": (self.0.clock)().0 / 1000,
            // Files are replaced every second, and each checkpoint carries this long a list of them.
            "configuration": { "delta.deletedFileRetentionDuration": "interval 6 hours" },
        }})
    }

    /// A put can land and still report an error. Each entry has an id of its own, so reading it back tells whose it is.
    async fn put_entry(&self, version: i64, operation: &str, actions: Vec<serde_json::Value>) -> Result<bool> {
        let info = json!({ "commitInfo": {
            "timestamp": (self.0.clock)().0 / 1000,
            "operation": operation,
            "operationParameters": {},
            "engineInfo": concat!("tracelake/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
        }});
        let entry = Bytes::from([info].iter().chain(&actions).map(|action| format!("{action}\n")).collect::<String>());
        let path = format!("_delta_log/{version:020}.json").into();
        let mut attempt = 1;
        loop {
            let is_ours = match self.0.store.put_opts(&path, entry.clone().into(), PutMode::Create.into()).await {
                Ok(_) => Ok(true),
                Err(object_store::Error::AlreadyExists { .. }) => {
                    async { Ok(self.0.store.get(&path).await?.bytes().await? == entry) }.await
                }
                Err(error) => Err(error),
            };
            match is_ours {
                Err(error) if attempt < PUT_ATTEMPTS => {
                    tracing::warn!(table = self.0.name, version, %error, "a commit failed; trying again");
                    tokio::time::sleep(Duration::from_millis(20 << attempt)).await;
                    attempt += 1;
                }
                is_ours => return Ok(is_ours?),
            }
        }
    }
}
