//! Removes one user's or one trace's data from every table, and deletes the files that held it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracelake_model::{Alert, Call, Judgement, Reject, Row, ScheduledResult, Score, Span, Task, Text};
use tracelake_store::garbage;
use tracelake_store::{Choice, DataFile, Duty, Lake, Lease, Rewrite, Shards, Snapshot, Table, WAITING_INTERVAL};

use super::affected::Affected;
use super::fold::fold_pending;
use super::mentions::Mentions;
use crate::error::Result;
use crate::find::Finder;
use crate::refresh::{RefreshSettings, Tenure};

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
    #[serde(default)]
    sessions: BTreeSet<Text>,
}

/// What forgetting does to one table, whatever the type of its rows.
trait Erasure: Sync {
    fn table(&self) -> &Table;

    fn count<'a>(&'a self, file: &'a DataFile) -> BoxFuture<'a, tracelake_store::Result<u64>>;

    fn rewrite<'a>(&'a self, snapshot: &'a Snapshot) -> BoxFuture<'a, tracelake_store::Result<Rewrite>>;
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

    fn count<'a>(&'a self, file: &'a DataFile) -> BoxFuture<'a, tracelake_store::Result<u64>> {
        self.choice.count(self.table, file).boxed()
    }

    fn rewrite<'a>(&'a self, snapshot: &'a Snapshot) -> BoxFuture<'a, tracelake_store::Result<Rewrite>> {
        self.choice.rewrite(self.table, snapshot.files(), self.edit).boxed()
    }
}

/// It derives nothing, so it works under whatever rules the lake follows.
pub struct Forgetting {
    lake: Lake,
    finder: Finder,
}

impl Forgetting {
    pub fn new(lake: &Lake, settings: &RefreshSettings) -> Self {
        Self { lake: lake.clone(), finder: Finder::new(lake, settings) }
    }

    /// `patience` is how long the queries that are running get to finish before their files go. With `None`, it only
    /// counts the rows. If it fails, call it again.
    pub async fn forget(&mut self, subject: &Subject, patience: Option<Duration>) -> Result<Affected> {
        let lake = self.lake.clone();
        let note = format!("forgetting/{:032x}", xxhash_rust::xxh3::xxh3_128(json!(subject).to_string().as_bytes()));
        let ids = ids_of(&lake, subject, lake.notes.read(&note).await?.unwrap_or_default()).await?;
        let user = if let Subject::User(user) = subject { Some(user) } else { None };
        let mentions = Mentions::of(ids.traces.iter().chain(user));

        let is_judged = |score: &Score| match &score.trace_id {
            Some(trace_id) => ids.traces.contains(trace_id),
            None => {
                score.response_id.as_ref().is_some_and(|id| ids.responses.contains(id))
                    || score.session_id.as_ref().is_some_and(|id| ids.sessions.contains(id))
            }
        };
        // What a judge has spent stays, since its daily cap goes by that.
        let is_judgement =
            |judgement: &Judgement| judgement.trace_id.as_ref().is_some_and(|id| ids.traces.contains(id));
        let redact_judgement = |judgement: &mut Judgement| judgement.trace_id = None;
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
        let erasures: [&dyn Erasure; 8] = [
            &Rows { table: &lake.spans, choice: Choice { columns: &["trace_id"], includes: &is_span }, edit: None },
            &Rows {
                table: &lake.scores,
                choice: Choice { columns: &["trace_id", "response_id", "session_id"], includes: &is_judged },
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
            &Rows {
                table: &lake.judgements,
                choice: Choice { columns: &["trace_id"], includes: &is_judgement },
                edit: Some(&redact_judgement),
            },
        ];
        let Some(patience) = patience else { return count(&erasures).await };

        lake.notes.write(&note, &ids).await?;
        let mut lease = Lease::seize(&lake, Duty::Refresh).await?;
        let affected = self.erase(&erasures, &mut lease).await;
        lease.release().await;
        let affected = affected?;
        purge(&lake, &erasures, patience).await?;
        lake.notes.delete(&note).await?;
        Ok(affected)
    }

    async fn erase(&mut self, erasures: &[&dyn Erasure], lease: &mut Lease) -> Result<Affected> {
        let mut affected = Affected::default();
        for erasure in erasures {
            let table = erasure.table();
            let is_derived = table.kind().is_derived();
            loop {
                lease.regain(&self.lake).await?;
                // The claim stops a round that read the facts before they went, and one that holds them in memory.
                let tenure = if is_derived { Some(Tenure::claim(&self.lake, Shards::ALL).await?) } else { None };
                if let Some(tenure) = tenure {
                    fold_pending(&self.lake, &mut self.finder, tenure).await?;
                }
                let snapshot = table.snapshot().await?;
                let Rewrite { change, rows } = erasure.rewrite(&snapshot).await?;
                let is_done = match tenure {
                    Some(tenure) if !tenure.holds(&snapshot) || snapshot.has_pending(Shards::ALL) => false,
                    Some(tenure) => tenure.commit(table, &change).await?.has_landed(),
                    None => change.is_empty() || table.commit_if(&change, &[]).await?.has_landed(),
                };
                if is_done {
                    affected.add(table, rows);
                    break;
                }
                tokio::time::sleep(WAITING_INTERVAL).await;
            }
        }
        Ok(affected)
    }
}

/// Adds to the ids that an earlier attempt noted.
async fn ids_of(lake: &Lake, subject: &Subject, mut ids: Ids) -> Result<Ids> {
    let spans = lake.spans.snapshot().await?;
    let tasks = lake.tasks.snapshot().await?;
    match subject {
        Subject::Trace(id) => {
            ids.traces.insert(id.clone());
        }
        Subject::User(user) => {
            for (table, snapshot) in [(&lake.spans, &spans), (&lake.tasks, &tasks)] {
                for file in snapshot.files() {
                    let note = |row: Task| {
                        if row.user_id.as_ref() == Some(user) {
                            ids.traces.insert(row.trace_id);
                            ids.sessions.extend(row.session_id);
                        }
                    };
                    table.visit(file, &["trace_id", "user_id", "session_id"], note).await?;
                }
            }
        }
    }
    if ids.traces.is_empty() {
        return Ok(ids);
    }
    for file in spans.files() {
        let note = |span: Span| {
            if ids.traces.contains(&span.trace_id) {
                ids.responses.extend(span.response_id);
            }
        };
        lake.spans.visit(file, &["trace_id", "response_id"], note).await?;
    }
    Ok(ids)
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
    let tables: Vec<&Table> = erasures.iter().map(|erasure| erasure.table()).collect();
    let holds_the_subject = async |table: &Table, file: &DataFile| {
        let Some(erasure) = erasures.iter().find(|erasure| erasure.table().kind() == table.kind()) else {
            return Ok(false);
        };
        Ok(erasure.count(file).await? > 0)
    };
    Ok(garbage::purge(lake, &tables, patience, holds_the_subject).await?)
}
