//! The process that answers one query at a time, on its standard input and output.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arrow::array::{BinaryArray, RecordBatch};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use futures::TryStreamExt;
use thread_priority::{ThreadPriority, set_current_thread_priority};

use super::limits::SqlLimits;
use super::postgres;
use super::protocol::{
    Encoding, Failure, FailureKind, Greeting, OUT_OF_MEMORY, Reply, Request, Rows, Statement, receive, send,
};
use crate::Batches;
use crate::engine::Engine;
use crate::error::QueryError;
use crate::job::{Job, JobRequest};
use crate::period::Period;
use crate::records::without_unions;
use crate::sight::Sight;

/// About a tenth of a core that others also want.
const YIELDING: u8 = 25;
const LARGEST_RESULT: usize = 128 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// `open` makes the engine from the configuration in the [`super::WorkerLaunch`].
pub fn run_worker<Format: Encoding>(open: impl AsyncFnOnce(&str) -> Result<Engine>) -> Result<()> {
    // The watchdog keeps the usual priority, and the threads that start after it give way.
    let (limit, limit_known) = std::sync::mpsc::channel();
    std::thread::spawn(move || limit_known.recv().map(watch));
    give_way();
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build()?;
    runtime.block_on(async {
        let mut input = tokio::io::stdin();
        let mut output = tokio::io::stdout();
        let (Greeting { configuration, limits }, _) = receive(&mut input).await?;
        limit.send(limits.memory_mib)?;
        // The rest is for the program, the batches in flight and the result.
        let engine = open(&configuration).await?.confined((limits.memory_mib << 20) / 2)?;
        while let Ok(((sight, request), tables)) = receive::<(Sight, Request<Format>)>(&mut input).await {
            let (outcome, tables) = match answer(&engine.within(sight), request, tables, limits).await {
                Ok((statements, tables)) => (Ok(statements), tables),
                Err(error) => (Err(failure(&error, limits)), Vec::new()),
            };
            let is_spent = resident_mib().is_some_and(|used| used > limits.memory_mib / 3);
            send(&mut output, &Reply { outcome, is_spent }, &tables).await?;
        }
        Ok(())
    })
}

/// Lowers the priority of this thread, and of those that it starts.
pub fn give_way() {
    let _ = YIELDING.try_into().map(|value| set_current_thread_priority(ThreadPriority::Crossplatform(value)));
}

fn resident_mib() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: usize = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024)
}

/// The engine counts only what its sorts, joins and groupings hold. This counts everything, and outlives no server.
fn watch(memory_mib: usize) {
    let server = std::os::unix::process::parent_id();
    while resident_mib().is_none_or(|used| used <= memory_mib) && std::os::unix::process::parent_id() == server {
        std::thread::sleep(WATCH_INTERVAL);
    }
    std::process::exit(OUT_OF_MEMORY);
}

async fn answer(
    engine: &Engine,
    request: Request<impl Encoding>,
    tables: Vec<Rows>,
    limits: SqlLimits,
) -> Result<(Vec<Statement>, Vec<Rows>)> {
    let (batches, format) = match request {
        Request::Sql { sql, since, until, format } => (engine.sql(&sql, Period { since, until }).await?, format),
        Request::Job { name, sql, since, until, by, parameters, format } => {
            let request = JobRequest { period: Period { since, until }, by, parameters };
            (Job::new(&name, &sql)?.run(engine, &request).await?, format)
        }
        Request::Split { sql } => return Ok((postgres::split(engine, &sql)?, Vec::new())),
        Request::Postgres { sql, index, types } => {
            let prepared = postgres::prepare(engine, &sql, index, &types).await?;
            return Ok(match tables.first() {
                Some(values) => {
                    (Vec::new(), vec![collect(prepared.execute(values.batches.first()).await?, limits).await?])
                }
                None => (Vec::new(), prepared.describe()?.into()),
            });
        }
    };
    let body = format.encode(&collect(batches, limits).await?)?;
    check_size(body.len())?;
    let cell = RecordBatch::try_from_iter([("body", Arc::new(BinaryArray::from_iter_values([body])) as _)])?;
    Ok((Vec::new(), vec![Rows { schema: cell.schema(), batches: vec![cell] }]))
}

fn check_size(bytes: usize) -> Result<()> {
    anyhow::ensure!(
        bytes <= LARGEST_RESULT,
        TooLarge(format!("the result is larger than the limit of {} MiB", LARGEST_RESULT >> 20))
    );
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; add a LIMIT, or write it to a file with `tracelake sql --output`")]
struct TooLarge(String);

async fn collect(mut stream: Batches, limits: SqlLimits) -> Result<Rows> {
    let schema = without_unions(&RecordBatch::new_empty(stream.schema()))?.schema();
    let mut batches = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    while let Some(batch) = stream.try_next().await.map_err(QueryError::from)? {
        let batch = without_unions(&batch)?;
        rows += batch.num_rows();
        bytes +=
            batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>();
        anyhow::ensure!(
            rows <= limits.max_rows,
            TooLarge(format!("the result has more than the limit of {} rows", limits.max_rows))
        );
        check_size(bytes)?;
        batches.push(batch);
    }
    Ok(Rows { schema, batches })
}

fn failure(error: &anyhow::Error, limits: SqlLimits) -> Failure {
    let root = match error.downcast_ref() {
        Some(QueryError::Query(error)) => Some(error.find_root()),
        _ => error.downcast_ref::<DataFusionError>().map(DataFusionError::find_root),
    };
    let parser_error = match root {
        Some(DataFusionError::SQL(error, _)) => Some(&**error),
        _ => error.downcast_ref::<ParserError>(),
    };
    match root {
        Some(DataFusionError::External(cause)) if cause.is::<tracelake_store::LakeError>() => {
            Failure::new(FailureKind::Server, error)
        }
        Some(DataFusionError::ResourcesExhausted(_)) => Failure::out_of_memory(limits),
        Some(DataFusionError::ObjectStore(_) | DataFusionError::IoError(_) | DataFusionError::ParquetError(_)) => {
            Failure::new(FailureKind::Server, error)
        }
        _ if error.is::<TooLarge>() => Failure::new(FailureKind::Limit, error),
        _ if matches!(parser_error, Some(ParserError::RecursionLimitExceeded)) => {
            Failure::new(FailureKind::Limit, "the query is nested more deeply than the limit of 50 levels; simplify it")
        }
        _ => Failure::new(FailureKind::Query, error),
    }
}
