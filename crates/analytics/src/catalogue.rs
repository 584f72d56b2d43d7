//! The tables that SQL can name. Each is opened when a query first needs it, and then stays at that version.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, col, ident, lit};
use tracelake_assemble::{Assembler, Rules};
use tracelake_lake::{ColumnCache, Lake, Snapshot, Table};
use tracelake_model::{ColumnDescription, Price, Row, Time};

use crate::Period;
use crate::recipe::Recipe;
use crate::scan::Files;

pub(crate) const CATALOGUE: &str = "lake";
pub(crate) const SCHEMA: &str = "public";
const TRACE_ID: &str = "trace_id";
const PRICES: &str = "prices";
const COLUMNS: &str = "columns";

pub(crate) struct Catalogue {
    pub(crate) lake: Lake,
    pub(crate) rules: Arc<Rules>,
    pub(crate) task_columns: Option<Arc<ColumnCache>>,
    /// Narrows `tasks` and `calls` to the tasks that started within it.
    pub(crate) period: Period,
    /// Further columns for `tasks` and `calls`, where they have what the expression needs.
    pub(crate) computed: Vec<Expr>,
    pub(crate) opened: Mutex<BTreeMap<String, Arc<dyn TableProvider>>>,
    /// The version of each table that has been opened.
    pub(crate) snapshots: Mutex<BTreeMap<String, Snapshot>>,
}

impl std::fmt::Debug for Catalogue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Catalogue").field("period", &self.period).finish_non_exhaustive()
    }
}

pub(crate) fn timestamp(time: Option<Time>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(time.map(|time| time.0), Some("UTC".into()))
}

pub(crate) fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}

pub(crate) fn descriptions(lake: &Lake) -> Vec<ColumnDescription> {
    let stored = lake.tables().into_iter().flat_map(|table| table.columns().to_vec());
    stored
        .chain(ColumnDescription::of::<Price>(PRICES))
        .chain(ColumnDescription::of::<ColumnDescription>(COLUMNS))
        .collect()
}

impl Catalogue {
    async fn open(&self, table: &Table) -> Result<Arc<dyn TableProvider>> {
        let external = |error| DataFusionError::External(Box::new(error));
        let pinned = self.snapshots().get(table.name()).cloned();
        let snapshot = match pinned {
            Some(snapshot) => snapshot,
            None => table.snapshot().await.map_err(external)?,
        };
        self.snapshots().insert(table.name().into(), snapshot.clone());
        if !["tasks", "calls"].contains(&table.name()) {
            return Ok(Arc::new(Files { table: table.clone(), files: snapshot.files().to_vec(), cache: None }));
        }
        let Period { since, until } = self.period;
        let cache = self.task_columns.clone().filter(|_| table.name() == "tasks");
        cache.iter().for_each(|cache| cache.keep_only(&snapshot));
        let files = snapshot.files().iter().filter(|file| file.may_hold(since, until)).cloned().collect();
        let files = Arc::new(Files { table: table.clone(), files, cache });
        let pending = self.lake.pending_rows(&snapshot).await.map_err(external)?;
        if pending.is_empty() && self.period == Period::default() && self.computed.is_empty() {
            return Ok(files);
        }

        let mut plan = LogicalPlanBuilder::scan("stored", provider_as_source(files), None)?;
        if !pending.is_empty() {
            let ids = pending.iter().filter_map(|batch| batch.column_by_name(TRACE_ID)?.as_string_opt::<i32>());
            let not_revised =
                Recipe::NotAmong(Arc::new(ids.flatten().flatten().map(Into::into).collect())).into_function();
            let pending = provider_as_source(Arc::new(MemTable::try_new(table.schema(), vec![pending])?));
            let revised = LogicalPlanBuilder::scan("revised", pending, None)?.build()?;
            plan = plan.filter(not_revised.call(vec![col(TRACE_ID)]))?.union(revised)?;
        }
        let time = || col(table.time_column());
        let bounds =
            [since.map(|_| time().gt_eq(lit(timestamp(since)))), until.map(|_| time().lt(lit(timestamp(until))))];
        if let Some(within) = bounds.into_iter().flatten().reduce(Expr::and) {
            plan = plan.filter(within)?;
        }
        let schema = table.schema();
        let is_available = |computed: &&Expr| {
            computed.column_refs().iter().all(|column| schema.column_with_name(&column.name).is_some())
        };
        let columns = schema
            .fields()
            .iter()
            .map(|field| ident(field.name()))
            .chain(self.computed.iter().filter(is_available).cloned());
        Ok(Arc::new(ViewTable::new(plan.project(columns.collect::<Vec<_>>())?.build()?, None)))
    }

    pub(crate) fn snapshots(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Snapshot>> {
        self.snapshots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn opened(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Arc<dyn TableProvider>>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait::async_trait]
impl SchemaProvider for Catalogue {
    fn table_names(&self) -> Vec<String> {
        self.lake.tables().map(Table::name).into_iter().chain([PRICES, COLUMNS]).map(Into::into).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(table) = self.opened().get(name) {
            return Ok(Some(table.clone()));
        }
        let table = match self.lake.tables().into_iter().find(|table| table.name() == name) {
            Some(table) => self.open(table).await?,
            None if name == PRICES => {
                in_memory(Price::to_batch(&Assembler::new((*self.rules).clone()).prices(self.lake.now())))?
            }
            None if name == COLUMNS => in_memory(ColumnDescription::to_batch(&descriptions(&self.lake)))?,
            None => return Ok(None),
        };
        Ok(Some(self.opened().entry(name.into()).or_insert(table).clone()))
    }

    async fn table_type(&self, name: &str) -> Result<Option<datafusion::logical_expr::TableType>> {
        Ok(self.table_exist(name).then_some(datafusion::logical_expr::TableType::Base))
    }

    /// For the views and small inputs of one analysis.
    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.opened().insert(name, table))
    }
}
