//! A checkpoint is the state that a log's entries add up to, as one Parquet file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::action::{Action, Add, Metadata, Protocol, Transaction};
use crate::error::Result;

const KINDS_OF_STATE: [&str; 4] = ["add", "txn", "metaData", "protocol"];
const ROWS_PER_BATCH: usize = 1024;

/// The actions that are still in force. Removals are not kept: a busy table would have tens of thousands.
#[derive(Default)]
pub(super) struct State {
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    transactions: BTreeMap<String, i64>,
    files: BTreeMap<String, Add>,
}

impl State {
    pub(super) fn apply(&mut self, entry: Vec<Action>) {
        // An entry's lines have no order, and one that removes a file and adds it again leaves it in the table.
        for removed in entry.iter().filter_map(|action| action.remove.as_ref()) {
            self.files.remove(&removed.path);
        }
        for action in entry {
            if let Some(add) = action.add {
                self.files.insert(add.path.clone(), Add { data_change: false, ..add });
            }
            if let Some(transaction) = action.txn {
                self.transactions.insert(transaction.app_id, transaction.version);
            }
            if action.meta_data.is_some() {
                self.metadata = action.meta_data;
            }
            if action.protocol.is_some() {
                self.protocol = action.protocol;
            }
        }
    }

    /// Delta's optional features bring actions of their own, which a checkpoint written here would lose.
    pub(super) fn is_plain(&self) -> bool {
        self.protocol.is_some_and(Protocol::is_plain)
    }

    pub(super) fn into_actions(self) -> Vec<Action> {
        let mut actions = vec![
            Action { protocol: self.protocol, ..Action::default() },
            Action { meta_data: self.metadata, ..Action::default() },
        ];
        for (app_id, version) in self.transactions {
            actions.push(Action { txn: Some(Transaction { app_id, version }), ..Action::default() });
        }
        for add in self.files.into_values() {
            actions.push(Action { add: Some(add), ..Action::default() });
        }
        actions
    }
}

pub(super) fn encode(actions: &[Action]) -> Result<Bytes> {
    let schema = Arc::new(schema());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    let mut rows = arrow::json::ReaderBuilder::new(schema).build_decoder()?;
    for actions in actions.chunks(ROWS_PER_BATCH) {
        rows.serialize(actions)?;
        if let Some(batch) = rows.flush()? {
            writer.write(&batch)?;
        }
    }
    Ok(writer.into_inner()?.into())
}

/// Gives the rows as JSON, in which they have the shape of an entry's lines.
pub(super) fn decode(checkpoint: Bytes) -> Result<Vec<u8>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(checkpoint)?;
    let columns = ProjectionMask::columns(reader.parquet_schema(), KINDS_OF_STATE);
    let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
    for batch in reader.with_projection(columns).build()? {
        lines.write(&batch?)?;
    }
    Ok(lines.into_inner())
}

/// The columns that Delta's protocol gives a checkpoint.
fn schema() -> Schema {
    let text = |name: &str| Field::new(name, DataType::Utf8, true);
    let int = |name: &str| Field::new(name, DataType::Int32, true);
    let long = |name: &str| Field::new(name, DataType::Int64, true);
    let flag = |name: &str| Field::new(name, DataType::Boolean, true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let map =
        |name: &str| Field::new_map(name, "key_value", text("key").with_nullable(false), text("value"), false, true);
    let add = vec![
        text("path"),
        map("partitionValues"),
        long("size"),
        long("modificationTime"),
        flag("dataChange"),
        text("stats"),
        map("tags"),
    ];
    let metadata = vec![
        text("id"),
        text("name"),
        text("description"),
        group("format", vec![text("provider"), map("options")]),
        text("schemaString"),
        Field::new_list("partitionColumns", text("element"), true),
        long("createdTime"),
        map("configuration"),
    ];
    Schema::new(vec![
        group("add", add),
        group("remove", vec![text("path"), long("deletionTimestamp"), flag("dataChange")]),
        group("metaData", metadata),
        group("protocol", vec![int("minReaderVersion"), int("minWriterVersion")]),
        group("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
    ])
}
