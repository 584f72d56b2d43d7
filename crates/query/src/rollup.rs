//! A roll-up is a view that adds `tasks` up by the minute of their `start_time`. Each file is added up once, so a query
//! that runs again and again reads only the new ones. A key may thus have several rows, which the query adds up in turn.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::catalog::MemTable;
use datafusion::logical_expr::Expr;
use datafusion::prelude::DataFrame;
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use tracelake_store::DataFile;

use crate::arguments::Arguments;
use crate::error::Result;
use crate::period::Period;
use crate::session::Session;

const MINUTE: Duration = Duration::from_secs(60);
/// A smaller file is read in less time than a query of its own takes to plan.
const LEAST_ROWS_KEPT: u64 = 4096;

/// The text of a roll-up, the name of a file, and whether text was withheld.
type Key = (&'static str, String, bool);
type Sums = Arc<[RecordBatch]>;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Sums> for ByBytes {
    fn weight(&self, _: &Key, sums: &Sums) -> u64 {
        sums.iter().map(|batch| batch.get_array_memory_size() as u64).sum()
    }
}

/// Files never change, so nothing in it can go stale.
pub(crate) struct RollupCache(Mutex<Cache<Key, Sums, ByBytes>>);

impl RollupCache {
    pub(crate) fn new(budget_bytes: usize) -> Self {
        Self(Mutex::new(Cache::with_weighter(budget_bytes as u64, ByBytes)))
    }

    async fn sums_of(&self, session: &Session, sql: &'static str, file: &Arc<DataFile>) -> Result<Sums> {
        let key = (sql, file.name().to_owned(), session.catalogue.sight.only_labels.is_some());
        if let Some(sums) = self.0.lock().get(&key) {
            return Ok(sums.clone());
        }
        let of_file = session.over(session.catalogue.tasks_in(file)?)?;
        let sums: Sums = of_file.plan(sql, &Arguments::default()).await?.collect().await?.into();
        self.0.lock().insert(key, sums.clone());
        Ok(sums)
    }
}

/// The rows of the minutes that lie wholly within the session's period.
pub(crate) async fn plan(session: &Session, sql: &'static str) -> Result<DataFrame> {
    let catalogue = &session.catalogue;
    let mut summed = foldhash::HashSet::default();
    let mut sums = Vec::new();
    if let Some(caches) = catalogue.caches.as_ref().filter(|_| catalogue.scope.filter.on_task.is_empty()) {
        let snapshot = session.pin(&catalogue.lake.tasks).await?;
        let live = snapshot.paths();
        caches.rollups.0.lock().retain(|(_, file, _), _| live.contains(file.as_str()));
        for file in catalogue.unrevised_task_files().await? {
            if file.rows >= LEAST_ROWS_KEPT && !file.holds_running {
                sums.extend_from_slice(&caches.rollups.sums_of(session, sql, &file).await?);
                summed.insert(file.name().to_owned());
            }
        }
    }
    let others = catalogue.open_derived(&catalogue.lake.tasks, |file| !summed.contains(file.name())).await?;
    let mut rows = session.over(others)?.plan(sql, &Arguments::default()).await?;
    if let Some(first) = sums.first() {
        rows = rows.union(session.context().read_table(Arc::new(MemTable::try_new(first.schema(), vec![sums])?))?)?;
    }
    let Period { since, until } = catalogue.scope.period;
    let whole_minutes = Period { since, until: until.map(|until| until.floor(MINUTE)) };
    Ok(match whole_minutes.conditions_on("start_time").into_iter().reduce(Expr::and) {
        Some(condition) => rows.filter(condition)?,
        None => rows,
    })
}
