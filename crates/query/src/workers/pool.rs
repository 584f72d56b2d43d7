//! Starts workers, keeps idle ones warm, and kills any whose query is given up.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow::array::AsArray;
use parking_lot::Mutex;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;

use super::limits::SqlLimits;
use super::protocol::{
    Encoding, Failure, FailureKind, Greeting, OUT_OF_MEMORY, Reply, Request, Rows, Statement, receive, send,
};
use crate::sight::Sight;

const LONGEST_SQL: usize = 256 * 1024;

/// How to start a process that calls [`super::run_worker`].
#[derive(Clone)]
pub struct WorkerLaunch {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Handed to it as it is, so that it need not read a file that may have changed.
    pub configuration: String,
}

pub struct Workers {
    launch: WorkerLaunch,
    limits: SqlLimits,
    slots: Semaphore,
    idle: Mutex<Vec<Worker>>,
}

/// Killed when dropped.
struct Worker {
    process: Child,
    input: ChildStdin,
    output: ChildStdout,
}

impl Workers {
    pub fn new(launch: WorkerLaunch, limits: SqlLimits) -> Self {
        Self { launch, limits, slots: Semaphore::new(limits.concurrent), idle: Mutex::default() }
    }

    pub async fn encoded(&self, sight: &Sight, request: &Request<impl Encoding>) -> Result<Vec<u8>, Failure> {
        let (_, tables) = self.ask(sight, request, &[], None).await?;
        let cell =
            || Some(tables.first()?.batches.first()?.columns().first()?.as_binary_opt::<i32>()?.value(0).to_vec());
        cell().ok_or_else(|| Failure::new(FailureKind::Server, "the query's process gave no result"))
    }

    /// Dropping the future cancels the query. `patience` can only shorten the time limit.
    pub async fn ask(
        &self,
        sight: &Sight,
        request: &Request<impl Encoding>,
        tables: &[Rows],
        patience: Option<Duration>,
    ) -> Result<(Vec<Statement>, Vec<Rows>), Failure> {
        if request.sql().len() > LONGEST_SQL {
            return Err(Failure::new(
                FailureKind::Limit,
                format!("the query is longer than the limit of {} KiB", LONGEST_SQL / 1024),
            ));
        }
        let limit = patience.unwrap_or(Duration::MAX).min(self.limits.timeout);
        let mut has_started = false;
        let answer = tokio::time::timeout(limit, async {
            let _slot = self.slots.acquire().await;
            has_started = true;
            self.exchange(sight, request, tables).await
        });
        answer.await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            let message = if has_started {
                format!("the query ran past the time limit of {limit}; narrow it by time, or raise serve.sql.timeout")
            } else {
                format!("other queries kept the server busy for the whole time limit of {limit}; try again")
            };
            Err(Failure::new(FailureKind::Timeout, message))
        })
    }

    async fn exchange(
        &self,
        sight: &Sight,
        request: &Request<impl Encoding>,
        tables: &[Rows],
    ) -> Result<(Vec<Statement>, Vec<Rows>), Failure> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop())
            .find_map(|mut worker| matches!(worker.process.try_wait(), Ok(None)).then_some(worker));
        let mut worker = match idle {
            Some(worker) => worker,
            None => self.start().await.map_err(|error| {
                Failure::new(FailureKind::Server, format!("cannot start a process for the query: {error:#}"))
            })?,
        };
        let answer = async {
            send(&mut worker.input, &(sight, request), tables).await?;
            receive::<Reply>(&mut worker.output).await
        };
        let Ok((reply, tables)) = answer.await else {
            return Err(match worker.process.wait().await.ok().and_then(|status| status.code()) {
                Some(OUT_OF_MEMORY) => Failure::out_of_memory(self.limits),
                Some(_) => Failure::new(FailureKind::Server, "the query's process failed; the server's log says why"),
                None => {
                    Failure::new(FailureKind::Limit, "the query is too large or too deeply nested to run; simplify it")
                }
            });
        };
        if !reply.is_spent {
            self.idle.lock().push(worker);
        }
        Ok((reply.outcome?, tables))
    }

    async fn start(&self) -> Result<Worker> {
        let mut command = Command::new(&self.launch.program);
        command.args(&self.launch.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.env_remove("TRACELAKE_CONFIG").spawn()?;
        let (mut input, output) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        send(&mut input, &Greeting { configuration: self.launch.configuration.clone(), limits: self.limits }, &[])
            .await?;
        Ok(Worker { process, input, output })
    }
}
