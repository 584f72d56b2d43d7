//! Drops or edits rows of any table, and deletes the files that held them.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracelake_model::Row;
use tracelake_store::garbage;
use tracelake_store::{Choice, DataFile, Duty, Lake, Lease, Rewrite, Shards, Snapshot, Table, WAITING_INTERVAL};

use super::affected::Affected;
use super::fold::fold_pending;
use crate::error::Result;
use crate::find::Finder;
use crate::refresh::{RefreshSettings, Tenure};

/// For a server's running queries, before the files that they read are deleted.
const PATIENCE: Duration = Duration::from_secs(10);
/// The notes that are copies of damaged files.
pub(super) const SET_ASIDE: &str = "set-aside";

/// What is done to one table, whatever the type of its rows.
pub(super) trait Erasure: Sync {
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

/// `includes` may read `columns`, and `edit` the whole row.
pub(super) fn rows_of<'a, R: Row>(
    table: &'a Table,
    columns: &'a [&'a str],
    includes: &'a (dyn Fn(&R) -> bool + Sync),
    edit: Option<&'a (dyn Fn(&mut R) + Sync)>,
) -> Box<dyn Erasure + 'a> {
    Box::new(Rows { table, choice: Choice { columns, includes }, edit })
}

/// It derives nothing, so it works under whatever rules the lake follows.
pub struct Eraser {
    pub(super) lake: Lake,
    pub(super) finder: Finder,
    /// How long the queries that are running get to finish. Unset, that depends on whether a server is.
    pub patience: Option<Duration>,
}

impl Eraser {
    pub fn new(lake: &Lake, settings: &RefreshSettings) -> Self {
        Self { lake: lake.clone(), finder: Finder::new(lake, settings), patience: None }
    }

    /// Facts must come first, or a refresh could derive their rows again.
    pub(super) async fn erase_for_good(&mut self, erasures: &[Box<dyn Erasure + '_>]) -> Result<Affected> {
        let is_attended = Duty::Refresh.is_taken(&self.lake).await?;
        let affected = self.erase(erasures).await?;
        purge(&self.lake, erasures, self.patience.unwrap_or(if is_attended { PATIENCE } else { Duration::ZERO }))
            .await?;
        Ok(affected)
    }

    pub(super) async fn erase(&mut self, erasures: &[Box<dyn Erasure + '_>]) -> Result<Affected> {
        let mut lease = Lease::seize(&self.lake, Duty::Refresh).await?;
        let affected = self.erase_under(&mut lease, erasures).await;
        lease.release().await;
        affected
    }

    async fn erase_under(&mut self, lease: &mut Lease, erasures: &[Box<dyn Erasure + '_>]) -> Result<Affected> {
        let mut affected = Affected::default();
        for erasure in erasures {
            let table = erasure.table();
            let is_derived = table.kind().is_derived();
            loop {
                lease.regain(&self.lake).await?;
                // The claim stops a round that read the facts before they went, and one that holds them in memory.
                let tenure = if is_derived { Some(Tenure::claim(&self.lake, Shards::ALL).await?) } else { None };
                if let Some(rows) = try_erasure(&self.lake, &mut self.finder, erasure.as_ref(), tenure).await? {
                    affected.add(table, rows);
                    break;
                }
                tokio::time::sleep(WAITING_INTERVAL).await;
            }
        }
        Ok(affected)
    }
}

/// Gives the number of rows, or `None` if another process got in the way. A derived table needs a tenure of all the shards.
pub(super) async fn try_erasure(
    lake: &Lake,
    finder: &mut Finder,
    erasure: &dyn Erasure,
    tenure: Option<Tenure>,
) -> Result<Option<u64>> {
    if let Some(tenure) = tenure {
        fold_pending(lake, finder, tenure).await?;
    }
    let table = erasure.table();
    let snapshot = table.snapshot().await?;
    let Rewrite { change, rows } = erasure.rewrite(&snapshot).await?;
    let is_done = match tenure {
        Some(tenure) if !tenure.holds(&snapshot) || snapshot.has_pending(Shards::ALL) => false,
        Some(tenure) => tenure.commit(table, &change).await?.has_landed(),
        None => change.is_empty() || table.commit_if(&change, &[]).await?.has_landed(),
    };
    Ok(is_done.then_some(rows))
}

pub(super) async fn count(erasures: &[Box<dyn Erasure + '_>]) -> Result<Affected> {
    let mut affected = Affected::default();
    for erasure in erasures {
        for file in erasure.table().snapshot().await?.files() {
            affected.add(erasure.table(), erasure.count(file).await?);
        }
    }
    Ok(affected)
}

/// Deletes every file that has been replaced so far, the uncommitted ones that hold such rows, and the damaged
/// ones, which cannot be searched.
async fn purge(lake: &Lake, erasures: &[Box<dyn Erasure + '_>], patience: Duration) -> Result<()> {
    let tables: Vec<&Table> = erasures.iter().map(|erasure| erasure.table()).collect();
    let holds_such_rows = async |table: &Table, file: &DataFile| {
        let Some(erasure) = erasures.iter().find(|erasure| erasure.table().kind() == table.kind()) else {
            return Ok(false);
        };
        Ok(erasure.count(file).await? > 0)
    };
    for (name, _) in lake.notes.sizes_in(SET_ASIDE).await? {
        lake.notes.delete(&name).await?;
    }
    Ok(garbage::purge(lake, &tables, patience, holds_such_rows).await?)
}
