//! Removes one user's or one trace's data from every table, and deletes the files that held it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tracelake_model::{Alert, Call, Reject, Row, ScheduledResult, Score, Span, Task, Text, Time};

use super::Affected;
use super::mentions::Mentions;
use crate::error::Result;
use crate::lease::WAITING_INTERVAL;
use crate::refresh::has_pending;
use crate::table::{Choice, Rewrite};
use crate::{DataFile, Lake, Lease, Refresher, Snapshot, Table};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Subject {
    /// Every trace in which a span has this `user_id`.
    User(Text),
    Trace(Text),
}

/// The ids that stand for a subject. They are noted until the work is done, since the rows that gave them go first.
#[derive(Default, Serialize, Deserialize)]
struct Ids {
    traces: BTreeSet<Text>,
    responses: BTreeSet<Text>,
}

/// What forgetting does to one table, whatever the type of its rows.
trait Erasure: Sync {
    fn table(&self) -> &Table;

    fn count<'a>(&'a self, file: &'a DataFile) -> BoxFuture<'a, Result<u64>>;

    fn rewrite<'a>(&'a self, snapshot: &'a Snapshot) -> BoxFuture<'a, Result<Rewrite>>;
}

struct Rows<'a, R> {
    table: &'a Table,
    choice: Choice<'a, R>,
    /// Without one, the rows are dropped.
    edit: Option<&'a (dyn Fn(&mut R) + Sync)>,
}

impl<R: Row> Erasure for Rows<'_, R> {
    fn table(&self) -> &Table {
        self.table
    }

    fn count<'a>(&'a self, file: &'a DataFile) -> BoxFuture<'a, Result<u64>> {
        self.table.count(file, &self.choice).boxed()
    }

    fn rewrite<'a>(&'a self, snapshot: &'a Snapshot) -> BoxFuture<'a, Result<Rewrite>> {
        self.table.rewrite(snapshot.files(), &self.choice, self.edit).boxed()
    }
}

impl Refresher {
    /// `patience` is how long the queries that are running get to finish before their files go. With `None`, it only
    /// counts the rows. If it fails, call it again.
    pub async fn forget(&mut self, subject: &Subject, patience: Option<Duration>) -> Result<Affected> {
        let lake = self.lake.clone();
        let note = format!("forgetting/{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(subject)?));
        let ids = lake.ids_of(subject, lake.read_note(&note).await?.unwrap_or_default()).await?;
        let user = if let Subject::User(user) = subject { Some(user) } else { None };
        let mentions = Mentions::of(ids.traces.iter().chain(user));

        let is_judged = |score: &Score| match &score.trace_id {
            Some(trace_id) => ids.traces.contains(trace_id),
            None => score.response_id.as_ref().is_some_and(|id| ids.responses.contains(id)),
        };
        let is_in_reject = |reject: &Reject| reject.raw.as_ref().is_some_and(|raw| mentions.are_in(raw));
        let is_in_alert = |alert: &Alert| {
            mentions.are_values_in(Some(&alert.labels)) || mentions.are_values_in(alert.details.as_ref())
        };
        let redact_alert = |alert: &mut Alert| {
            alert.summary = mentions.removed_from(&alert.summary).into();
            alert.details.iter_mut().chain([&mut alert.labels]).for_each(|json| mentions.remove_from_json(json));
        };
        let is_in_result = |run: &ScheduledResult| mentions.are_values_in(run.result.as_ref());
        let redact_result =
            |run: &mut ScheduledResult| run.result.iter_mut().for_each(|json| mentions.remove_from_json(json));
        let is_span = |span: &Span| ids.traces.contains(&span.trace_id);
        let is_call = |call: &Call| ids.traces.contains(&call.trace_id);
        let is_task = |task: &Task| ids.traces.contains(&task.trace_id);
        // Facts go first, or a refresh could derive their rows again.
        let erasures: [&dyn Erasure; 7] = [
            &Rows { table: &lake.spans, choice: Choice { columns: &["trace_id"], includes: &is_span }, edit: None },
            &Rows {
                table: &lake.scores,
                choice: Choice { columns: &["trace_id", "response_id"], includes: &is_judged },
                edit: None,
            },
            &Rows { table: &lake.rejects, choice: Choice { columns: &["raw"], includes: &is_in_reject }, edit: None },
            &Rows { table: &lake.calls, choice: Choice { columns: &["trace_id"], includes: &is_call }, edit: None },
            &Rows { table: &lake.tasks, choice: Choice { columns: &["trace_id"], includes: &is_task }, edit: None },
            &Rows {
                table: &lake.alerts,
                choice: Choice { columns: &["labels", "details"], includes: &is_in_alert },
                edit: Some(&redact_alert),
            },
            &Rows {
                table: &lake.results,
                choice: Choice { columns: &["result"], includes: &is_in_result },
                edit: Some(&redact_result),
            },
        ];
        let Some(patience) = patience else { return count(&erasures).await };

        lake.write_note(&note, &ids).await?;
        let mut lease = Lease::seize(&lake).await?;
        let affected = self.erase(&erasures, &mut lease).await;
        lease.release().await;
        let affected = affected?;
        purge(&lake, &erasures, patience).await?;
        lake.delete_note(&note).await?;
        Ok(affected)
    }

    async fn erase(&mut self, erasures: &[&dyn Erasure], lease: &mut Lease) -> Result<Affected> {
        let mut affected = Affected::default();
        for erasure in erasures {
            let (table, is_derived) = (erasure.table(), ["calls", "tasks"].contains(&erasure.table().name()));
            loop {
                lease.regain(&self.lake).await?;
                if is_derived {
                    self.fold_pending().await?;
                }
                let snapshot = table.snapshot().await?;
                let Rewrite { change, rows } = erasure.rewrite(&snapshot).await?;
                // Even an empty commit stops a round that read the facts before they went.
                let is_done = match is_derived {
                    true => !has_pending(&snapshot) && table.commit_after(&snapshot, &change).await?,
                    false => change.is_empty() || table.commit_if(&change, &[]).await?,
                };
                if is_done {
                    break affected.add(table, rows);
                }
                tokio::time::sleep(WAITING_INTERVAL).await;
            }
        }
        Ok(affected)
    }
}

impl Lake {
    async fn ids_of(&self, subject: &Subject, mut ids: Ids) -> Result<Ids> {
        let (spans, tasks) = (self.spans.snapshot().await?, self.tasks.snapshot().await?);
        match subject {
            Subject::Trace(id) => drop(ids.traces.insert(id.clone())),
            Subject::User(user) => {
                for (table, snapshot) in [(&self.spans, &spans), (&self.tasks, &tasks)] {
                    for file in snapshot.files() {
                        let note = |task: Task| {
                            ids.traces.extend((task.user_id.as_ref() == Some(user)).then_some(task.trace_id))
                        };
                        table.visit(file, &["trace_id", "user_id"], note).await?;
                    }
                }
            }
        }
        for file in spans.files().iter().filter(|_| !ids.traces.is_empty()) {
            let note =
                |span: Span| ids.responses.extend(span.response_id.filter(|_| ids.traces.contains(&span.trace_id)));
            self.spans.visit(file, &["trace_id", "response_id"], note).await?;
        }
        Ok(ids)
    }
}

async fn count(erasures: &[&dyn Erasure]) -> Result<Affected> {
    let mut affected = Affected::default();
    for erasure in erasures {
        for file in erasure.table().snapshot().await?.files() {
            affected.add(erasure.table(), erasure.count(file).await?);
        }
    }
    Ok(affected)
}

/// Deletes every file that has been replaced so far, and the uncommitted ones that hold the subject.
async fn purge(lake: &Lake, erasures: &[&dyn Erasure], patience: Duration) -> Result<()> {
    let (erased_at, mut replaced) = (lake.now(), Vec::new());
    for table in erasures.iter().map(|erasure| erasure.table()) {
        replaced.push(table.replaced_until(&table.snapshot().await?).await?);
    }
    tokio::time::sleep(patience).await;
    for (erasure, replaced) in erasures.iter().zip(replaced) {
        let (table, mut holding) = (erasure.table(), Vec::new());
        table.delete_unless_live(replaced).await?;
        for orphan in table.orphans(lake.now()).await? {
            let file = DataFile::unlisted(orphan.location.to_string(), orphan.size);
            holding.extend((erasure.count(&file).await? > 0).then_some(orphan));
        }
        table.delete_orphans(holding).await?;
    }
    lake.delete_old_pending(Time(i64::MAX)).await?;
    lake.delete_staged(erased_at).await.map(drop)
}
