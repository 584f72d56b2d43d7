use std::sync::Arc;

use serde_json::{Value, json};
use tracelake_model::{ColumnDescription, Row, Time};

use super::{DataFile, Pace, Pending, Snapshot, Table, written_at};
use crate::error::{LakeError, Result};
use crate::log::action::{Protocol, Remove, Transaction};
use crate::log::{Commit, Entry, SourceRange};
use crate::marker::Marker;

/// What one log entry does.
#[derive(Default)]
pub struct Change {
    pub added: Vec<DataFile>,
    pub removed: Vec<Arc<DataFile>>,
    /// Files that stay as they are, and count as added by this commit.
    pub restated: Vec<Arc<DataFile>>,
    pub pending: Option<Pending>,
    pub markers: Vec<(Marker, i64)>,
    /// Whether the added files hold the same rows as the removed ones.
    pub is_compaction: bool,
    /// The records that the added files hold, for checking that none is skipped or repeated.
    pub offsets: Vec<SourceRange>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        let changes_files = !(self.added.is_empty() && self.removed.is_empty() && self.restated.is_empty());
        !changes_files && self.pending.is_none() && self.markers.is_empty()
    }

    /// Whether the table still has the files that it removes or restates.
    fn fits(&self, snapshot: &Snapshot) -> bool {
        if self.removed.is_empty() && self.restated.is_empty() {
            return true;
        }
        let live = snapshot.paths();
        self.removed.iter().chain(&self.restated).all(|file| live.contains(file.name()))
    }

    fn rows_gained(&self) -> i64 {
        let added: u64 = self.added.iter().map(|file| file.rows).sum();
        let removed: u64 = self.removed.iter().map(|file| file.rows).sum();
        if self.is_compaction { 0 } else { added as i64 - removed as i64 }
    }
}

impl Table {
    /// Commits as the version after `snapshot`. The commit is lost if another writer took that version.
    pub async fn commit_after(&self, snapshot: &Snapshot, change: &Change) -> Result<Commit> {
        let version = snapshot.version + 1;
        let now = self.now();
        let swept = snapshot.marker(&Marker::Swept).map(Time);
        if swept.is_some() && change.added.iter().any(|file| written_at(&file.path) <= swept) {
            return Err(LakeError::Swept(self.kind()));
        }
        let data_change = !change.is_compaction;
        let mut actions = Vec::new();
        for file in &change.added {
            actions.push(json!({ "add": file.to_action(self.0.layout.time_column, version, now, data_change) }));
        }
        for file in &change.restated {
            let file = DataFile { sequence: None, ..DataFile::clone(file) };
            actions.push(json!({ "add": file.to_action(self.0.layout.time_column, version, now, false) }));
        }
        for file in &change.removed {
            actions.push(json!({ "remove": Remove { path: file.path.clone(), data_change } }));
        }
        let rows = snapshot.marker(&Marker::Rows).unwrap_or(0) + change.rows_gained();
        let mut markers = vec![(Marker::Rows, rows)];
        if let Some(pending) = &change.pending {
            markers.extend(self.write_pending(version, pending).await?);
        }
        for (marker, value) in change.markers.iter().chain(&markers) {
            actions.push(json!({ "txn": Transaction { app_id: marker.id().into(), version: *value } }));
        }
        let operation = if change.is_compaction { "OPTIMIZE" } else { "WRITE" };
        self.put_entry(version, operation, &change.offsets, actions).await
    }

    /// Commits on whatever version is latest. The commit is lost if a marker there is not as expected, or if a file to
    /// remove is already gone.
    pub async fn commit_if(&self, change: &Change, expected: &[(Marker, Option<i64>)]) -> Result<Commit> {
        loop {
            let snapshot = self.at_pace(Pace::Exact).snapshot().await?;
            if expected.iter().any(|(marker, value)| snapshot.marker(marker) != *value) || !change.fits(&snapshot) {
                return Ok(Commit::Lost);
            }
            if self.commit_after(&snapshot, change).await?.has_landed() {
                return Ok(Commit::Landed);
            }
        }
    }

    /// Sets a marker to the version of the commit that does so, and gives that.
    pub async fn stamp(&self, marker: Marker) -> Result<i64> {
        loop {
            let snapshot = self.at_pace(Pace::Exact).snapshot().await?;
            let version = snapshot.version + 1;
            let change = Change { markers: vec![(marker.clone(), version)], ..Change::default() };
            if self.commit_after(&snapshot, &change).await?.has_landed() {
                return Ok(version);
            }
        }
    }

    /// Adds rows that depend on nothing else in the table, so the commit cannot be lost.
    pub async fn append<R: Row>(&self, rows: &[R]) -> Result<()> {
        if self.snapshot().await?.version < 0 {
            self.create().await?;
        }
        let added = vec![self.write_file(vec![R::to_batch(rows)]).await?];
        self.commit_if(&Change { added, ..Change::default() }, &[]).await.map(drop)
    }

    /// Writes version 0, unless it exists.
    pub(crate) async fn create(&self) -> Result<()> {
        let protocol = json!({ "protocol": Protocol::PLAIN });
        let metadata = self.metadata(&uuid::Uuid::new_v4().to_string());
        self.put_entry(0, "CREATE TABLE", &[], vec![protocol, metadata]).await.map(drop)
    }

    /// Tells other engines of the columns that this build adds. Older files read them as NULL.
    pub(crate) async fn declare_columns(&self) -> Result<()> {
        if self.log().horizon().await? == 0 {
            self.create().await?;
        }
        loop {
            let snapshot = self.snapshot().await?;
            let metadata = self.metadata(&snapshot.table_id);
            if self.put_entry(snapshot.version + 1, "ADD COLUMNS", &[], vec![metadata]).await?.has_landed() {
                return Ok(());
            }
        }
    }

    fn metadata(&self, id: &str) -> Value {
        let field = |column: &ColumnDescription| {
            let delta_type = match column.data_type.as_str() {
                "bigint" => "long",
                "text" => "string",
                same => same,
            };
            json!({ "name": column.column_name, "type": delta_type, "nullable": true, "metadata": { "comment": column.description } })
        };
        // Another engine would read a computed column as NULL, and give wrong sums of it.
        let declared = self.columns().iter().filter(|column| !self.kind().computes(&column.column_name));
        let fields: Vec<_> = declared.map(field).collect();
        json!({ "metaData": {
            "id": id,
            "name": self.kind().name(),
            "description": self.columns().first().map(|column| &column.table_description),
            "format": { "provider": "parquet", "options": {} },
            "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
            "partitionColumns": [],
            "createdTime": self.now().0 / 1000,
            // Other engines would otherwise count on a month of history.
            "configuration": {
                "delta.logRetentionDuration": "interval 1 hours",
                "delta.deletedFileRetentionDuration": "interval 1 hours",
            },
        }})
    }

    async fn put_entry(
        &self,
        version: i64,
        operation: &str,
        offsets: &[SourceRange],
        actions: Vec<Value>,
    ) -> Result<Commit> {
        let commit = self.log().put(version, Entry { time: self.now(), operation, offsets, actions }).await;
        self.note_version(version);
        if matches!(commit, Err(LakeError::Overtaken(_))) {
            *self.0.latest.lock().await = None;
        }
        commit
    }
}
