//! The tables that SQL can name. Each is opened when a query first needs it, and then stays at that version.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, col, ident, lit};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracelake_assemble::{Assembler, Rules};
use tracelake_model::{ColumnDescription, Price, Row, TableKind};
use tracelake_stats::success::Eras;
use tracelake_store::{DataFile, Lake, LakeError, Shards, Snapshot, Table, conformed};

use crate::arguments::timestamp;
use crate::column_cache::ColumnCache;
use crate::computed::ComputedColumns;
use crate::period::Period;
use crate::recipe::Recipe;
use crate::rollup::RollupCache;
use crate::scan::Files;
use crate::scope::Scope;
use crate::sight::Sight;
use crate::success::HistoryCache;

pub(crate) const CATALOGUE: &str = "lake";
pub(crate) const SCHEMA: &str = "public";
const TRACE_ID: &str = "trace_id";
const ATTRIBUTES: &str = "attributes";
const WEIGHT: &str = "weight";
/// `all_spans` and `all_scores` are not narrowed. A task's spans and scores may come after its period has ended.
const UNNARROWED: &str = "all_";
/// The spans that may be of the period's tasks. None of them began much before the period, but they may have begun after it.
pub(crate) const TASK_SPANS: &str = "task_spans";
/// The tasks that every period leaves out.
const UNTIMED_TASKS: &str = "untimed_tasks";
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const PRICES: &str = "prices";
const COLUMNS: &str = "columns";

/// What an engine that reads the files itself keeps of them.
#[derive(Clone)]
pub(crate) struct Caches {
    pub(crate) task_columns: Arc<ColumnCache>,
    pub(crate) rollups: Arc<RollupCache>,
}

pub(crate) struct Catalogue {
    pub(crate) lake: Lake,
    pub(crate) rules: Arc<Rules>,
    pub(crate) computed: Arc<ComputedColumns>,
    pub(crate) caches: Option<Caches>,
    pub(crate) labels: Arc<HistoryCache>,
    pub(crate) eras: OnceCell<Arc<Eras>>,
    pub(crate) scope: Scope,
    pub(crate) sight: Sight,
    pub(crate) opened: Mutex<BTreeMap<String, Arc<dyn TableProvider>>>,
    /// The version of each table that has been opened.
    pub(crate) snapshots: Mutex<HashMap<TableKind, Snapshot>>,
}

impl std::fmt::Debug for Catalogue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Catalogue").field("scope", &self.scope).finish_non_exhaustive()
    }
}

pub(crate) fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}

pub(crate) fn table_names(lake: &Lake) -> impl Iterator<Item = &'static str> {
    lake.tables().into_iter().map(|table| table.kind().name()).chain([PRICES, COLUMNS])
}

pub(crate) fn descriptions(lake: &Lake) -> Vec<ColumnDescription> {
    let columns_of = |table: &Table| {
        let mut columns = table.columns().to_vec();
        for column in columns.iter_mut().filter(|column| table.kind().computes(&column.column_name)) {
            column.description.push_str(" It is not stored, so other engines compute it.");
        }
        if table.kind() == TableKind::Calls {
            let of_task = lake.tasks.columns().iter().find(|column| column.column_name == ATTRIBUTES).cloned();
            columns.extend(of_task.map(|column| ColumnDescription {
                table_name: table.kind().name().into(),
                description:
                    "JSON: the task's attributes. They are not stored here, so other engines join `tasks`.".into(),
                ..column
            }));
        }
        columns
    };
    let stored = lake.tables().into_iter().flat_map(columns_of);
    stored
        .chain(ColumnDescription::of::<Price>(PRICES))
        .chain(ColumnDescription::of::<ColumnDescription>(COLUMNS))
        .collect()
}

fn external(error: LakeError) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl Catalogue {
    /// One at the same versions, in which these rows are `tasks`.
    pub(crate) fn over(&self, tasks: Arc<dyn TableProvider>) -> Self {
        Self {
            lake: self.lake.clone(),
            rules: self.rules.clone(),
            computed: self.computed.clone(),
            caches: self.caches.clone(),
            labels: self.labels.clone(),
            eras: self.eras.clone(),
            scope: self.scope.clone(),
            sight: self.sight.clone(),
            opened: Mutex::new([(TableKind::Tasks.name().into(), tasks)].into()),
            snapshots: Mutex::new(self.snapshots.lock().clone()),
        }
    }

    /// The version at which this session reads the table. The first call fixes it.
    pub(crate) async fn snapshot_of(&self, table: &Table) -> tracelake_store::Result<Snapshot> {
        if let Some(pinned) = self.snapshots.lock().get(&table.kind()) {
            return Ok(pinned.clone());
        }
        let snapshot = table.snapshot().await?;
        Ok(self.snapshots.lock().entry(table.kind()).or_insert(snapshot).clone())
    }

    /// They are those of all the lake's tasks, so that narrowing a query never changes what a task's outcome rests on.
    pub(crate) async fn eras(&self) -> crate::Result<Arc<Eras>> {
        let find = async || {
            let history = self.labels.history(&self.lake, &self.snapshot_of(&self.lake.tasks).await?).await?;
            let is_scored = |agent: &str| self.rules.is_scored(Some(agent));
            Ok(Arc::new(Eras::of(&history, is_scored, self.lake.now().0)))
        };
        self.eras.get_or_try_init(find).await.cloned()
    }

    async fn open_stored(&self, table: &Table) -> Result<Arc<dyn TableProvider>> {
        let snapshot = self.snapshot_of(table).await.map_err(external)?;
        let files =
            Files { table: table.clone(), files: snapshot.files().to_vec(), cache: None, sight: self.sight.clone() };
        if self.sight.only_labels.is_none() {
            return Ok(Arc::new(files));
        }
        let rows = LogicalPlanBuilder::scan("stored", provider_as_source(Arc::new(files)), None)?;
        Ok(Arc::new(ViewTable::new(self.sight.narrow(table.kind(), rows)?.build()?, None)))
    }

    /// Spans, scores and rejects are narrowed by their own times.
    async fn open_narrowed(&self, table: &Table) -> Result<Arc<dyn TableProvider>> {
        let stored = self.open_stored(table).await?;
        let time = match table.kind() {
            TableKind::Spans | TableKind::Rejects => col(table.time_column()),
            TableKind::Scores => coalesce(vec![col("time"), col(table.time_column())]),
            _ => return Ok(stored),
        };
        let Some(condition) = self.scope.period.conditions(&time).into_iter().reduce(Expr::and) else {
            return Ok(stored);
        };
        let plan = LogicalPlanBuilder::scan("stored", provider_as_source(stored), None)?.filter(condition)?;
        Ok(Arc::new(ViewTable::new(plan.build()?, None)))
    }

    async fn open_task_spans(&self) -> Result<Arc<dyn TableProvider>> {
        let stored = self.open_stored(&self.lake.spans).await?;
        let Some(since) = self.scope.period.since else { return Ok(stored) };
        let time = col(self.lake.spans.time_column());
        let condition = time.clone().gt_eq(lit(timestamp(Some(since.minus(CLOCK_SKEW))))).or(time.is_null());
        let plan = LogicalPlanBuilder::scan("stored", provider_as_source(stored), None)?.filter(condition)?;
        Ok(Arc::new(ViewTable::new(plan.build()?, None)))
    }

    /// The rows of a derived table within the period.
    async fn derived_rows(&self, table: &Table, is_read: impl Fn(&DataFile) -> bool) -> Result<LogicalPlanBuilder> {
        let period = self.scope.period;
        let plan = self.rows_in_files(table, |file| file.may_hold(period.since, period.until) && is_read(file)).await?;
        match period.conditions_on(table.time_column()).into_iter().reduce(Expr::and) {
            Some(condition) => plan.filter(condition),
            None => Ok(plan),
        }
    }

    /// A file that has such a task has no range of times, so no other is read.
    async fn open_untimed_tasks(&self) -> Result<Arc<dyn TableProvider>> {
        let tasks = self.rows_in_files(&self.lake.tasks, |file| file.oldest().is_none()).await?;
        let untimed = tasks.filter(col(self.lake.tasks.time_column()).is_null())?;
        Ok(Arc::new(ViewTable::new(untimed.build()?, None)))
    }

    /// The table's pending rows are among them, and stand in for those that they revise.
    async fn rows_in_files(&self, table: &Table, is_read: impl Fn(&DataFile) -> bool) -> Result<LogicalPlanBuilder> {
        let snapshot = self.snapshot_of(table).await.map_err(external)?;
        let is_tasks = table.kind() == TableKind::Tasks;
        let cache = self.caches.as_ref().filter(|_| is_tasks).map(|caches| caches.task_columns.clone());
        if let Some(cache) = &cache {
            cache.keep_only(&snapshot);
        }
        let pending = table.pending_rows(&snapshot, Shards::ALL).await.map_err(external)?;
        let reach = table.pending_reach(&snapshot).await.map_err(external)?;
        let files = snapshot.files().iter().filter(|file| is_read(file)).cloned();
        let (revised, untouched): (Vec<_>, Vec<_>) =
            files.partition(|file| !pending.is_empty() && reach.includes(file));
        let scan = |files| {
            let files = Files { table: table.clone(), files, cache: cache.clone(), sight: self.sight.clone() };
            LogicalPlanBuilder::scan("stored", provider_as_source(Arc::new(files)), None)
        };
        let mut plan = scan(untouched)?;
        if !pending.is_empty() {
            plan = plan.union(overlaid(scan(revised)?, table, pending)?.build()?)?;
        }
        self.sight.narrow(table.kind(), plan)
    }

    /// The files of `tasks` that reach into the period, and in which no pending row replaces any.
    pub(crate) async fn unrevised_task_files(&self) -> crate::Result<Vec<Arc<DataFile>>> {
        let Period { since, until } = self.scope.period;
        let snapshot = self.snapshot_of(&self.lake.tasks).await?;
        let reach = self.lake.tasks.pending_reach(&snapshot).await?;
        let files = snapshot.files().iter().filter(|file| file.may_hold(since, until) && !reach.includes(file));
        Ok(files.cloned().collect())
    }

    /// Every row of one file of `tasks`, whatever the scope.
    pub(crate) fn tasks_in(&self, file: &Arc<DataFile>) -> Result<Arc<dyn TableProvider>> {
        let table = &self.lake.tasks;
        let files = Files { table: table.clone(), files: vec![file.clone()], cache: None, sight: self.sight.clone() };
        let rows = LogicalPlanBuilder::scan("stored", provider_as_source(Arc::new(files)), None)?;
        self.as_table(table, self.sight.narrow(table.kind(), rows)?)
    }

    /// The optimiser drops the join from any query that does not read the attributes, since a call has only one task.
    async fn with_attributes(&self, calls: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let tasks = self.derived_rows(&self.lake.tasks, |_| true).await?;
        let of_tasks = tasks.aggregate([col(TRACE_ID).alias("task")], [max(col(ATTRIBUTES)).alias(ATTRIBUTES)])?;
        calls.join(of_tasks.build()?, JoinType::Left, (vec![TRACE_ID], vec!["task"]), None)
    }

    /// A derived table is narrowed to the scope.
    pub(crate) async fn open_derived(
        &self,
        table: &Table,
        is_read: impl Fn(&DataFile) -> bool,
    ) -> Result<Arc<dyn TableProvider>> {
        let mut rows = self.derived_rows(table, is_read).await?;
        if table.kind() == TableKind::Calls {
            rows = self.with_attributes(self.computed.fill(rows).await?).await?;
        } else if let Some(all) = self.scope.filter.on_task.iter().cloned().reduce(Expr::and) {
            rows = rows.filter(all)?;
        }
        self.as_table(table, rows)
    }

    /// Gives the rows of a derived table the columns that SQL sees.
    fn as_table(&self, table: &Table, plan: LogicalPlanBuilder) -> Result<Arc<dyn TableProvider>> {
        let is_tasks = table.kind() == TableKind::Tasks;
        let schema = table.schema();
        // A row that was stored before there were weights stands for itself.
        let whole =
            |name: &str| if name == WEIGHT { coalesce(vec![ident(name), lit(1.0)]).alias(name) } else { ident(name) };
        let mut names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        names.extend((!is_tasks).then_some(ATTRIBUTES));
        let mut columns: Vec<Expr> = names.iter().copied().map(whole).collect();
        for expression in &self.scope.computed {
            if expression.column_refs().iter().all(|column| names.contains(&column.name.as_str())) {
                columns.push(expression.clone());
            }
        }
        Ok(Arc::new(ViewTable::new(plan.project(columns)?.build()?, None)))
    }
}

pub(crate) fn unnarrowed<'a>(lake: &'a Lake, name: &str) -> Option<&'a Table> {
    [&lake.spans, &lake.scores].into_iter().find(|table| name.strip_prefix(UNNARROWED) == Some(table.kind().name()))
}

fn overlaid(stored: LogicalPlanBuilder, table: &Table, pending: Vec<RecordBatch>) -> Result<LogicalPlanBuilder> {
    let ids = pending.iter().filter_map(|batch| batch.column_by_name(TRACE_ID)?.as_string_opt::<i32>());
    let not_revised = Recipe::NotAmong(Arc::new(ids.flatten().flatten().map(Into::into).collect())).into_function();
    let schema = table.plain_schema();
    let pending = pending.iter().map(|batch| conformed(batch, &schema).map_err(external)).collect::<Result<_>>()?;
    let pending = provider_as_source(Arc::new(MemTable::try_new(schema, vec![pending])?));
    let revised = LogicalPlanBuilder::scan("revised", pending, None)?.build()?;
    stored.filter(not_revised.call(vec![col(TRACE_ID)]))?.union(revised)
}

#[async_trait::async_trait]
impl SchemaProvider for Catalogue {
    fn table_names(&self) -> Vec<String> {
        table_names(&self.lake).map(Into::into).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(table) = self.opened.lock().get(name) {
            return Ok(Some(table.clone()));
        }
        let table = match self.lake.tables().into_iter().find(|table| table.kind().name() == name) {
            Some(table) if table.kind().is_derived() => self.open_derived(table, |_| true).await?,
            Some(table) => self.open_narrowed(table).await?,
            None if name == TASK_SPANS => self.open_task_spans().await?,
            None if name == UNTIMED_TASKS => self.open_untimed_tasks().await?,
            None if name == PRICES => {
                in_memory(Price::to_batch(&Assembler::new((*self.rules).clone()).prices(self.lake.now())))?
            }
            None if name == COLUMNS => in_memory(ColumnDescription::to_batch(&descriptions(&self.lake)))?,
            None => match unnarrowed(&self.lake, name) {
                Some(table) => self.open_stored(table).await?,
                None => return Ok(None),
            },
        };
        Ok(Some(self.opened.lock().entry(name.into()).or_insert(table).clone()))
    }

    async fn table_type(&self, name: &str) -> Result<Option<datafusion::logical_expr::TableType>> {
        Ok(self.table_exist(name).then_some(datafusion::logical_expr::TableType::Base))
    }

    /// For the views and small inputs of one analysis.
    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.opened.lock().insert(name, table))
    }
}
