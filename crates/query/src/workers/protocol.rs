//! What the server and a worker say to each other: JSON, then any number of Arrow tables, each after its length.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tracelake_model::Time;

use super::limits::SqlLimits;

/// A worker's exit status when it has used too much memory.
pub(super) const OUT_OF_MEMORY: i32 = 9;

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) configuration: String,
    pub(super) limits: SqlLimits,
}

/// A format that a result can be asked for in. A result can be far larger once encoded, so the worker encodes it.
pub trait Encoding: Serialize + DeserializeOwned {
    fn encode(&self, rows: &Rows) -> Result<Vec<u8>>;
}

#[derive(Serialize, Deserialize)]
pub enum Request<Format> {
    /// The reply to this and to `Job` is one cell, which holds the rows in their format.
    Sql { sql: String, since: Option<Time>, until: Option<Time>, format: Format },
    Job {
        name: String,
        sql: String,
        since: Option<Time>,
        until: Option<Time>,
        by: Vec<String>,
        parameters: BTreeMap<String, String>,
        format: Format,
    },
    /// Lists the statements in a text in Postgres's dialect.
    Split { sql: String },
    /// Plans the statement at `index`; `types` are the SQL types that the client gave its parameters. With a table
    /// of one row of values it runs the statement. Without, the reply is two empty tables: the columns, and the
    /// parameters.
    Postgres { sql: String, index: usize, types: Vec<Option<String>> },
}

impl<Format> Request<Format> {
    pub fn sql(&self) -> &str {
        let (Self::Sql { sql, .. } | Self::Job { sql, .. } | Self::Split { sql } | Self::Postgres { sql, .. }) = self;
        sql
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Statement {
    Query,
    Begin,
    /// With its tag.
    End(String),
    /// It changes nothing here; clients send it out of habit.
    Harmless(String),
    /// In milliseconds; zero for the server's own.
    SetTimeout(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) outcome: Result<Vec<Statement>, Failure>,
    /// Whether the worker holds so much memory that the next query should get a new one.
    pub(super) is_spent: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The query is wrong, or not allowed.
    Query,
    Limit,
    Timeout,
    /// No fault of the query's.
    Server,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn out_of_memory(limits: SqlLimits) -> Self {
        let advice = "narrow it by time, or raise serve.sql.memory_mib";
        let message = format!("the query needs more than the memory limit of {} MiB; {advice}", limits.memory_mib);
        Self::new(FailureKind::Limit, message)
    }
}

#[derive(Clone)]
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Default for Rows {
    fn default() -> Self {
        Self { schema: Arc::new(Schema::empty()), batches: Vec::new() }
    }
}

pub(super) async fn send(to: &mut (impl AsyncWrite + Unpin), header: &impl Serialize, tables: &[Rows]) -> Result<()> {
    let mut parts = vec![serde_json::to_vec(header)?];
    for table in tables {
        let mut writer = StreamWriter::try_new(Vec::new(), &table.schema)?;
        table.batches.iter().try_for_each(|batch| writer.write(batch))?;
        parts.push(writer.into_inner()?);
    }
    to.write_u64(parts.len() as u64).await?;
    for part in parts {
        to.write_u64(part.len() as u64).await?;
        to.write_all(&part).await?;
    }
    Ok(to.flush().await?)
}

pub(super) async fn receive<Header: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
) -> Result<(Header, Vec<Rows>)> {
    let count = from.read_u64().await?;
    let mut tables = Vec::new();
    let header = serde_json::from_slice(&read_part(from).await?)?;
    for _ in 1..count {
        let reader = StreamReader::try_new(std::io::Cursor::new(read_part(from).await?), None)?;
        tables.push(Rows { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()? });
    }
    Ok((header, tables))
}

async fn read_part(from: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let mut part = vec![0; usize::try_from(from.read_u64().await?)?];
    from.read_exact(&mut part).await?;
    Ok(part)
}
