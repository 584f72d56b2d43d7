//! Takes the files that cannot be read out of their tables, so that work on the rest can go on.

use std::sync::Arc;

use serde::Serialize;
use tracelake_model::{Reject, TableKind, Task, TaskState, Time};
use tracelake_store::check::fault_in;
use tracelake_store::{Change, DataFile, Marker, Shards, Table};

use super::erasure::{Eraser, SET_ASIDE, rows_of};
use crate::error::Result;
use crate::refresh::{lowest, sealed_marker};

/// A file whose rows are lost.
#[derive(Debug, Clone, Serialize)]
pub struct Loss {
    pub table: &'static str,
    pub file: String,
    pub fault: String,
    pub rows: u64,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl Loss {
    fn as_reject(&self, now: Time) -> Reject {
        let Self { table, file, fault, rows, since, until } = self;
        let times = since.as_ref().zip(until.as_ref()).map(|(since, until)| format!(", from {since} to {until}"));
        let reason = format!("a file of {table} {fault}, so its {rows} rows{} are lost", times.unwrap_or_default());
        let file = Some(format!("{table}/{file}").into());
        Reject { cause: Reject::DAMAGED.into(), reason: reason.into(), file, received_at: now, ..Reject::default() }
    }
}

impl Eraser {
    /// The derived tables are left to a rebuild, which loses nothing.
    pub async fn repair(&mut self, is_dry_run: bool) -> Result<Vec<Loss>> {
        let lake = self.lake.clone();
        let mut losses = Vec::new();
        for table in lake.tables().into_iter().filter(|table| !table.kind().is_derived()) {
            for file in table.snapshot().await?.files() {
                let Some(fault) = fault_in(table, file).await? else { continue };
                // A merge may have replaced it meanwhile.
                if !table.snapshot().await?.paths().contains(file.name()) {
                    continue;
                }
                let [since, until] = [file.oldest(), file.newest()].map(|time| time.map(|time| time.to_string()));
                let loss =
                    Loss { table: table.kind().name(), file: file.name().into(), fault, rows: file.rows, since, until };
                if !is_dry_run {
                    self.set_aside(table, file, &loss).await?;
                }
                losses.push(loss);
            }
        }
        Ok(losses)
    }

    /// The loss is recorded before it is made final.
    async fn set_aside(&mut self, table: &Table, file: &Arc<DataFile>, loss: &Loss) -> Result<()> {
        let lake = self.lake.clone();
        if let Some(bytes) = table.bytes_as_they_are(file).await? {
            lake.notes.write_bytes(&format!("{SET_ASIDE}/{}-{}", loss.table, loss.file), bytes.into()).await?;
        }
        lake.rejects.append(&[loss.as_reject(lake.now())]).await?;
        if table.kind() == TableKind::Spans {
            self.seal_tasks_of(file).await?;
        }
        let change = Change { removed: vec![file.clone()], ..Change::default() };
        let _ = table.commit_if(&change, &[]).await?;
        if matches!(table.kind(), TableKind::Spans | TableKind::Scores) {
            let withdrawn = Change { markers: vec![(Marker::Withdrawn, lake.now().0)], ..Change::default() };
            let _ = lake.spans.commit_if(&withdrawn, &[]).await?;
        }
        Ok(())
    }

    /// They keep the figures that they have, which the spans that are left would no longer give.
    async fn seal_tasks_of(&mut self, file: &DataFile) -> Result<()> {
        let lake = self.lake.clone();
        let tasks = lake.tasks.snapshot().await?;
        if file.is_after(Some(lowest(&tasks, Marker::SpansCursor, Shards::ALL))) {
            return Ok(());
        }
        let latest_start = file.newest().unwrap_or(Time(i64::MAX));
        let marker = Change { markers: vec![sealed_marker(&tasks, latest_start)], ..Change::default() };
        let _ = lake.tasks.commit_if(&marker, &[]).await?;
        let may_have_lost_spans = |task: &Task| {
            let overlaps =
                task.start_time <= Some(latest_start) && task.end_time.is_none_or(|end| Some(end) >= file.oldest());
            overlaps && task.state != TaskState::Running && !task.is_sealed
        };
        let seal = |task: &mut Task| task.is_sealed = true;
        let columns = ["start_time", "end_time", "state", "is_sealed"];
        self.erase(&[rows_of(&lake.tasks, &columns, &may_have_lost_spans, Some(&seal))]).await.map(drop)
    }
}
