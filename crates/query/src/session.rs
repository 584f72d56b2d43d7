use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{
    CatalogProvider, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider, TableProvider,
};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::prelude::{DataFrame, Expr, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use tracelake_model::figures::Records;
use tracelake_stats::success::Eras;
use tracelake_store::{Snapshot, Table};

use crate::arguments::Arguments;
use crate::catalogue::{CATALOGUE, Catalogue, SCHEMA, in_memory};
use crate::error::Result;
use crate::files::{rollups, views};
use crate::recipe::Recipe;
use crate::statement::{functions_called_by, parse, plan, read_only};
use crate::success::Estimator;
use crate::{macros, records, rollup, rows};

/// Queries that all see the same versions of the tables.
pub struct Session {
    context: SessionContext,
    pub(crate) catalogue: Arc<Catalogue>,
}

impl Session {
    pub(crate) fn new(state: SessionState, catalogue: Catalogue) -> Result<Self> {
        let context = SessionContext::new_with_state(state);
        let catalogue = Arc::new(catalogue);
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema(SCHEMA, catalogue.clone())?;
        // The state is a copy, and would share its list with every other.
        context.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));
        context.register_catalog(CATALOGUE, Arc::new(schemas));
        Ok(Self { context, catalogue })
    }

    /// A session in which these rows are `tasks`.
    pub(crate) fn over(&self, tasks: Arc<dyn TableProvider>) -> Result<Self> {
        Self::new(self.context.state(), self.catalogue.over(tasks))
    }

    /// For adding functions, or changing settings.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Refuses a statement that does more than read.
    pub async fn plan(&self, query: &str, arguments: &Arguments) -> Result<DataFrame> {
        let statement = self.prepare(parse(query)?).await?;
        plan(&self.context, statement, arguments).await
    }

    /// The same for a statement of another dialect, whose placeholders stay unbound.
    pub(crate) async fn plan_parsed(&self, statement: ast::Statement) -> Result<DataFrame> {
        let statement = self.prepare(Statement::Statement(Box::new(statement))).await?;
        read_only(&self.context, statement).await
    }

    /// Expands the macros, and adds the views and the functions that are made only for a statement that needs them.
    async fn prepare(&self, mut statement: Statement) -> Result<Statement> {
        macros::expand(&mut statement)?;
        for name in functions_called_by(&statement) {
            if let Some(estimator) = Estimator::named(&name)
                && self.context.udf(&name).is_err()
            {
                self.context.register_udf(Recipe::Success(estimator, self.catalogue.eras().await?).into_function());
            }
        }
        self.add_views_read_by(&statement).await?;
        Ok(statement)
    }

    /// A view is planned only when it is needed, since planning it opens its tables.
    async fn add_views_read_by(&self, statement: &Statement) -> Result<()> {
        let (tables, _) = resolve_table_references(statement, true)?;
        let is_read = |(name, _): &(&str, &str)| tables.iter().any(|table| table.table() == *name);
        for (name, view) in Vec::from_iter(views().filter(is_read)) {
            Box::pin(self.add_view(name, view, &Arguments::default())).await?;
        }
        for (name, sql) in Vec::from_iter(rollups().filter(is_read)) {
            self.catalogue.register_table(name.into(), Box::pin(rollup::plan(self, sql)).await?.into_view())?;
        }
        Ok(())
    }

    /// Reads each row into a struct. It is an error if a field has no column, even when the field is optional or there
    /// are no rows, or if a NULL meets a field that is not optional.
    pub async fn for_each_row<T: DeserializeOwned>(
        &self,
        query: &str,
        arguments: &Arguments,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let mut batches = self.plan(query, arguments).await?.execute_stream().await?;
        rows::check_columns::<T>(&batches.schema())?;
        while let Some(batch) = batches.try_next().await? {
            rows::read(&batch, &mut visit)?;
        }
        Ok(())
    }

    /// Collects what [`Self::for_each_row`] reads.
    pub async fn rows<T: DeserializeOwned>(&self, query: &str, arguments: &Arguments) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each_row(query, arguments, |row| rows.push(row)).await?;
        Ok(rows)
    }

    /// For rows that are passed on to people as they are.
    pub async fn records(&self, query: &str, arguments: &Arguments) -> Result<Records> {
        records::collect(self.plan(query, arguments).await?.execute_stream().await?).await
    }

    /// Runs the query now, and keeps its rows under a name.
    pub async fn add_result(&self, name: &str, query: &str, arguments: &Arguments) -> Result<()> {
        self.add_frame(name, self.plan(query, arguments).await?).await
    }

    /// The same for a query that any session has planned.
    pub async fn add_frame(&self, name: &str, frame: DataFrame) -> Result<()> {
        self.catalogue.register_table(name.into(), frame.cache().await?.into_view())?;
        Ok(())
    }

    pub async fn add_view(&self, name: &str, query: &str, arguments: &Arguments) -> Result<()> {
        self.catalogue.register_table(name.into(), self.plan(query, arguments).await?.into_view())?;
        Ok(())
    }

    /// Queries that are planned from now on see only the table's rows that meet the condition.
    pub async fn narrow(&self, name: &str, condition: Expr) -> Result<()> {
        self.catalogue.register_table(name.into(), self.context.table(name).await?.filter(condition)?.into_view())?;
        Ok(())
    }

    pub fn add_rows(&self, name: &str, rows: RecordBatch) -> Result<()> {
        self.catalogue.register_table(name.into(), in_memory(rows)?)?;
        Ok(())
    }

    /// The version at which the session reads the table. If no query has needed the table yet, this fixes it.
    pub async fn pin(&self, table: &Table) -> Result<Snapshot> {
        Ok(self.catalogue.snapshot_of(table).await?)
    }

    /// Those that its functions of success go by.
    pub async fn eras(&self) -> Result<Arc<Eras>> {
        self.catalogue.eras().await
    }

    /// Makes this session read the versions that another has fixed so far.
    pub fn pinned_like(self, other: &Self) -> Self {
        let snapshots = other.catalogue.snapshots.lock().clone();
        *self.catalogue.snapshots.lock() = snapshots;
        if let Some(eras) = other.catalogue.eras.get() {
            let _ = self.catalogue.eras.set(eras.clone());
        }
        self
    }
}
